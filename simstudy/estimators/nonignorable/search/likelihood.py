"""The observed-data likelihood, and the two regressions into which it splits at alpha = 0.

    respondent:      log p(y) + log F(alpha y + u)
    non-respondent:  log of the integral of p(y) (1 - F(alpha y + u)) dy

The parameters are (beta, those of the law of y, theta, alpha). In the paper's model the law has s or nothing.
beta and theta multiply orthogonal columns, and alpha multiplies the standardised y.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities import rows
from simstudy.estimators.nonignorable.densities.families import Family, binomial
from simstudy.estimators.nonignorable.densities.mechanisms import LINKS, Mechanism
from simstudy.estimators.nonignorable.densities.rows import ALPHA, ETA, S, U
from simstudy.estimators.nonignorable.design import Design, Orthogonal
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search.newton import Ascent, Point, maximise, newton_step

LARGEST_COUNT = 100_000
LONGEST_TABLE = 2**22


class Likelihood:
    """A sum over rows. ``add_rows`` fills their derivatives, which ``blocks`` chain to the parameters.

    If ``ridge`` is set, ``evaluate`` subtracts half of each parameter's square times its entry.
    """

    def __init__(
        self,
        blocks: dict[int, Array],
        n_respondents: int,
        add_rows: Callable[[Array, Array, Array], tuple[float, float]],
        n_channels: int,
    ) -> None:
        size, spans = 0, []
        for channel, block in blocks.items():
            spans.append((channel, size, size := size + len(block)))
        self._blocks = np.array(spans)
        self.channels = self._blocks[:, 0].repeat(self._blocks[:, 2] - self._blocks[:, 1])
        self._n, self._n_respondents, self._add_rows = blocks[ETA].shape[1], n_respondents, add_rows
        space = _aligned_zeros(size + n_channels + n_channels**2, self._n)
        self._columns, self._scores = space[:size], space[size : size + n_channels]
        self._curvatures = space[size + n_channels :].reshape(n_channels, n_channels, -1)
        np.concatenate(list(blocks.values()), out=self._columns[:, : self._n])
        self.ridge: Array | None = None
        self._latest: Array | None = None
        self._least = 0.0

    def evaluate(self, parameters: Array) -> Point:
        size = len(parameters)
        gradient, information = np.zeros(size), np.zeros((size, size))
        llf, self._least = self._add_rows(parameters, self._scores, self._curvatures)
        self._latest = parameters
        if not math.isfinite(llf):
            return Point(parameters, -math.inf, gradient, information)
        rows.chain(
            self._columns,
            self._blocks,
            self._n_respondents,
            self._scores,
            self._curvatures,
            gradient,
            information,
        )
        if self.ridge is not None:
            pull = self.ridge * parameters
            llf -= 0.5 * float(pull.dot(parameters))
            gradient -= pull
            information.flat[:: size + 1] += self.ridge
        return Point(parameters, llf, gradient, information)

    def row_scores(self, point: Point) -> Array:
        """(parameters, rows)."""
        self._return_to(point)
        scores = self._scores.take(self.channels, axis=0)
        scores *= self._columns
        return scores[:, : self._n]

    def rows_in_eta(self, point: Point) -> tuple[Array, Array, Array]:
        """Each row's score in eta, and its information in (eta, eta) and in (each later parameter, eta)."""
        self._return_to(point)
        in_eta, later = -self._curvatures[ETA, :, : self._n], self.channels > ETA
        cross = in_eta[self.channels[later]] * self._columns[later, : self._n]
        return self._scores[ETA, : self._n].copy(), in_eta[ETA], cross

    def least(self, point: Point) -> float:
        """The least log-likelihood of a non-respondent."""
        self._return_to(point)
        return self._least

    def _return_to(self, point: Point) -> None:
        if self._latest is not point.parameters:
            self._latest = point.parameters
            self._least = self._add_rows(point.parameters, self._scores, self._curvatures)[1]


def _aligned_zeros(n_rows: int, n: int) -> Array:
    """Rows padded to whole 64-byte cache lines, each starting on one, from which vectors load fastest."""
    size = n_rows * (n + -n % 8)
    space = np.zeros(size + 7)
    start = _first_aligned(space)
    return space[start : start + size].reshape(n_rows, -1)


