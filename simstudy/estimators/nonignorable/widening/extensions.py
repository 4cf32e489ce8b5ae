"""The blocks of parameters that can be added to the paper's model, and the model with any set of them."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities.mechanisms import MECHANISMS, Mechanism
from simstudy.estimators.nonignorable.densities.rows import summing_kernel
from simstudy.estimators.nonignorable.densities.sinh_arcsinh import moments
from simstudy.estimators.nonignorable.design import Design, Orthogonal, centre
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search.likelihood import Law, Likelihood, family_law, observed_data
from simstudy.estimators.nonignorable.search.newton import maximise
from simstudy.estimators.nonignorable.search.scan import CLOSE, Model
from simstudy.estimators.nonignorable.widening import continuous_laws, count_laws

# The blocks. A bend in responding is a cubic in each z, plus whatever else the outcome's splines can do.
PAPER, SPREAD, SHAPE, POWER, DISPERSION, EXTRA_ZEROS, CUBICS, SPLINES = range(8)

# Where every row in a stretch of z responds, a bend would run to infinity. This ridge, a normal prior with a
# standard deviation of 10 on the scale of F's argument, stops it and is too weak to matter elsewhere.
_BEND_RIDGE = 0.01
# A row that had more say in its own scale could shrink it to 0, where the likelihood is infinite.
_MOST_LEVERAGE = 0.2
# A column adds nothing if the earlier ones leave less than this share of its mean square.
_UNEXPLAINED = 1e-9


def law_blocks(sample: Sample) -> tuple[int, ...]:
    """The blocks that can widen the law of y. One trial has no law but the Bernoulli."""
    if sample.family_name == "gaussian":
        return SHAPE, SPREAD
    if sample.family_name == "gamma":
        return POWER, SPREAD
    if sample.family_name in ("poisson", "negative_binomial"):
        return DISPERSION, EXTRA_ZEROS
    return () if sample.is_binary else (DISPERSION,)


@dataclass(frozen=True, eq=False)
class Extensions:
    """The widest model. ``blocks`` has the block of each of its parameters, in the likelihood's order.

    ``spread`` holds the columns of the log scale, from a row of ones. ``bends`` holds the columns that the
    cubics and splines add to responding; they are orthogonal to those of ``linear_response``. Counts with
    too little variance need another law than those with too much, and ``is_underdispersed`` chooses it.
    """

    design: Design
    linear_response: Orthogonal
    mechanism: str
    blocks: NDArray[np.int_]
    spread: Array
    bends: Array
    ignorable: Array  # the paper's parameters at alpha = 0
    complete_case_llf: float
    is_underdispersed: bool = False

    @classmethod
    def of(cls, model: Model, mechanism: str, parameters: Array) -> "Extensions":
        """For the paper's model. The scale may follow its fitted mean at ``parameters``."""
        design, sample, response = model.design, model.design.sample, model.response
        n_beta, law = len(design.outcome.columns), [PAPER] * (sample.family.rough_s is not None)
        spread = np.ones((1, sample.n))
        if SPREAD in law_blocks(sample):
            spread = _spread_columns(design, parameters[1:n_beta].dot(design.outcome.columns[1:]))
            law += [SPREAD] * (len(spread) - 1) + ([SHAPE] * 2 if SHAPE in law_blocks(sample) else [POWER])
        else:
            law += law_blocks(sample)
        bends, bend_blocks = _bend_columns(design, response)
        blocks = np.array([*[PAPER] * n_beta, *law, *[PAPER] * len(response.columns), *bend_blocks, PAPER])
        ignorable = model.ignorable.parameters
        return cls(design, response, mechanism, blocks, spread, bends, ignorable, model.complete_case_llf)

    def uses(self, added: Collection[int]) -> NDArray[np.bool_]:
        """Which of the widest model's parameters the paper's model has, once these blocks are added."""
        is_used = np.zeros(SPLINES + 1, bool)
        is_used[[PAPER, *added]] = True
        return is_used[self.blocks]

    def embed(self, parameters: Array, added: Collection[int]) -> Array:
        """The same law of the data, in the parameters of the widest model."""
        widest = np.zeros(len(self.blocks))
        if self.design.sample.family_name == "negative_binomial":
            widest[self.blocks == DISPERSION] = count_laws.assumed_dispersion(self.design.sample)
        widest[self.uses(added)] = parameters
        return widest

    def response(self, added: Collection[int]) -> Orthogonal:
        linear = self.linear_response
        bends = self.bends[self.uses(added)[-1 - len(self.bends) : -1]]
        to_original = np.eye(len(linear.columns) + len(bends))
        to_original[: len(linear.columns), : len(linear.columns)] = linear.to_original
        return Orthogonal(np.concatenate([linear.columns, bends]), to_original)

    def likelihood(self, added: Collection[int]) -> Likelihood:
        mechanism = MECHANISMS[self.mechanism]
        likelihood = observed_data(self.design, self.response(added), mechanism, self._law(added, mechanism))
        if CUBICS in added:
            likelihood.ridge = np.where(self.blocks[self.uses(added)] >= CUBICS, _BEND_RIDGE, 0.0)
        return likelihood

    def _law(self, added: Collection[int], mechanism: Mechanism) -> Law:
        sample, spread = self.design.sample, self.spread if SPREAD in added else self.spread[:1]
        if sample.family_name == "gaussian" and (SPREAD in added or SHAPE in added):
            return continuous_laws.flexible_errors(sample, mechanism, spread, SHAPE in added)
        if SPREAD in added or POWER in added:
            return continuous_laws.generalised_gamma(sample, mechanism, spread, POWER in added)
        if DISPERSION not in added:
            law = family_law(sample, mechanism)
        elif self.is_underdispersed:
            law = count_laws.less_variance(sample, mechanism)
        else:
            law = count_laws.more_variance(sample, mechanism)
        return count_laws.with_extra_zeros(sample, mechanism, law) if EXTRA_ZEROS in added else law

    def is_one_sided(self, block: int) -> bool:
        """Whether the paper's model is an end of this block's range. The likelihood is flat in it there."""
        has_least_variance = self.design.sample.family_name in ("poisson", "binomial")
        return block == EXTRA_ZEROS or (block == DISPERSION and has_least_variance)

    def model(self, added: Collection[int]) -> Model:
        """The wider model, with its own maximum at alpha = 0."""
        start = self.embed(self.ignorable, ())
        for block, away_from_the_end in ((DISPERSION, 1.0), (EXTRA_ZEROS, 0.5)):
            if self.is_one_sided(block):
                start[self.blocks == block] = away_from_the_end
        likelihood = self.likelihood(added)
        point = likelihood.evaluate(start[self.uses(added)])
        ascent = maximise(likelihood.evaluate, point, hold_last=True, tolerance=CLOSE)
        response = self.response(added)
        return Model(self.design, response, likelihood, ascent.point, ascent.height, self.complete_case_llf)

    def describe_law(self, parameters: Array, added: Collection[int]) -> dict[str, float]:
        """The fitted law of y, in the usual terms. Empty unless the law was widened."""
        widest, first = self.embed(parameters, added), len(self.design.outcome.columns)
        if DISPERSION in added or EXTRA_ZEROS in added:
            return self._describe_counts(widest[first:], added)
        if not {SPREAD, SHAPE, POWER} & set(added):
            return {}
        scales = np.exp(widest[first : first + len(self.spread)].dot(self.spread))
        if self.design.sample.family_name == "gamma":
            name, law = "shape", {"shape": math.exp(np.log(scales).mean())}
        else:
            deviation, skewness, kurtosis = moments(
                *continuous_laws.error_shape(widest[self.blocks == SHAPE])
            )
            scales *= deviation
            name, law = "sigma", {"sigma": math.sqrt(np.mean(scales**2))}
        if SPREAD in added:
            law |= {f"least {name}": float(scales.min()), f"greatest {name}": float(scales.max())}
        if SHAPE in added:
            law |= {"skewness": skewness, "excess kurtosis": kurtosis}
        if POWER in added:
            law["power"] = continuous_laws.gamma_power(widest[self.blocks == POWER].item())[0]
        return law

    def _describe_counts(self, own: Array, added: Collection[int]) -> dict[str, float]:
        law = {}
        if DISPERSION in added:
            phi = count_laws.excess_variance(self.design.sample, own[0])[0]
            if self.is_underdispersed:
                law["nu"] = count_laws.concentration(own[0])[0]
            elif self.design.sample.family_name == "binomial":
                law["correlation"] = phi / (1 + phi)
            else:
                law["size"] = 1 / phi if phi else math.inf
        if EXTRA_ZEROS in added:
            law["share of extra zeros"] = -math.expm1(-count_laws.from_zero(own[1])[0])
        return law


