"""The default ASAM: SAM iterated toward the maximum-likelihood fit under an estimated symmetric error law.

With ψ the law's score and f the fitted values, a step refits SAM to the working response

    v = f + ψ(y − f) / mean ψ²,

which is Fisher's scoring for both β and the curves. The paper's step moves β alone, and so keeps the noise of
least squares in the curves. The law is estimated anew after every few steps.

Under skewed errors ψ's centre is not the mean, and it moves with the errors' spread. A mild skew is corrected
for. Under a clear one, and where the normal law fits best, SAM is kept.
"""

import math
from typing import NamedTuple

import numpy as np

from simstudy.estimators._interface.fits import sandwich_covariance, sandwich_df
from simstudy.estimators._interface.inputs import Array, values_held_by
from simstudy.estimators.partially_linear.error_density import (
    KernelDensity,
    StudentPair,
    fit_density,
    looks_normal,
)
from simstudy.estimators.partially_linear.inference import Inference, row_weights
from simstudy.estimators.partially_linear.smoothing.backfitting import AdditiveSmoother
from simstudy.estimators.partially_linear.smoothing.profile import Profiles

_STEPS_A_ROUND, _MOST_ROUNDS, _MOST_HUBER_STEPS = 3, 20, 30
_SETTLED = 0.25  # a round that moves the fit by under this share of the errors' scale is the last
# A row's mean weight in its own fit after one or two passes of the smoother, over tr S / n.
_OWN_WEIGHTS = {1: 1.0, 2: 1.2}
_SHIFTED, _WIDER, _SKEWED = 2, 2.5, 4  # critical values of three standard normal statistics
_WORST_RATIO = 16  # of a variance to SAM's; beyond it the likelihood is nearly flat in that coefficient


class Adapted(NamedTuple):
    """``inference`` is None where SAM is kept. ``errors`` names the law used, or says why none was."""

    inference: Inference | None
    errors: str


class _Scoring:
    """Fisher's scoring from SAM's fit: the current ``coefficients`` and ``residuals``."""

    def __init__(self, smoother: AdditiveSmoother, passes: int, sam: Profiles) -> None:
        self._smoother, self._passes = smoother, passes
        self._x, self._weights = sam.residualised[0, :-1], row_weights(sam)[0]
        self._y = smoother.sample.columns[-1]
        self.coefficients = sam.coefficients[0]
        self.residuals = self._working_residuals = sam.residualised[0, -1]

    def left_out_residuals(self) -> Array:
        """About what each residual would be, had its row been left out of the curves."""
        own_weight = self._smoother.df_share * _OWN_WEIGHTS[self._passes]
        return self.residuals + self._working_residuals * own_weight / (1 - own_weight)

    def tame_outliers(self) -> None:
        """Pull in the wildest values of y. Then take Huber's steps at ever lower limits.

        A far outlier drags SAM's curves away from its neighbours. A score that falls back to zero would then
        take those for outliers too, and leave the curves where they are.
        """
        low, high = np.quantile(self._y, [0.05, 0.95])
        excess = self._y - self._y.clip(low - (high - low), high + (high - low))
        is_wild = (excess != 0) & (np.abs(self.residuals) > np.abs(excess) / 10)  # X and Z do not explain it
        if is_wild.any():
            self.step(self.residuals - np.where(is_wild, excess, 0))
        limit = np.abs(self._working_residuals).max() / 3
        for _ in range(_MOST_HUBER_STEPS):
            if limit <= 3 * np.median(np.abs(self.residuals)):
                break
            self.step(self.residuals.clip(-limit, limit))
            limit /= 3

    def step(self, scaled_scores: Array) -> None:
        working_response = self._y - self.residuals + scaled_scores
        left = self._smoother.residualise(working_response[None], passes=self._passes)[0]
        self.coefficients = self._weights @ left
        self._working_residuals = left - self.coefficients @ self._x
        self.residuals = self._y - working_response + self._working_residuals


def adapt_by_likelihood(smoother: AdditiveSmoother, passes: int, sam: Profiles, cov_type: str) -> Adapted:
    """The default ASAM, from the fit ``sam`` that so many ``passes`` of the ``smoother`` gave."""
    ordered = np.sort(smoother.sample.columns[-1])
    if _has_common_value(ordered):
        return Adapted(None, "not continuous, as over a quarter of y is one value")
    gaps = np.diff(ordered)
    resolution = float(np.median(gaps[gaps > 0]))

    fit = _Scoring(smoother, passes, sam)
    fit.tame_outliers()
    for rounds in range(_MOST_ROUNDS):
        before, left_out = fit.residuals, fit.left_out_residuals()
        if not np.median(np.abs(left_out)) > 0:
            return Adapted(None, "zero in over half of the rows")
        density = fit_density(left_out, resolution)
        if density.is_normal:
            return Adapted(None, "normal")
        if rounds == 0 and _rests_on_wider_normal_errors(sam, left_out):
            return Adapted(None, "normal, but of unequal spread")
        information = np.mean(density.score(left_out)[0] ** 2)
        for _ in range(_STEPS_A_ROUND):
            fit.step(density.score(fit.residuals)[0] / information)
        if rounds and np.mean((fit.residuals - before) ** 2) * information < _SETTLED**2:
            break

    if abs(_skewness_statistic(fit.residuals)) > _SKEWED:
        return Adapted(None, "skewed")
    inference = _infer(fit, density, smoother, sam)
    sam_weights, leverage = row_weights(sam)
    sam_covariance = sandwich_covariance(sam_weights * sam.residualised[0, -1], leverage)
    if not (np.diagonal(inference.covariance) < _WORST_RATIO * np.diagonal(sam_covariance)).all():
        return Adapted(None, "too wide in the rows that a coefficient rests on")
    if cov_type == "model":
        scores, slopes = density.score(fit.left_out_residuals())
        variance = np.mean(scores**2) / slopes.mean() ** 2
        inference = Inference(inference.coefficients, variance * sam.inverse_gram[0], None)
    return Adapted(inference, str(density))