@kernel
def _first_aligned(space: Array) -> int:
    return int(-np.intp(space.ctypes.data) % 64 // 8)  # compiled, as NumPy is slow to give an address


class Law(NamedTuple):
    """The law of y given eta. ``blocks`` holds the columns of its own parameters, by channel.

    ``add_rows(own parameters, eta, u, alpha, scores, curvatures)`` fills in everything but the respondents'
    log F. It returns that part of the log-likelihood, and the least term of a non-respondent.
    """

    blocks: dict[int, Array]
    add_rows: Callable[..., tuple[float, float]]
    n_channels: int = 4


def family_law(sample: Sample, mechanism: Mechanism) -> Law:
    """The law that the user named."""
    if sample.is_binary:
        return _binary_law(sample, mechanism)
    family, y, known, table = sample.family, sample.y, sample.known, _table(sample)
    outcome_rows, missing_rows = rows.outcome_rows(family), rows.missing_rows(family, mechanism)

    def add_rows(own: Array, eta: Array, u: Array, alpha: float, *derivatives: Array) -> tuple[float, float]:
        constants = family.constants(own.item(0) if len(own) else 0.0)
        llf, least = missing_rows(len(y), eta, u, alpha, sample.centre, known, constants, table, *derivatives)
        return llf + outcome_rows(y, sample.statistic, eta, known, constants, *derivatives), least

    return Law(_dispersion_block(family, sample.n), add_rows)


def _binary_law(sample: Sample, mechanism: Mechanism) -> Law:
    y, constants, outcome_rows = sample.y, sample.family.constants(0.0), rows.outcome_rows(sample.family)
    missing_rows = rows.missing_binary_rows(LINKS[sample.link], mechanism)

    def add_rows(own: Array, eta: Array, u: Array, alpha: float, *derivatives: Array) -> tuple[float, float]:
        llf, least = missing_rows(len(y), eta, u, alpha, sample.centre, *derivatives)
        return llf + outcome_rows(y, sample.statistic, eta, sample.known, constants, *derivatives), least

    return Law({}, add_rows)


def observed_data(
    design: Design, response: Orthogonal, mechanism: Mechanism, law: Law | None = None
) -> Likelihood:
    sample, d, w = design.sample, design.outcome.columns, response.columns
    law = law or family_law(sample, mechanism)
    response_rows, first_theta = rows.response_rows(mechanism), -1 - len(w)

    def add_rows(parameters: Array, scores: Array, curvatures: Array) -> tuple[float, float]:
        eta, u = parameters[: len(d)].dot(d), parameters[first_theta:-1].dot(w)
        alpha = parameters.item(-1) / sample.spread
        llf, least = law.add_rows(parameters[len(d) : first_theta], eta, u, alpha, scores, curvatures)
        return llf + response_rows(sample.y, u, alpha, sample.centre, scores, curvatures), least

    blocks = {ETA: d, **law.blocks, U: w, ALPHA: np.full((1, sample.n), 1 / sample.spread)}
    return Likelihood(blocks, len(sample.y), add_rows, law.n_channels)


def regress_outcome(sample: Sample, columns: Array, tolerance: float = 1e-10) -> tuple[Likelihood, Ascent]:
    """The complete-case GLM of y on some columns."""
    n = len(sample.y)
    d = np.ascontiguousarray(columns[:, :n])
    return _regress(sample.family, sample.y, sample.statistic, sample.known[:n], d, tolerance)


def regress_response(sample: Sample, response: Orthogonal, mechanism: Mechanism, tolerance: float) -> Ascent:
    """The binary regression of r on w, with link F."""
    responded = np.zeros(sample.n)
    responded[: len(sample.y)] = 1.0
    no_constant, one_trial = np.zeros(sample.n), np.ones(sample.n)
    return _regress(binomial(mechanism), responded, no_constant, one_trial, response.columns, tolerance)[1]


def _regress(
    family: Family, y: Array, statistic: Array, known: Array, d: Array, tolerance: float
) -> tuple[Likelihood, Ascent]:
    outcome_rows = rows.outcome_rows(family)

    def add_rows(parameters: Array, scores: Array, curvatures: Array) -> tuple[float, float]:
        eta, constants = parameters[: len(d)].dot(d), family.constants(parameters.item(-1))
        return outcome_rows(y, statistic, eta, known, constants, scores, curvatures), 0.0

    linearised = family.rough_eta(y, known)
    start = newton_step(d.dot(d.T), d.dot(linearised))[0]
    if family.rough_s:
        residuals = linearised - start.dot(d)
        if (unexplained := residuals.dot(residuals)) <= 1e-24 * linearised.dot(linearised):
            raise ValueError("the observed y is an exact function of X and Z, so it has no likelihood")
        start = np.concatenate([start, [family.rough_s(unexplained / len(y))]])
    likelihood = Likelihood({ETA: d} | _dispersion_block(family, len(y)), len(y), add_rows, n_channels=2)
    return likelihood, maximise(likelihood.evaluate, likelihood.evaluate(start), tolerance=tolerance)


def _dispersion_block(family: Family, n: int) -> dict[int, Array]:
    return {S: np.ones((1, n))} if family.rough_s else {}


def _table(sample: Sample) -> Array:
    """The family's statistic at 0, 1, 2, ..., far beyond the data. A step that needs more is rejected."""
    if sample.family.table is None:
        return np.empty(0)
    has_size = sample.family_name == "negative_binomial"
    has_trials = sample.family_name == "binomial"
    largest = (sample.known if has_trials else sample.y).max()
    if largest > LARGEST_COUNT:
        raise ValueError(
            f"the likelihood sums over every count, so {'trials' if has_trials else 'y'} may be at most "
            f"{LARGEST_COUNT:,}, not {largest:,.0f}; the gamma or gaussian family suits such large values"
        )
    size = float(sample.known[0]) if has_size else 1.0
    length = largest + 1 if has_trials else 1000 * (largest + 1) / min(size, 1.0)
    return _tabulate(sample.family, min(1 << int(length).bit_length(), LONGEST_TABLE), size)


@lru_cache(maxsize=8)
def _tabulate(family: Family, length: int, size: float) -> Array:
    assert family.table is not None
    return family.table(np.arange(float(length)), size)