def _standardised(columns: Array) -> Array:
    standard = columns.copy()
    centre(standard, columns.shape[1])
    for column in standard:
        column *= math.sqrt(len(column) / (column.dot(column) or 1.0))
    return standard


def _spread_columns(design: Design, fitted: Array) -> Array:
    """1, the fitted mean, x and z. Far values are pulled in, since their scale would grow exponentially."""
    sample = design.sample
    columns = _standardised(np.vstack([fitted, fitted, sample.x, sample.z])).clip(-3, 3)
    columns[0] = 1.0
    return columns[_orthonormalise(columns, 1, len(sample.y), _MOST_LEVERAGE)]


def _bend_columns(design: Design, linear: Orthogonal) -> tuple[Array, list[int]]:
    """The columns that let responding bend in each z, and the block of each."""
    sample, n_linear = design.sample, len(linear.columns)
    z = _standardised(sample.z)
    candidates = [linear.columns, z * z, z * z * z]
    if design.n_knots or design.smooths[0].degree > 3:
        candidates.append(design.outcome.columns[1 + len(sample.x) :])
    columns = np.concatenate(candidates)
    kept = n_linear + np.flatnonzero(_orthonormalise(columns, n_linear, sample.n, math.inf)[n_linear:])
    return columns[kept], [CUBICS if j < n_linear + 2 * len(z) else SPLINES for j in kept]


@summing_kernel
def _orthonormalise(columns: Array, first: int, n_rows: int, most_leverage: float) -> NDArray[np.bool_]:
    """Gram-Schmidt in place from column ``first`` on, to a mean square of 1 over the first ``n_rows``.

    Returns which columns to keep: those that add a direction, and leave every row's leverage low enough.
    """
    kept, leverage = np.ones(len(columns), np.bool_), np.zeros(n_rows)
    for j in range(first, len(columns)):
        column, explained = columns[j], 0.0
        for k in range(j):
            if kept[k]:
                earlier, product = columns[k], 0.0
                for i in range(n_rows):
                    product += column[i] * earlier[i]
                share = product / n_rows
                explained += product * share
                for i in range(len(column)):
                    column[i] -= share * earlier[i]
        left = 0.0
        for i in range(n_rows):
            left += column[i] * column[i]
        too_high = 0
        for i in range(n_rows):
            too_high += column[i] * column[i] > (most_leverage - leverage[i]) * left
        kept[j] = left > _UNEXPLAINED * (explained + left) and too_high == 0
        if kept[j]:
            factor = math.sqrt(n_rows / left)
            for i in range(len(column)):
                column[i] *= factor
            for i in range(n_rows):
                leverage[i] += column[i] * column[i] / n_rows
    return kept
