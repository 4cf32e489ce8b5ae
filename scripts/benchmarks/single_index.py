"""These are CPU times of the default fit, with its search, its choice of knots and its standard errors.

Every alternative gets the same data sets. The notes give the median angle between the estimated and the true
direction, and count the fits that are over 10° off. At n = 200, R's one-term `ppr` is faster, but it has no
global search and is much more often wrong.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks._index_models import draw, timed, timed_in_r
from benchmarks.harness import Row
from simstudy.estimators import fit_single_index
from tests.plain import index_designs as designs
from tests.plain import single_index as plain

HEADLINE = "A default single-index fit to 5,000 rows takes {ours}, and R's `ppr` takes {ratio} times as long."


def accuracy(betas: Sequence[np.ndarray], samples: Sequence[designs.Sample]) -> str:
    angles = np.array(
        [designs.degrees_between(b, s.directions[0]) for b, s in zip(betas, samples, strict=True)]
    )
    return f"median {np.median(angles):.2g}°, {(angles > 10).sum()} of {len(angles)} over 10°"


def ours(samples: Sequence[designs.Sample]) -> tuple[float, str]:
    seconds, fits = timed(fit_single_index, samples)
    return seconds, accuracy([fit.params for fit in fits], samples)


def rows() -> Iterator[Row]:
    jobs = {
        "Sine bump, n = 200, d = 3": draw(designs.sine_bump, 40),
        "Sine bump, Cauchy errors": draw(designs.sine_bump, 40, df=1),
        "Wave, n = 200, d = 10": draw(designs.wave, 20),
    }
    for place, (job, samples) in enumerate(jobs.items()):
        seconds, note = ours(samples)
        if place == 0:
            theirs, fits = timed(partial(plain.fit, loss="huber"), samples)
            their_note = accuracy([fit[0] for fit in fits], samples)
            yield Row(job, seconds, "plain NumPy", theirs, "10", f"{note}; theirs {their_note}")
        if peer := timed_in_r("ppr(X, y, nterms = 1)", "fit$alpha", samples, repeats=20):
            yield Row(job, seconds, "R ppr", peer[0], "", f"{note}; theirs {accuracy(peer[1], samples)}")

    for job, samples in {
        "Sine bump, n = 5,000, d = 3": draw(designs.sine_bump, 5, n=5000),
        "Tilted sine, n = 5,000, d = 5": draw(designs.tilted_sine, 5, n=5000, d=5),
        "Tilted sine, n = 5,000, d = 10": draw(designs.tilted_sine, 5, n=5000, d=10),
        "Wave, n = 5,000, d = 10": draw(designs.wave, 5, n=5000),
    }.items():
        if peer := timed_in_r("ppr(X, y, nterms = 1)", "fit$alpha", samples, repeats=20):
            seconds, note = ours(samples)
            note += f"; theirs {accuracy(peer[1], samples)}"
            headline = f"{HEADLINE} The goal is 2." if job == "Tilted sine, n = 5,000, d = 5" else ""
            yield Row(job, seconds, "R ppr", peer[0], "2", note, headline)

    for n, d, n_dummies in [(400, 5, 2), (400, 12, 9), (5000, 12, 9)]:
        seconds, note = ours(draw(designs.tilted_sine, 10, n=n, d=d, n_dummies=n_dummies))
        without, _ = ours(draw(designs.tilted_sine, 10, n=n, d=d))
        job = f"Tilted sine, n = {n:,}, {n_dummies} dummies among {d} columns"
        yield Row(job, seconds, "no dummies", without, "0.33", note)

    job = "Sine bump, n = 200, d = 3"
    if peer := timed_in_r("npindexbw(xdat = X, ydat = y)", "fit$beta", samples := jobs[job][:10], "np"):
        seconds, note = ours(samples)
        note += f"; theirs {accuracy(peer[1], samples)}"
        yield Row(job, seconds, "R np::npindexbw", peer[0], "500", note)

    for n in (10_000, 100_000):
        seconds, note = ours(draw(designs.sine_bump, 2, n=n))
        yield Row(
            f"Sine bump, n = {n:,}",
            seconds,
            target="linear",
            note=f"{seconds / n * 1e6:.2g} µs a row; {note}",
        )
