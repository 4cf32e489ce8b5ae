"""Says why stored fits are made again, what that will cost, and how to avoid it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from simstudy.engine.reuse.stored import seconds_of
from simstudy.engine.reuse.validity import Validity
from simstudy.engine.work import Batch
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.notices import counted, duration, some_of

_KEEP = (
    "They stay in the store, so stopping now loses nothing. If the change alters no number, run again with "
    "keep=True to adopt them."
)


def explain(
    store: Store, old: Manifest, validity: Validity, batches: Sequence[Batch], kept: Collection[str]
) -> Iterator[str]:
    """``old`` is the latest run's design, and ``kept`` names the estimators for which ``keep``
    has been tried."""
    new = validity.manifest
    replaced, seconds = _replaced(store, old, new, batches)
    reasons = {}
    for name in new.estimators:
        if name in validity.causes or (replaced[name] and name not in validity.retried):
            reasons[name] = _reason(old, new, name) or validity.causes.get(name)
    for reason in dict.fromkeys(filter(None, reasons.values())):
        yield f"Recomputing {', '.join(name for name in reasons if reasons[name] == reason)}: {reason}"
    inputs = {scenario.identity: scenario.inputs for scenario in old.scenarios}
    changed = [s for s in new.scenarios if inputs.get(s.identity, s.inputs) != s.inputs]
    if changed and not all(reasons.values()):
        scenarios = counted(len(changed), "scenario")
        yield f"Recomputing {scenarios}: a level's object or type, or the truth, changed."
    explained = {name for name, reason in reasons.items() if reason or changed}
    if fits := sum(replaced[name] for name in explained):
        cost = duration(sum(seconds[name] for name in explained))
        said = f"The {fits:,} fits that are replaced took {cost} of computing."
        refuted = {version.estimator for version in validity.refuted}
        yield f"{said} {_KEEP}" if explained - refuted - set(kept) else said


def _replaced(
    store: Store, old: Manifest, new: Manifest, batches: Sequence[Batch]
) -> tuple[dict[str, int], dict[str, float]]:
    """By estimator: how many of the latest run's fits the batches make again, and the seconds
    that those took."""
    fits, seconds = defaultdict[str, int](int), defaultdict[str, float](float)
    earlier = {scenario.identity: index for index, scenario in enumerate(old.scenarios)}
    for batch in batches:
        scenario = earlier.get(new.scenarios[batch.scenario].identity)
        if scenario is None or old.seed != new.seed:
            continue
        for name, points, _ in (some for some in batch.fits if some.estimator in old.estimators):
            for chunk in store.chunks(old.series(scenario, name)):
                if (reps := min(batch.stop, chunk.stop) - max(batch.start, chunk.start)) > 0:
                    count = reps * min(len(points), len(chunk.layout.points))
                    fits[name] += count
                    seconds[name] += seconds_of(chunk) * count / chunk.fits
    return fits, seconds


def _reason(old: Manifest, new: Manifest, name: str) -> str | None:
    if name not in old.estimators:
        return None
    before, now = old.estimators[name], new.estimators[name]
    if "common_random_numbers" not in before.parts:
        return "the store was written by the first release, which took its fingerprints in another way."
    if before.code != now.code or (sorted(before.losses) != sorted(now.losses) and old.seed == new.seed):
        return f"{_changes(before.parts, now.parts)}."
    ids = {str(point.tuning): point.id for grid in before.grids for point in grid}
    if any(ids.get(str(point.tuning), point.id) != point.id for grid in now.grids for point in grid):
        if before.parts == now.parts:
            return "the object behind a tuning value changed."
        return f"{_changes(before.parts, now.parts)}. Only the variants that use it are made again."
    return None


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    changed = [name for name in new if name in old and old[name] != new[name]]
    losses = sorted(name for name in old.keys() ^ new.keys() if name.startswith("the loss "))
    if losses and not changed:
        return ", ".join(f"{name} was {'added' if name in new else 'removed'}" for name in losses)
    described = [
        f"{name} ({old[name]} to {new[name]})" if name.startswith(("library", "Python")) else name.strip()
        for name in changed
    ]
    come_or_gone = sorted({name.strip() for name in old.keys() ^ new.keys()})
    return f"{some_of(described or come_or_gone or ['the use of its functions'])} changed"
