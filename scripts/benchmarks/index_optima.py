"""This suite counts how often the search of an index model ends in a wrong optimum.

Each fit is compared with one that starts at the true directions. A single-index fit is wrong if it is over
10° from that fit, and a projection-pursuit fit is wrong if its residual sum of squares is over 1% higher. No
setting of the search was chosen by its results on the designs that are marked as untuned. The times are
medians.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks._index_models import draw
from benchmarks.harness import Row
from simstudy.estimators import fit_projection_pursuit, fit_single_index
from tests.plain import index_designs as designs

REPS = 500
fit_chen = partial(fit_projection_pursuit, centre=0, radius=1, n_intervals=8)


def single_index_is_wrong(sample: designs.Sample) -> tuple[float, bool]:
    best = fit_single_index(sample.y, sample.X, start=sample.directions[0])
    began = time.process_time()
    try:
        fit = fit_single_index(sample.y, sample.X)
    except ValueError:  # an optimum at which a dummy's groups do not overlap
        return time.process_time() - began, True
    return time.process_time() - began, not fit.converged or designs.degrees_between(
        fit.params, best.params
    ) > 10


def projection_pursuit_is_wrong(sample: designs.Sample) -> tuple[float, bool]:
    best = fit_chen(sample.y, sample.X, start=sample.directions)
    began = time.process_time()
    fit = fit_chen(sample.y, sample.X, n_terms=best.n_terms)
    return time.process_time() - began, not fit.converged or fit.ssr > 1.01 * best.ssr


def row(job: str, judge: Callable[..., tuple[float, bool]], design: Callable[..., designs.Sample]) -> Row:
    seconds, wrong = zip(*map(judge, draw(design, REPS)), strict=True)
    return Row(
        job, sorted(seconds)[REPS // 2], target="at most 2% wrong", note=f"{sum(wrong)} of {REPS} wrong"
    )


def rows() -> Iterator[Row]:
    for name in ("sine_bump", "square", "wave"):
        yield row(f"Single index: {name}", single_index_is_wrong, getattr(designs, name))
    for name, with_dummies in designs.WITH_DUMMIES.items():
        yield row(f"Single index, two dummies: {name}", single_index_is_wrong, with_dummies)
    for design in designs.UNTUNED_SINGLE_INDEX:
        yield row(f"Single index, untuned: {design.__name__}", single_index_is_wrong, design)
    for d, n, sigma, angle in [
        (2, 200, 0.1, 60),
        (5, 200, 0.1, 60),
        (10, 200, 0.1, 60),
        (10, 200, 0.5, 60),
        (10, 500, 0.5, 60),
        (5, 500, 0.1, 30),
    ]:
        job = f"Projection pursuit: d = {d}, n = {n}, σ = {sigma}, {angle}° apart"
        yield row(
            job, projection_pursuit_is_wrong, partial(designs.two_waves, n=n, d=d, sigma=sigma, angle=angle)
        )
    for design in designs.UNTUNED_PROJECTION_PURSUIT:
        yield row(f"Projection pursuit, untuned: {design.__name__}", projection_pursuit_is_wrong, design)
