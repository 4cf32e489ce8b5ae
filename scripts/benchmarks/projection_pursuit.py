"""These are CPU times of the default fit, and of a fit of two terms on 11 intervals.

Every alternative gets the same data sets. R's `ppr` is told the true number of terms, while the default fit
has to choose it by BIC. The error in the notes is the median over data sets of the fitted values' mean
squared error, times 10⁴.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks._index_models import draw, timed, timed_in_r
from benchmarks.harness import Row
from simstudy.estimators import fit_projection_pursuit
from simstudy.estimators.datasets import load_boston
from tests.plain import index_designs as designs
from tests.plain import projection_pursuit as plain

GIVEN = {"n_terms": 2, "n_intervals": 11}
CHENS_BALL = {"centre": 0, "radius": 1}
HEADLINE = (
    "A default projection-pursuit fit to 1,000 rows takes {ours}, and R's `ppr` takes {ratio} times as long. "
    "The goal is 2."
)


def error(fitted: Sequence[np.ndarray], samples: Sequence[designs.Sample]) -> str:
    errors = [np.mean((values - sample.mean) ** 2) for values, sample in zip(fitted, samples, strict=True)]
    return f"{1e4 * np.median(errors):.3g}"


def ours(samples: Sequence[designs.Sample], **settings: int) -> tuple[float, str]:
    seconds, fits = timed(partial(fit_projection_pursuit, **settings), samples)
    return seconds, f"error {error([fit.fittedvalues for fit in fits], samples)}"


def default_rows() -> Iterator[Row]:
    jobs = {
        "two waves, n = 200, d = 5": draw(designs.two_waves, 10, n=200),
        "two waves, n = 1,000, d = 10": draw(designs.two_waves, 10, d=10),
        "two waves, n = 10,000, d = 5": draw(designs.two_waves, 3, n=10_000),
        "normal X, n = 1,000, d = 5": draw(designs.wave_and_square, 10, n=1000, d=5),
        "normal X, two dummies": draw(designs.wave_and_square, 10, n=1000, d=5, n_dummies=2),
        **{f"untuned: {design.__name__}": draw(design, 10) for design in designs.UNTUNED_PROJECTION_PURSUIT},
    }
    for job, samples in jobs.items():
        call = f"ppr(X, y, nterms = {len(samples[0].directions)}, max.terms = 5)"
        if peer := timed_in_r(call, "fitted(fit)", samples, repeats=3):
            seconds, note = ours(samples)
            note += f"; theirs {error(peer[1], samples)}"
            headline = HEADLINE if job == "normal X, n = 1,000, d = 5" else ""
            yield Row(f"Default, {job}", seconds, "R ppr(max.terms = 5)", peer[0], "2", note, headline)

    boston = load_boston()
    y = np.log(boston.pop("medv").to_numpy())
    for X in (boston[["rm", "lstat", "ptratio", "tax"]], boston):
        samples = [designs.Sample(y, X.to_numpy(float), directions=np.empty(0), mean=y)]
        if peer := timed_in_r("ppr(X, y, nterms = 2, max.terms = 5)", "1", samples, repeats=30):
            job = f"Default, Boston, d = {X.shape[1]}"
            yield Row(job, ours(samples)[0], "R ppr(max.terms = 5)", peer[0], "2")


def rows() -> Iterator[Row]:
    yield from default_rows()
    samples, job = draw(designs.two_waves, 20), "Two terms, n = 1,000, d = 5"
    seconds, note = ours(samples, **GIVEN, **CHENS_BALL)
    theirs, fits = timed(partial(plain.fit, **GIVEN), samples)
    their_error = error([fit[1] for fit in fits], samples)
    yield Row(job, seconds, "plain NumPy", theirs, "6", f"{note}; theirs {their_error}")
    for d, target in [(2, "2"), (5, "2"), (10, "1")]:
        samples = draw(designs.two_waves, 20, d=d)
        if peer := timed_in_r("ppr(X, y, nterms = 2, max.terms = 5)", "fitted(fit)", samples, repeats=3):
            seconds, note = ours(samples, **GIVEN, **CHENS_BALL)
            note += f"; theirs {error(peer[1], samples)}"
            yield Row(
                f"Two terms, n = 1,000, d = {d}", seconds, "R ppr(max.terms = 5)", peer[0], target, note
            )

    for n in (10_000, 100_000):
        seconds, note = ours(draw(designs.two_waves, 1, n=n))
        note = f"{seconds / n * 1e6:.2g} µs a row; {note}"
        yield Row(f"Default, n = {n:,}, d = 5", seconds, target="linear", note=note)
