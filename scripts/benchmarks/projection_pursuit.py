"""Two cubic terms on 11 intervals, search included, beside plain NumPy and R's ppr on the same samples."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks._index_models import draw, timed, timed_in_r
from benchmarks.harness import Row
from simstudy.estimators import fit_projection_pursuit
from tests.plain import index_designs as designs
from tests.plain import projection_pursuit as plain

GIVEN = {"n_terms": 2, "n_intervals": 11}


def error(fitted: Sequence[np.ndarray], samples: Sequence[designs.Sample]) -> str:
    errors = [np.mean((values - sample.mean) ** 2) for values, sample in zip(fitted, samples, strict=True)]
    return f"{1e4 * np.median(errors):.3g}"


def ours(samples: Sequence[designs.Sample], **settings: int) -> tuple[float, str]:
    seconds, fits = timed(partial(fit_projection_pursuit, **settings), samples)
    return seconds, f"median squared error × 10⁴: {error([fit.fittedvalues for fit in fits], samples)}"


def rows() -> Iterator[Row]:
    for n, d, count, target in [
        (1000, 2, 20, "2"),
        (1000, 5, 20, "2"),
        (1000, 10, 20, "1"),
        (200, 5, 20, ""),
    ]:
        samples = draw(designs.two_waves, count, n=n, d=d)
        job = f"Two terms, n = {n:,}, d = {d}"
        seconds, note = ours(samples, **GIVEN)
        theirs, fits = timed(partial(plain.fit, **GIVEN), samples)
        their_error = error([fit[1] for fit in fits], samples)
        yield Row(job, seconds, "plain NumPy", theirs, target and "6", f"{note}; theirs {their_error}")
        if peer := timed_in_r("ppr(X, y, nterms = 2, max.terms = 5)", "fitted(fit)", samples, repeats=3):
            note += f"; theirs {error(peer[1], samples)}"
            yield Row(job, seconds, "R ppr(max.terms = 5)", peer[0], target, note)

    for n in (1000, 10_000, 100_000):
        samples = draw(designs.two_waves, max(1, 10_000 // n), n=n)
        for job, settings in [("Two terms", GIVEN), ("Terms and intervals by BIC", {})]:
            seconds, note = ours(samples, **settings)
            note = f"{seconds / n * 1e6:.2g} µs a row; {note}"
            yield Row(f"{job}, n = {n:,}, d = 5", seconds, target="linear", note=note)
