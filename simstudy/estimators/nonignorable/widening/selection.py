"""Tests each assumed form against a wider one, and widens those that are rejected.

The law of y comes first, since skewed errors also look like a bend in responding. One evaluation of the
widest likelihood gives every score test. A law that its score test puts in doubt is refitted, and the
likelihood ratio decides. The most significant is widened, and the rest are tested again.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from simstudy.estimators.nonignorable.search.knots import Solved
from simstudy.estimators.nonignorable.search.newton import Point, maximise, newton_step
from simstudy.estimators.nonignorable.search.scan import Maximum, Model
from simstudy.estimators.nonignorable.widening.extensions import (
    CUBICS,
    DISPERSION,
    SHAPE,
    SPLINES,
    SPREAD,
    Extensions,
)
from simstudy.estimators.nonignorable.widening.laws import error_shape, has_least_variance

FORM_OF_BLOCK = {SHAPE: "error_shape", SPREAD: "error_spread", DISPERSION: "dispersion", CUBICS: "responding"}

# The level of each form's test. A bend or an excess variance that biases E(Y) by two standard errors is still
# hard to see, so those tests are the more lenient.
LEVELS = {"error_shape": 0.01, "error_spread": 0.01, "dispersion": 0.2, "responding": 0.1}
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


def choose_forms(solved: Solved, mechanism: str, solve: Callable[[Model], Solved]) -> tuple[Widening, Solved]:
    """From the paper's model with its maxima. Also returns the model with the chosen law, but no bends."""
    best = solved[1][0]
    extensions = Extensions.of(solved[0], mechanism, best.point.parameters)
    blocks = set(extensions.blocks.tolist())
    widest, added, pvalues = extensions.likelihood(blocks), frozenset[int](), {}
    while best.status != "failed":
        point = widest.evaluate(extensions.embed(best.point.parameters, added))
        rejected = []
        for block in (SHAPE, SPREAD, DISPERSION):
            if block in blocks - added and _has_room(extensions, added | {block}):
                pvalue, is_usable = _test_law(extensions, added, block, best, point, solve)
                pvalues[FORM_OF_BLOCK[block]] = pvalue
                if pvalue < LEVELS[FORM_OF_BLOCK[block]] and is_usable:
                    rejected.append((pvalue, block))
        if rejected:
            added |= {min(rejected)[1]}
            solved = solve(extensions.model(added))
            best = solved[1][0]
            # The other p-values were under a law that is now rejected.
            pvalues = {FORM_OF_BLOCK[block]: pvalues[FORM_OF_BLOCK[block]] for block in sorted(added)}
            continue
        if CUBICS in blocks and math.isfinite(point.llf):
            pvalues["responding"] = _test_bends(extensions, added, point)
            if pvalues["responding"] < LEVELS["responding"]:
                added |= {CUBICS, SPLINES}  # once responding bends, no part of the curves can be trusted
                if pvalues.get("error_shape", 1.0) < LEVELS["error_shape"]:
                    added |= {SHAPE}  # alpha now rests on the law of y, so even light tails matter
        break
    return Widening(extensions, added, pvalues), solved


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
) -> tuple[float, bool]:
    """The p-value, and whether the wider law could describe the data.

    ``point`` is ``best`` in the widest model.
    """
    wider, is_new = added | {block}, extensions.blocks == block
    free, df = extensions.uses(wider), np.count_nonzero(is_new)
    # The Poisson or binomial law is an end of its wider family, so only a greater variance counts against it.
    is_one_sided = has_least_variance(extensions.design.sample)
    if best.status == "ok":
        statistic, is_definite = _decrement(point, free)
        pvalue = float(chdtrc(df, statistic))
        if is_one_sided and point.gradient[is_new] <= 0:
            return 1 - pvalue / 2, True
        pvalue = pvalue / 2 if is_one_sided else pvalue
        if is_definite and math.isfinite(point.llf) and pvalue > max(_DOUBT, LEVELS[FORM_OF_BLOCK[block]]):
            return pvalue, True
        start = point.parameters.copy()
        if is_one_sided:
            start[is_new] = 0.5  # at 0 the likelihood is flat in it
        evaluate = extensions.likelihood(wider).evaluate
        ascent = maximise(evaluate, evaluate(start[free]), last_limit=30, tolerance=0.03, max_steps=30)
        height, parameters = ascent.height, ascent.point.parameters
    else:  # Newton's method could not leave a boundary, to which a wrong law may well have led.
        refitted = solve(extensions.model(wider))[1][0].point
        height, parameters = refitted.llf, refitted.parameters
    pvalue = float(chdtrc(df, max(2 * (height - best.point.llf), 0.0)))
    is_too_light = block == SHAPE and error_shape(parameters[is_new[free]])[1] < _LIGHTEST_TAIL
    return pvalue / 2 if is_one_sided else pvalue, not is_too_light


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
