"""Tests each assumed form against a wider one, and widens those that are rejected.

The law of y comes first, since skewed errors also look like a bend in responding. One evaluation of the
widest likelihood gives every score test. A law that its score test puts in doubt is refitted, and the
likelihood ratio decides. The most significant is widened, and the rest are tested again.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search.knots import Solved
from simstudy.estimators.nonignorable.search.newton import Point, maximise, newton_step
from simstudy.estimators.nonignorable.search.scan import Maximum, Model
from simstudy.estimators.nonignorable.widening.continuous_laws import error_shape
from simstudy.estimators.nonignorable.widening.extensions import (
    CUBICS,
    DISPERSION,
    EXTRA_ZEROS,
    POWER,
    SHAPE,
    SPLINES,
    SPREAD,
    Extensions,
)

FORM_OF_BLOCK = {
    SHAPE: "error_shape",
    SPREAD: "error_spread",
    POWER: "gamma_law",
    DISPERSION: "dispersion",
    EXTRA_ZEROS: "zeros",
    CUBICS: "responding",
}

# The level of each form's test. A bend, a tail or a variance that biases E(Y) by two standard errors is still
# hard to see, so those tests are the more lenient.
_LEVELS = {
    "error_shape": 0.01,
    "error_spread": 0.01,
    "gamma_law": 0.05,
    "dispersion": 0.25,
    "zeros": 0.05,
    "responding": 0.1,
}
# Too little variance is rarer than too much, so it has only this share of the level.
_SHARE_BELOW = 0.2
# A law is refitted if its score test has a p-value below this, or below its level.
_DOUBT = 0.03
_ROWS_PER_PARAMETER = 4

# Lighter tails, such as the uniform's, are beyond the wider law. It would then invent a skew, and be biased
# where the Gaussian is not.
_LIGHTEST_TAIL = math.log(0.3)


@dataclass(frozen=True, eq=False)
class Widening:
    """The blocks that were added to the paper's model, and the p-value of each form that was tested."""

    extensions: Extensions
    added: frozenset[int]
    pvalues: dict[str, float]

    @property
    def forms(self) -> tuple[str, ...]:
        """The names of the forms that were widened."""
        return tuple(form for block, form in FORM_OF_BLOCK.items() if block in self.added)

    @property
    def n_bends(self) -> int:
        """The number of parameters that were added to responding."""
        return len(self.extensions.bends) if CUBICS in self.added else 0


def level(form: str, sample: Sample) -> float:
    """The p-value below which a form is widened."""
    # A gamma y is skewed, so there an unequal spread biases E(Y) more, and is harder to see.
    return _LEVELS["gamma_law" if form == "error_spread" and sample.family_name == "gamma" else form]


def choose_forms(solved: Solved, mechanism: str, solve: Callable[[Model], Solved]) -> tuple[Widening, Solved]:
    """From the paper's model with its maxima. Also returns the model with the chosen law, but no bends."""
    best = solved[1][0]
    extensions = Extensions.of(solved[0], mechanism, best.point.parameters)
    blocks = set(extensions.blocks.tolist())
    widest, added, pvalues = extensions.likelihood(blocks), frozenset[int](), dict[str, float]()
    while best.status != "failed":
        point = widest.evaluate(extensions.embed(best.point.parameters, added))
        rejected = []
        if DISPERSION in blocks - added and extensions.is_one_sided(DISPERSION):
            slope = point.gradient[extensions.blocks == DISPERSION].item()
            extensions = replace(extensions, is_underdispersed=slope < 0)
        for block in (SHAPE, SPREAD, POWER, DISPERSION, EXTRA_ZEROS):
            if block in blocks - added and _has_room(extensions, added | {block}):
                # The score test misses zeros that are all but impossible. The dispersion's test sees them.
                in_doubt = block == EXTRA_ZEROS and pvalues.get("dispersion", 1.0) < _DOUBT and not added
                pvalue, is_usable = _test_law(extensions, added, block, best, point, solve, in_doubt)
                pvalues[FORM_OF_BLOCK[block]] = pvalue
                if pvalue < level(FORM_OF_BLOCK[block], extensions.design.sample) and is_usable:
                    rejected.append((pvalue, block))
        if rejected:
            # Extra zeros also look like extra variance, so they come first if both p-values round to 0.
            added |= {EXTRA_ZEROS if (0.0, EXTRA_ZEROS) in rejected else min(rejected)[1]}
            solved = solve(extensions.model(added))
            if _ends_at_poisson(extensions, added, solved):
                extensions = replace(extensions, is_underdispersed=True)
                solved = solve(extensions.model(added))
            best = solved[1][0]
            if DISPERSION in added and extensions.is_underdispersed:
                widest = extensions.likelihood(blocks)
            # The other p-values were under a law that is now rejected.
            pvalues = {FORM_OF_BLOCK[block]: pvalues[FORM_OF_BLOCK[block]] for block in sorted(added)}
            continue
        if CUBICS in blocks and math.isfinite(point.llf):
            pvalues["responding"] = _test_bends(extensions, added, point)
            if pvalues["responding"] < _LEVELS["responding"]:
                added |= {CUBICS, SPLINES}  # once responding bends, no part of the curves can be trusted
                if pvalues.get("error_shape", 1.0) < _LEVELS["error_shape"]:
                    added |= {SHAPE}  # alpha now rests on the law of y, so even light tails matter
        break
    return Widening(extensions, added, pvalues), solved


