"""No package has this estimator, so `fit_nonignorable` is compared with one start of SciPy's BFGS on the same
likelihood, with numerical derivatives. BFGS is given its splines, and the ignorable fit as a start, for free.
Both sides compute sandwich errors. Times are CPU times, and each is a geometric mean over four families,
whose own ratios are in the note.

BFGS fits only the paper's model. The default fit also scans for other maxima and tests its forms, and
sometimes it widens one by chance. Its time is therefore a mean over many samples, which have 30,000 rows in
all.
"""

import statistics
import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, cpu_seconds
from simstudy.estimators import fit_nonignorable
from simstudy.estimators.nonignorable import IdentificationWarning
from tests.plain.nonignorable import WRONG_FORMS, Plain, simulate

FAMILIES = ["gaussian", "bernoulli", "poisson", "gamma"]
PEER = "SciPy BFGS, one start"
MODES = {
    "Default fit": ({}, "40"),
    "Default fit with 3 knots": ({"n_knots": 3}, "40"),
    "The paper's model from one start": ({"n_knots": 3, "scan": False, "widen": False}, "100"),
}
HEADLINE = (
    "The default fit of a nonignorably missing response takes {ours} at n = 1,000. That is {ratio} times as "
    "fast as SciPy's BFGS on the same likelihood. The goal is 40."
)


def _mean_seconds(samples: list[tuple], **options: object) -> float:
    with warnings.catch_warnings(action="ignore", category=IdentificationWarning):
        return cpu_seconds(lambda: [fit_nonignorable(*data, **options) for data in samples], 0.0) / len(
            samples
        )


def _seconds(family: str, mechanism: str, n: int) -> dict[str, float]:
    data = simulate(7, n, family, mechanism)
    fit = partial(fit_nonignorable, *data, family=family, mechanism=mechanism)
    plain, start = Plain(*data, family, mechanism, 3), fit(n_knots=3, alpha=0).estimates.values
    shortfall = fit(n_knots=3, widen=False).llf - plain.loglik(plain.bfgs(start))
    if abs(shortfall) > 0.01:
        raise AssertionError(f"the two fits differ by {shortfall:.3g} in log-likelihood")
    samples = [simulate(seed, n, family, mechanism) for seed in range(30_000 // n)]
    seconds = {
        mode: _mean_seconds(samples, family=family, mechanism=mechanism, **options)
        for mode, (options, _) in MODES.items()
    }
    return seconds | {PEER: cpu_seconds(lambda: plain.sandwich(plain.bfgs(start)), 0.0)}


def _against_bfgs(mechanism: str, n: int) -> Iterator[Row]:
    cells = {family: _seconds(family, mechanism, n) for family in FAMILIES}
    theirs = statistics.geometric_mean(cell[PEER] for cell in cells.values())
    for mode, (_, target) in MODES.items():
        ours = statistics.geometric_mean(cell[mode] for cell in cells.values())
        ratios = ", ".join(f"{family} {cell[PEER] / cell[mode]:.0f}" for family, cell in cells.items())
        is_headline = (mode, mechanism, n) == ("Default fit", "logistic", 1000)
        if n == 1000 or mode == "Default fit":
            job = f"{mode}, {mechanism}, n = {n:,}"
            yield Row(job, ours, PEER, theirs, target, ratios, headline=HEADLINE if is_headline else "")


def _scaling() -> Row:
    fits = [
        partial(fit_nonignorable, *simulate(7, n), family="gaussian", mechanism="logistic", n_knots=3)
        for n in (10_000, 100_000)
    ]
    seconds, tenfold = map(cpu_seconds, fits)
    tracemalloc.start()
    fits[-1]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    note = f"{peak / 100_000:,.0f} bytes a row"
    return Row("Default fit with 3 knots, Gaussian, n = 10,000", seconds, note=note, tenfold=tenfold)


def _widened() -> Iterator[Row]:
    for form, (family, wrong) in WRONG_FORMS.items():
        samples = [simulate(seed, 1000, family, **wrong) for seed in range(10)]
        seconds = _mean_seconds(samples, family=family, mechanism="logistic")
        yield Row(f"Default fit that widens `{form}`, n = 1,000", seconds)


def rows() -> Iterator[Row]:
    for mechanism, n in [("logistic", 1000), ("probit", 1000), ("cloglog", 1000), ("logistic", 5000)]:
        yield from _against_bfgs(mechanism, n)
    yield from _widened()
    yield _scaling()
