"""The reasons to doubt a fit, and the warnings that report them."""

import math
import warnings

from scipy import special

from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism
from simstudy.estimators.nonignorable.search.knots import Solved, has_rival, is_weak
from simstudy.estimators.nonignorable.search.likelihood import regress_outcome
from simstudy.estimators.nonignorable.search.scan import CLOSE, Maximum, Model, separates_response
from simstudy.estimators.nonignorable.widening.continuous_laws import POWER_LIMIT
from simstudy.estimators.nonignorable.widening.profile import Averaged

_ADVICE = "Report .sensitivity(), not one estimate"
FLAGS = {
    "no_curvature": f"the curves, which identify alpha, are not clearly curved. {_ADVICE}",
    "weak": f"the data say little about alpha. {_ADVICE}",
    "multimodal": f"another maximum is within 5 of the best log-likelihood; see .maxima. {_ADVICE}",
    "misfit": "even the widened law cannot describe y, which may have a sharp bound, so E(Y) may be biased",
    "outlier": "a row lacks y, though the model gives that a chance below 1e-9. Check the data and F",
    "separation": "the covariates predict some rows' responding perfectly, so theta has no standard errors",
}


class IdentificationWarning(UserWarning):
    """The fit was returned, but it carries a flag or its status is not "ok".

    Examples
    --------
    A loop that records ``fit.flags`` and ``fit.status`` itself can silence it:

    >>> with warnings.catch_warnings(action="ignore", category=IdentificationWarning):
    ...     pass
    """


def curvature_pvalue(model: Model) -> float:
    """The likelihood-ratio test, on the complete cases, of the splines against linear terms in z."""
    degrees_of_freedom = len(model.design.outcome.columns) - len(model.response.columns)
    if not degrees_of_freedom:
        return 1.0
    linear = regress_outcome(model.design.sample, model.response.columns, CLOSE)[1]
    return float(special.chdtrc(degrees_of_freedom, max(2 * (model.complete_case_llf - linear.height), 0.0)))


def raised_flags(
    solved: Solved,
    averaged: Averaged | None,
    mechanism: Mechanism,
    law: dict[str, float],
    lacks_curvature: bool,
    is_held: bool,
) -> tuple[str, ...]:
    """The flags of a model and its maxima. ``averaged`` is its inference, if that is over alpha."""
    model, found = solved
    best = averaged.best if averaged else found[0]
    straight = averaged.straight if averaged else best
    weak = is_weak(straight, mechanism)
    if averaged:
        is_unbounded = any(math.isinf(limit) for limit in averaged.profile.intervals(0.05)[-1])
        weak = weak or is_unbounded or straight.status != "ok"
    raised = {
        "no_curvature": lacks_curvature and not is_held,
        "weak": weak and not is_held,
        "multimodal": straight is found[0] and has_rival(found),  # with bends, rivals are to be expected
        "misfit": abs(law.get("power", 1.0) - 1) > 0.99 * POWER_LIMIT,
        "outlier": best.status != "failed" and model.likelihood.least(best.point) < math.log(1e-9),
        "separation": averaged.is_separated if averaged else separates_response(model, best),
    }
    return tuple(flag for flag in FLAGS if raised[flag])


def warn_about(maximum: Maximum, flags: tuple[str, ...], widened: tuple[str, ...], stacklevel: int) -> None:
    messages = []
    if maximum.status != "ok":
        where = f" once the model was widened in {' and '.join(widened)}" if widened else ""
        messages.append(
            f"{maximum.status}: {maximum.problem}{where}. The fit has no standard errors or intervals"
        )
    for message in [*messages, *(f"{flag}: {FLAGS[flag]}" for flag in flags)]:
        warnings.warn(message, IdentificationWarning, stacklevel=stacklevel)
