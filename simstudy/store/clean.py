"""Removes results that the latest run has replaced."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from simstudy.store.chunk import Series
from simstudy.store.files import remove_file, writing_to
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store


@dataclass(frozen=True)
class Removal:
    """``fits`` counts stored fits by estimator and the reason that they go."""

    fits: Counter[tuple[str, str]]
    damaged: int


def clean(store: Store, unused_too: bool, confirm: Callable[[Removal], bool]) -> bool:
    """Remove superseded and damaged chunks if ``confirm`` agrees, and say whether anything went.

    Results of levels, estimators and seeds that the latest run merely left out stay, unless ``unused_too``.
    """
    with store.opened_for("clean"):
        manifest = store.read_manifest()
        assert manifest is not None
        inputs = {
            scenario.identity: (scenario.inputs, scenario.truth_digest) for scenario in manifest.scenarios
        }
        kept, fits = [], Counter[tuple[str, str]]()
        for series in store.all_series():
            chunks = store.chunks(series)
            reason = _superseded(series, manifest, inputs)
            if reason is None and unused_too and not _is_used(series, manifest, inputs):
                reason = "not in the latest run"
            if reason is None:
                kept += chunks
            else:
                fits[series.estimator, reason] += sum(chunk.fits for chunk in chunks)
        if store.withdrawn:
            fits["a run", "withdrawn as invalid"] = store.withdrawn
        if not (fits or store.damaged) or not confirm(Removal(fits, store.damaged)):
            return False
        for chunk in kept:
            store.add(chunk)
            store.stay_open()
        store.close_segment()  # on disk before the old copies go
        for path in [
            *store.segments,
            *store.root.glob("*.run"),
            *store.root.glob("*.pieces"),
            *store.root.glob("*.withdrawn"),
            *store.root.glob(".*.tmp"),
        ]:
            with writing_to(store.root):
                remove_file(path)
    return True


def _superseded(series: Series, manifest: Manifest, inputs: dict[str, tuple[str, str]]) -> str | None:
    entry = manifest.estimators.get(series.estimator)
    if entry is not None and (
        series.version != manifest.version(series.estimator) or sorted(series.losses) != sorted(entry.losses)
    ):
        return "made by other code"
    if series.scenario in inputs and inputs[series.scenario] != (series.inputs, series.truth):
        return "made with other levels or estimands"
    return None


def _is_used(series: Series, manifest: Manifest, inputs: dict[str, tuple[str, str]]) -> bool:
    return (
        series.seed == manifest.seed and series.estimator in manifest.estimators and series.scenario in inputs
    )
