"""What a reader must know before trusting a run's measures."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from simstudy.results.frame import to_frame
from simstudy.results.replications import Replications
from simstudy.study.errors import StudyError
from simstudy.study.notices import counted

_FEWEST_TO_TELL = 10


def edge_lines(best: xr.Dataset) -> Iterator[str]:
    """For each method whose best tuning is on an edge where it is still improving."""
    if best.attrs["partial"]:  # the fits that are missing may well change the choice
        return
    for method in best.estimator.values.tolist():
        own = best.sel(estimator=method)
        texts = dict.fromkeys(own.on_edge.values.ravel().tolist())
        if edges := dict.fromkeys(edge for text in texts if text for edge in text.split(", ")):
            count, every = ((own[name] != "").any("estimand").sum().item() for name in ("on_edge", "variant"))
            yield (
                f"{method}: in {count:,} of {every:,} scenarios the best tuning is on the edge of its grid "
                f"({', '.join(edges)}) and still improving there. A wider sweep would do better."
            )


def caution_lines(replications: Replications, summary: xr.Dataset) -> Iterator[str]:
    """For each estimator: of wild values, and of confidence sets that are empty, absent or unused."""
    names = ("n_wild", "n_wild_se", "n_empty", "n_ok", "n_interval")
    for estimator in replications.manifest.estimators:
        is_own = summary.variables["estimator"].values == estimator
        wild, wild_se, empty, n_ok, n_interval = (summary.variables[x].values[..., is_own, :] for x in names)
        if wild.any():
            yield (
                f"{estimator}: wild estimates ({wild.sum():,}) decide the variance in {_cells(wild)}. "
                "Nothing is dropped; there, read median_bias and median_abs_error."
            )
        if wild_se.any():
            yield (
                f"{estimator}: wild standard errors ({wild_se.sum():,}) decide the model SE in "
                f"{_cells(wild_se)}. Nothing is dropped; there, read the coverage."
            )
        if empty.any():
            yield f"{estimator}: empty confidence sets ({empty.sum():,}) count as misses."
        level, scenarios = summary.attrs["level"], range(len(replications.manifest.scenarios))
        own_levels = replications.own_levels(estimator, scenarios)
        if own_levels and not np.isclose(own_levels, level).any():
            yield (
                f"{estimator}: its own intervals are at {100 * own_levels[0]:.4g}%, so the measures at "
                f"{100 * level:.4g}% do not use them. To score them, ask for level={own_levels[0]:g}."
            )
        absent = (n_ok - n_interval)[n_interval > 0].sum()
        if absent and "lower" in replications.array_names(estimator):
            yield (
                f"{estimator}: intervals with NaN limits ({absent:,}) are left out of the coverage. If they "
                "stand for empty sets, which are misses, return ci=()."
            )


def _cells(counts: np.ndarray) -> str:
    return counted(int(np.count_nonzero(counts)), "cell")


def swapped_limits(replications: Replications, summary: xr.Dataset) -> StudyError | None:
    """A lower limit above the upper one is an empty set. In every fit, it is a mistake."""
    if not summary.variables["n_empty"].values.any():
        return None
    for estimator in replications.manifest.estimators:
        is_own = summary.estimator.values == estimator
        empty, given = (
            counts.values[..., is_own, :].reshape(-1, summary.sizes["estimand"]).sum(axis=0)
            for counts in (summary.n_empty, summary.n_interval)
        )
        for estimand in summary.estimand.values[(empty == given) & (empty >= _FEWEST_TO_TELL)].tolist():
            where = {"estimator": estimator, "estimand": estimand}
            if np.isfinite(to_frame(replications, where, summary.attrs["level"])["lower"]).any():
                return StudyError(
                    f"estimator {estimator!r}: the interval's lower limit is above its upper one in every "
                    f"fit of {estimand}. Give the limits as (lower, upper)"
                )
    return None
