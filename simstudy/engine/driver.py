"""The loop that hands out missing work and stores what comes back. Only the driver writes."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from simstudy.engine.backends.backend import Backend, work_through
from simstudy.engine.backends.choice import Choice, open_backend
from simstudy.engine.plan import Plan, require_room_for
from simstudy.engine.precision import Target
from simstudy.engine.progress import FailureLog, progress_bar
from simstudy.engine.reuse.adoption import Adopter
from simstudy.engine.reuse.inputs import InputWatch
from simstudy.engine.reuse.judging import Judge
from simstudy.engine.reuse.missing import missing_batches
from simstudy.engine.reuse.other_shards import STOPPING_RULE, OtherShards, Standing, latest_manifest
from simstudy.engine.reuse.reasons import explain
from simstudy.engine.reuse.renaming import Renaming
from simstudy.engine.reuse.reusing import Reuse
from simstudy.engine.reuse.sample import Compute, Sampler
from simstudy.engine.reuse.transfers import Rescorings
from simstudy.engine.reuse.validity import Validity, settle
from simstudy.engine.scheduler import Scheduler
from simstudy.engine.shards import Shard
from simstudy.engine.sharing import replications_of
from simstudy.engine.stages import Stages
from simstudy.engine.verification import Verifier, computing_on
from simstudy.engine.work import Batch, FileRead, Outcome
from simstudy.store.chunk import Chunk
from simstudy.store.ledgers import IRREPRODUCIBLE, KEPT
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.errors import StudyError
from simstudy.study.notices import tell

# A longer run verifies its first fits after this time, so that a lost setting does not waste the rest.
_VERIFY_AFTER_SECONDS = 2.0


class Terminated(KeyboardInterrupt):
    """SIGTERM, as a batch system sends it. It saves as Ctrl-C does."""


@dataclass(frozen=True)
class Options:
    """How to run a plan. ``keep`` names the estimators whose earlier fits the user vouches for."""

    choice: Choice
    shard: Shard = field(default_factory=Shard)
    targets: list[Target] = field(default_factory=list)
    race: bool = False
    keep: list[str] = field(default_factory=list)

    @property
    def has_stages(self) -> bool:
        """Then a scenario's replications are decided on together, and so belong to one shard."""
        return bool(self.targets) or self.race


@dataclass
class RunRecord:
    """What a run did. ``stop`` is what ended it early; ``imprecise`` lists scenarios that hit the cap.
    ``standing`` is that of a shard's design beside those of the other shards."""

    manifest: Manifest
    fits_made: int = 0
    stop: BaseException | None = None
    imprecise: list[int] = field(default_factory=list)
    is_recorded: bool = False
    standing: Standing = Standing.CURRENT