def _rests_on_wider_normal_errors(sam: Profiles, residuals: Array) -> bool:
    """Whether the rows that decide some coefficient have wider errors than the rest, and normal ones.

    Pooled with the rest they look like heavy tails, whose score would discard much of what they say.
    """
    sizes = np.tanh(np.abs(residuals) / np.median(np.abs(residuals)))
    for weights in row_weights(sam)[0]:
        importance = (weights / np.abs(weights).max()) ** 2
        excess = importance - importance.mean()
        is_wider = excess @ sizes > _WIDER * sizes.std() * np.linalg.norm(excess)
        # Squared, so that the many narrow rows that matter a little do not make these look heavy-tailed too.
        if is_wider and looks_normal(residuals, importance**2):
            return True
    return False


def _infer(
    fit: _Scoring, density: StudentPair | KernelDensity, smoother: AdditiveSmoother, sam: Profiles
) -> Inference:
    """The estimate after the correction for skew, and its sandwich covariance.

    Row i's influence is (Σ ψ' x* x̃')⁻¹ x*_i ψ_i, where x* is x̃ less its ψ'-weighted smooth. If the errors'
    spread depends on X, that smooth is not zero, and the curves' error passes into β through it.
    """
    x, sam_residuals = sam.residualised[0, :-1], sam.residualised[0, -1]
    weights, leverage = row_weights(sam)
    scores, left_out_slopes = density.score(fit.left_out_residuals())
    # The fit has flattered ψ' at its own residuals, and leaving each row out overcorrects for that.
    slopes = (density.score(fit.residuals)[1] + left_out_slopes) / 2
    weighted = x * (slopes / slopes.mean())
    efficient = x - (weighted - smoother.residualise(weighted))
    shifts = _shifts_of_centre(sam_residuals, fit.residuals, scores, slopes)
    influence = np.linalg.solve((efficient * slopes) @ x.T, efficient) * scores - weights * shifts
    covariance = sandwich_covariance(influence, leverage)
    return Inference(fit.coefficients - weights @ shifts, covariance, sandwich_df(weights))


def _shifts_of_centre(sam_residuals: Array, residuals: Array, scores: Array, slopes: Array) -> Array:
    """For each row, an estimate of how far its own spread moves ψ's centre from the mean.

    The centre moves by δ = mean(ε ψ') / mean ψ' for each unit of log spread. δ is zero under symmetry, and is
    taken as zero unless ψ's centre differs significantly from the mean.
    """
    n, mean_slope = len(residuals), slopes.mean()
    if math.sqrt(n) * abs(residuals.mean()) <= _SHIFTED * np.std(sam_residuals - scores / mean_slope):
        return np.zeros(n)
    sizes = np.abs(sam_residuals)
    relative_spread = (sizes - np.sign(sam_residuals).mean() * sam_residuals) / sizes.mean() - 1
    return np.mean(sam_residuals * slopes) / mean_slope * relative_spread


def _skewness_statistic(residuals: Array) -> float:
    """Compares a wide and a narrow bounded measure of location. It is N(0, 1) under any symmetric law."""
    centred = residuals - residuals.clip(*np.quantile(residuals, [0.1, 0.9])).mean()
    standardised = centred / (np.median(np.abs(centred)) / 0.6745)
    wide, narrow = np.tanh(standardised / 3), np.tanh(standardised)
    ratio_of_slopes = np.mean(1 - wide**2) / 3 / np.mean(1 - narrow**2)  # cancels the error in the centre
    contrast = wide - ratio_of_slopes * narrow
    return math.sqrt(len(residuals)) * contrast.mean() / contrast.std()


def _has_common_value(ordered: Array) -> bool:
    return len(values_held_by(ordered, max(len(ordered) // 4, 5) + 1)) > 0


def doubt_of_symmetry(y: Array, residuals: Array) -> str | None:
    """Why the paper's step is unsafe for SAM's ``residuals``, if it is."""
    y, residuals = (values[:: math.ceil(len(y) / 20_000)] for values in (y, residuals))
    if _has_common_value(np.sort(y)):
        return "over a quarter of y is one value"
    # A sign test about the mean, whose influence function is sign(e) / 2 − f(0) e. Unlike the statistic
    # above, it needs no robust fit.
    n, signs = len(y), np.sign(residuals) / 2
    excess = signs.mean()
    if abs(excess) < 0.03:
        return None
    window = np.sort(np.abs(residuals))[n // 5]  # f(0) is a tenth over this
    is_skewed = abs(excess) * window * math.sqrt(n) > 4 * (signs * window - 0.1 * residuals).std()
    return f"{0.5 + excess:.0%} of the residuals lie above their mean" if is_skewed else None
