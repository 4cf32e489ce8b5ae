"""Compares results with published values."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import xarray as xr

from simstudy.results.best import at_best
from simstudy.results.replications import Replications
from simstudy.results.summary import is_in_design
from simstudy.store.manifest import Manifest
from simstudy.study.claims import Published
from simstudy.study.design import describe
from simstudy.study.levels import identity
from simstudy.study.names import SHARES

Z_LIMIT = 3.0
# With fewer replications the Monte Carlo error is itself too noisy to reject by.
_FEWEST_REPS = 50


@dataclass(frozen=True)
class Verdict:
    """``verdict`` is replicated, differs, inconclusive, not run or ambiguous."""

    claim: Published
    verdict: str
    ours: float = math.nan
    mcse: float = math.nan
    z: float = math.nan
    note: str = ""

    @property
    def cell(self) -> str:
        claim = self.claim
        what = f"{claim.measure} of {claim.variant}" + (
            f" against {claim.reference}" if claim.reference else ""
        )
        return ", ".join(filter(None, [what, claim.estimand, describe(claim.where)]))

    @property
    def is_mismatch(self) -> bool:
        return self.verdict == "ambiguous" or (self.verdict == "differs" and self.claim.known is None)


def compare(claim: Published, ours: float, mcse: float, reps: int) -> Verdict:
    """z = (ours − published) / √(our error² + theirs² + rounding²); theirs is ours at their replications.

    A share near 0 or 1 has next to no error of its own, so it takes at least that of the pooled share.
    """
    if reps < min(_FEWEST_REPS, claim.reps) or not (math.isfinite(ours) and math.isfinite(mcse)):
        return Verdict(claim, "inconclusive", ours, mcse, note=f"only {reps} usable replications")
    rounding = 10.0 ** -(claim.decimals or 0) / math.sqrt(12)
    variance = mcse**2
    if claim.measure in SHARES:
        pooled = (ours * reps + claim.value * claim.reps) / (reps + claim.reps)
        variance = max(variance, pooled * (1 - pooled) / reps)
    z = (ours - claim.value) / math.sqrt(variance * (1 + reps / claim.reps) + rounding**2)
    if abs(z) > Z_LIMIT:
        return Verdict(claim, "differs", ours, mcse, z, f"known: {claim.known}" if claim.known else "")
    if 2 * reps < claim.reps:  # agreement within our wide error would say little
        return Verdict(
            claim, "inconclusive", ours, mcse, z, f"{reps} replications against their {claim.reps}"
        )
    return Verdict(claim, "replicated", ours, mcse, z)


def judge(
    replications: Replications, summary_at: Callable[[str | None, float], xr.Dataset]
) -> Iterator[Verdict]:
    """``summary_at`` takes the reference and the level."""
    manifest, best = replications.manifest, cache(lambda *options: at_best(summary_at(*options)))
    for given in (Published(**entry) for entry in manifest.published):
        level = given.level or replications.usual_level
        claim = replace(given, level=level)
        names = [name for name in (claim.variant, claim.reference) if name is not None]
        if absent := [
            name for name in names if name not in manifest.variants and name not in manifest.estimators
        ]:
            yield Verdict(claim, "not run", note=f"the run has no variant {absent[0]}")
            continue
        if claim.variant in manifest.variants:
            grid = summary_at(claim.reference, level).sel(variant=claim.variant)
        else:
            grid = best(claim.reference, level).sel(estimator=claim.variant)
        yield _judge_cell(claim, grid, manifest)


def _judge_cell(claim: Published, grid: xr.Dataset, manifest: Manifest) -> Verdict:
    axes = {name: [identity(key) for key in keys] for name, keys in manifest.levels.items()}
    axes["estimand"] = grid.estimand.values.tolist()
    wanted = {**claim.where, **({} if claim.estimand is None else {"estimand": claim.estimand})}
    for name, key in wanted.items():
        if identity(key) not in axes[name]:
            return Verdict(claim, "not run", note=f"the run has no {name}={key}")
    cell = grid.isel({name: axes[name].index(identity(key)) for name, key in wanted.items()})
    is_there = is_in_design(cell)
    if not is_there.any():
        return Verdict(claim, "not run", note="the design has a hole there")
    if is_there.sum() > 1:
        open_names = ", ".join(str(name) for name, size in cell.n_ok.sizes.items() if size > 1)
        return Verdict(claim, "ambiguous", note=f"say which {open_names}")
    count = SHARES.get(claim.measure, "n_ok")
    ours, mcse, reps = (
        cell[name].values[is_there].item() for name in (claim.measure, f"{claim.measure}_mcse", count)
    )
    return compare(claim, ours, mcse, reps)