class Driver:
    """``settled`` is what an earlier run of the same code has just found out about the stored fits."""

    def __init__(self, plan: Plan, store: Store, options: Options, settled: Validity | None = None) -> None:
        self._settled = settled
        self.plan, self.store, self.options = plan, store, options
        self.record = RunRecord(plan.workload.manifest)
        self._caps = list(self.record.manifest.reps)
        if options.has_stages:
            rule = [max(self._caps), options.targets, options.race]
            self.record.manifest.provenance[STOPPING_RULE] = repr(rule)
        self._scheduler = Scheduler(plan.workload.model.is_vectorized, options.shard.count == 1)
        self.validity = Validity(self.record.manifest)
        self._latest: Manifest | None = None  # the folder's design when this run began
        self._stages: Stages | None = None
        self._inputs, self._failures = InputWatch(plan, store), FailureLog(self.record.manifest)
        self._verifier = Verifier(
            plan, store, self._compute, options.choice.name == "serial", options.choice.timeout
        )
        self._sample_reads: list[FileRead] = []  # a worker reports each file once
        self._fitted: set[str] = set()
        self._verified: set[str] = set()
        self._deadly_scenarios: set[int] = set()
        self._exits = ExitStack()
        self._touched = self._first_results = time.monotonic()

    @cached_property
    def backend(self) -> Backend:
        """It is not started unless there is something to compute."""
        return self._exits.enter_context(open_backend(self.options.choice, self.plan))

    def run(self, progress: bool) -> RunRecord:
        try:
            with _sigterm_interrupts(), self._exits:
                self._reuse(self._store_chunk, self._rescore)
                self._note_what_samples_found()
                if batches := self._find_work():
                    self._explain(batches)
                    self._make_fits(progress)
        except (StudyError, KeyboardInterrupt) as stop:
            self.record.stop = stop
        try:
            self._inputs.look(is_final=True)
        except StudyError as stop:
            self.record.stop = self.record.stop if isinstance(self.record.stop, KeyboardInterrupt) else stop
        self.record.fits_made = self._scheduler.finished
        # A run that failed before it stored anything leaves the folder as the latest good run had it.
        if self.record.stop is None or self.record.is_recorded:
            if self._stages is not None:
                self._other_shards.tell_decisions(self.record.manifest, self._stages.finished)
            self._write_manifest()
        return self.record

    def preview(self, backend: Backend) -> list[Batch]:
        """The work that a run would start with. Nothing is written."""
        self.backend = backend
        self._reuse(self.store.suppose, None)
        batches = self._find_work()
        self._explain(batches)
        return batches

    def _reuse(
        self,
        store_chunk: Callable[[Chunk], None],
        rescore: Callable[[Rescorings], None] | None,
    ) -> None:
        choice, shard = self.options.choice, self.options.shard
        self._latest = latest_manifest(self.store)
        judge = Judge(self.plan.workload, Sampler(choice.name != "serial", choice.timeout), self._compute)
        if self._settled is None:
            self.validity = settle(self.record.manifest, self.store, judge, shard)
        else:
            self.validity = self._settled.carried_to(self.record.manifest)
        self.record.manifest = self.validity.manifest

        def missing(scenario: int) -> list[Batch]:
            return self._missing(scenario, self._own_reps[scenario], retries=False)

        adopter = Adopter(self.store, self.validity, judge, shard, missing)
        renaming = Renaming(self.plan, self.store)
        if rescore is not None:
            self.store.notes.add(self.validity.refuted.values())
            renaming.note(self.record.manifest)
        Reuse(adopter, store_chunk, rescore).bring_in(self.options.keep, self._latest, renaming)

    def _note_what_samples_found(self) -> None:
        self._inputs.note(self._sample_reads, self.record.manifest)
        for name in sorted(self.validity.irreproducible):
            self._verifier.note_irreproducible(self.record.manifest, name)

    @cached_property
    def _own_reps(self) -> list[range]:
        shard = self.options.shard
        if shard.count == 1:
            return [range(cap) for cap in self._caps]
        if self.options.has_stages:
            own = shard.whole_scenarios(len(self._caps))
            return [range(cap if scenario in own else 0) for scenario, cap in enumerate(self._caps)]
        return replications_of(shard, self.plan, self.store, self.options.choice)

    def _missing(self, scenario: int, reps: range, retries: bool = True) -> list[Batch]:
        model, timeout = self.plan.workload.model, self.options.choice.timeout
        retried = self.validity.retried if retries else ()
        return (
            missing_batches(model, self.record.manifest, self.store, scenario, reps, timeout, retried)
            if reps
            else []
        )

    def _find_work(self) -> list[Batch]:
        manifest, options, batches = self.record.manifest, self.options, list[Batch]()
        if options.has_stages:
            self._stages = Stages(self.plan, manifest, self.store, options.targets, options.race)
            self.record.imprecise = self._stages.imprecise
        for scenario in range(len(manifest.scenarios)):
            if self._stages is None:
                batches += self._missing(scenario, self._own_reps[scenario])
            elif self._own_reps[scenario]:
                batches += self._stages.advance(scenario, self._missing)
        self._scheduler.add(batches)
        return batches

    def _explain(self, batches: list[Batch]) -> None:
        if batches and self.store.damaged:
            tell(
                f"Skipping {self.store.damaged} damaged or torn chunks in the store; what they held is "
                "recomputed."
            )
        if retried := sorted(self.validity.retried):
            tell(f"Retrying the failed fits of {', '.join(retried)}: some of them do not fail as they did.")
        if self._latest is None:
            return
        if self._stages is not None:  # the first stage is only the start of what is replaced
            scenarios = {batch.scenario for batch in batches}
            batches = [
                batch for scenario in scenarios for batch in self._missing(scenario, self._own_reps[scenario])
            ]
        for line in explain(self.store, self._latest, self.validity, batches, self.options.keep):
            tell(line)

    def _make_fits(self, progress: bool) -> None:
        show = self._exits.enter_context(progress_bar(progress))

        def tick() -> None:
            self._failures.tell_news()
            show(self._scheduler.finished, self._scheduler.total, self._failures.count)
            if (
                self._fitted - self._verified
                and time.monotonic() - self._first_results > _VERIFY_AFTER_SECONDS
            ):
                self._verify()
            self._tick()

        work_through(self.backend, self._scheduler, self._receive, tick)
        self._inputs.look(is_final=True)
        verified_earlier = self._fitted - set(self._verify())
        if self.plan.fingerprint.has_users_code:
            self._verifier.check_inputs_held(self.record.manifest, sorted(verified_earlier))

    def _verify(self) -> list[str]:
        """Returns the estimators whose first fits it has just verified."""
        names = [
            x for x in self._verifier.unverified(self.record.manifest) if x in self._fitted - self._verified
        ]
        self._verified |= self._fitted
        self._verifier.verify(self.record.manifest, names, self._deadly_scenarios)
        return names

    def _compute(self, batches: list[Batch], is_long: bool) -> Outcome:
        """Without storing."""
        compute: Compute = computing_on(lambda: self.backend, self._tick)
        outcome = compute(batches, is_long)
        self._sample_reads += outcome.reads
        return outcome

    def _rescore(self, work: Rescorings) -> None:
        work_through(self.backend, work, self._store_outcome, self._tick)

    def _receive(self, outcome: Outcome) -> None:
        if not self._fitted:
            self._first_results = time.monotonic()
        for chunk in outcome.chunks:
            require_room_for(chunk, self.record.manifest)
            self._failures.note(chunk)
            self._fitted.add(chunk.series.estimator)
        self._deadly_scenarios |= outcome.deadly_scenarios
        self._store_outcome(outcome)
        for done in outcome.done:
            if self._scheduler.note(done) and self._stages is not None and outcome.error is None:
                self._scheduler.add(self._stages.advance(done.scenario, self._missing))

    def _store_outcome(self, outcome: Outcome) -> None:
        self._inputs.note(outcome.reads, self.record.manifest)
        for chunk in outcome.chunks:  # workers do not know the generations
            entry = self.record.manifest.estimators[chunk.series.estimator]
            series = chunk.series._replace(generation=entry.generation, losses=tuple(sorted(entry.losses)))
            self._store_chunk(chunk._replace(series=series))

    def _store_chunk(self, chunk: Chunk) -> None:
        if not self.record.is_recorded:
            self._write_manifest()
        self.store.add(chunk)

    def _tick(self) -> None:
        self._inputs.look()
        if time.monotonic() - self._touched > 10:
            self._touched = time.monotonic()
            self.store.stay_open()

    def _write_manifest(self) -> None:
        ours = self.record.manifest
        versions = {ours.version(name) for name in ours.estimators}
        notes = [
            x.text
            for x in self.store.notes.entries()
            if x[:3] in versions and x.kind in (IRREPRODUCIBLE, KEPT)
        ]
        ours.provenance["notes"] = list(dict.fromkeys(notes))
        if self.options.shard.count == 1:
            self.store.write_manifest(ours)
        else:
            self.record.standing = self._other_shards.write_manifest(ours)
        self.record.is_recorded = True

    @cached_property
    def _other_shards(self) -> OtherShards:
        return OtherShards(self.store, self.validity, self._latest, self._own_reps)


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    def interrupt(*_: Any) -> None:
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