def _ends_at_poisson(extensions: Extensions, added: frozenset[int], solved: Solved) -> bool:
    """Whether a negative binomial law, with its size set free, has found no excess variance at all."""
    sample = extensions.design.sample
    if sample.family_name != "negative_binomial" or DISPERSION not in added or extensions.is_underdispersed:
        return False
    size = extensions.describe_law(solved[1][0].point.parameters, added)["size"]
    return sample.centre / size < 1e-4


def _has_room(extensions: Extensions, added: frozenset[int]) -> bool:
    """Whether enough y are observed. With few for each parameter, a flexible law would fit their noise."""
    n_outcome = int(extensions.uses(added).sum()) - 1 - len(extensions.linear_response.columns)
    return _ROWS_PER_PARAMETER * n_outcome <= len(extensions.design.sample.y)


def _test_law(
    extensions: Extensions,
    added: frozenset[int],
    block: int,
    best: Maximum,
    point: Point,
    solve: Callable[[Model], Solved],
    in_doubt: bool,
) -> tuple[float, bool]:
    """The p-value, and whether the wider law could describe the data.

    ``point`` is ``best`` in the widest model. A law that is ``in_doubt`` is refitted in any case.
    """
    wider, is_new = added | {block}, extensions.blocks == block
    free = extensions.uses(wider)
    if best.status == "ok":
        statistic, is_definite = _decrement(point, free)
        pvalue = _pvalue(extensions, block, statistic)
        if block == EXTRA_ZEROS and point.gradient[is_new] <= 0:
            return 1 - pvalue, True
        is_reliable = is_definite and math.isfinite(point.llf) and not in_doubt
        if is_reliable and pvalue > max(_DOUBT, level(FORM_OF_BLOCK[block], extensions.design.sample)):
            return pvalue, True
        start = point.parameters.copy()
        if extensions.is_one_sided(block):
            start[is_new] = 0.5
        evaluate = extensions.likelihood(wider).evaluate
        ascent = maximise(evaluate, evaluate(start[free]), last_limit=30, tolerance=0.03, max_steps=30)
        height, parameters = ascent.height, ascent.point.parameters
    else:  # Newton's method could not leave a boundary, to which a wrong law may well have led.
        refitted = solve(extensions.model(wider))[1][0].point
        height, parameters = refitted.llf, refitted.parameters
    is_too_light = block == SHAPE and error_shape(parameters[is_new[free]])[1] < _LIGHTEST_TAIL
    return _pvalue(extensions, block, max(2 * (height - best.point.llf), 0.0)), not is_too_light


def _pvalue(extensions: Extensions, block: int, statistic: float) -> float:
    """Of a chi-squared statistic. The two sides of the Poisson or binomial variance count unequally."""
    pvalue = float(chdtrc(np.count_nonzero(extensions.blocks == block), statistic))
    if not extensions.is_one_sided(block):
        return pvalue
    if block == EXTRA_ZEROS:
        return pvalue / 2
    share = _SHARE_BELOW if extensions.is_underdispersed else 1 - _SHARE_BELOW
    return min(pvalue / 2 / share, (1 - pvalue / 2) / (1 - share))


def _test_bends(extensions: Extensions, added: frozenset[int], point: Point) -> float:
    """The score tests of the cubics and of all the splines, joined by Bonferroni's rule.

    alpha is held. A bend that copies the outcome's curves does nearly what alpha does, so with alpha free
    that direction would add only noise. It counts as a part of a degree of freedom: the share of the
    information on alpha that the bends leave.
    """
    straight = extensions.uses(added)
    held_straight = np.append(straight[:-1], False)
    slack, before = _decrement(point, held_straight)[0], _information_on_alpha(point, held_straight)
    pvalues = []
    for bends in [{CUBICS}, {CUBICS, SPLINES}] if SPLINES in extensions.blocks else [{CUBICS}]:
        held = np.append(extensions.uses(added | bends)[:-1], False)
        left = _information_on_alpha(point, held) / before if before > 0 else 1.0
        df = np.count_nonzero(held & ~straight) - 1 + min(max(left, 0.1), 1.0)
        pvalues.append(float(chdtrc(df, max(_decrement(point, held)[0] - slack, 0.0))))
    return min(len(pvalues) * min(pvalues), 1.0)


def _decrement(point: Point, free: NDArray[np.bool_]) -> tuple[float, bool]:
    """Twice the gain that a Newton step in these parameters promises, and whether the step is a true one."""
    step, is_definite = newton_step(point.information[free][:, free], point.gradient[free])
    return float(step.dot(point.gradient[free])), is_definite


def _information_on_alpha(point: Point, free: NDArray[np.bool_]) -> float:
    """What is left of it when these other parameters are estimated."""
    cross = point.information[-1, free]
    explained = cross.dot(newton_step(point.information[free][:, free], cross)[0])
    return float(point.information[-1, -1] - explained)
