"""The test of a flat link, which allows for the search over directions.

Under a flat link no direction is right, and the fit picks the one that suits the noise best. The curves
g(a'x) of length 1 form a manifold on the unit sphere. The chance that noise has a correlation of R with any
of them is the volume of a tube around it (Hotelling and Weyl's formula). With k coefficients in g and d
columns, the manifold has m = k + d - 2 dimensions, and

    p = (A(k - 1) A(d - 1) / (2 A(m))) roughness^((d - 1) / 2) P(Beta((m + 1) / 2, (n - m - 2) / 2) > R^2),

where A(j) is the area of the j-dimensional unit sphere. The roughness, mean g'^2 / var g, says how fast the
curve changes as a turns. For a straight line this is the F test of a linear regression.
"""

import math
from functools import cache

from scipy.special import betainc

from simstudy.estimators._index_search.descent import sorted_regression
from simstudy.estimators._index_search.products import VECTORISED, dot
from simstudy.estimators._index_search.spline_sums import evaluate
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import clamped_basis, locate

FLAT_LEVEL = 0.05


def flat_link_pvalue(response: Array, index: Array, knots: Array, d: int) -> float:
    """The p-value that a light-tailed, centred response is flat along the fitted, standardised index.

    A line and the fit's own spline share the level by Bonferroni's rule. The splines' half is shared in turn
    among all numbers of knots, since BIC could have chosen any.
    """
    order = index.argsort()
    response, index = response[order], index[order]
    coefficients, size, steepness = sorted_regression(index, knots, response)
    if not size > 0:
        return 1.0
    curve, _ = evaluate(locate(index, knots), clamped_basis(knots, 3), coefficients)
    n_knots = len(knots) - 2
    line = _tube_probability(response, index, roughness=1.0, k=1, d=d)
    spline = _tube_probability(response, curve, roughness=max(steepness / size, 1.0), k=n_knots + 3, d=d)
    return min(2 * line, 2 * (n_knots + 1) * (n_knots + 2) * spline, 1.0)


@kernel(**VECTORISED)
def _unexplained_share(response: Array, curve: Array) -> float:
    """1 - R^2 for the regression of the response on the curve. The rows are in the order of the index."""
    n, size = len(curve), dot(curve, curve)
    explained = dot(curve, response) * dot(curve, response) / size
    # Noise that is larger where the curve is large would pass for a link, so it counts at that size. It is
    # measured between neighbours, because residuals would also hold the curve's misfit.
    weighted = weights = 0.0
    for i in range(1, n):
        weight, change = curve[i - 1] * curve[i - 1] + curve[i] * curve[i], response[i] - response[i - 1]
        weighted += weight * change * change / 2
        weights += weight
    unexplained = max(dot(response, response) - explained, n * weighted / weights)
    return unexplained / (unexplained + explained)


def _tube_probability(response: Array, curve: Array, *, roughness: float, k: int, d: int) -> float:
    n, m = len(response), k + d - 2
    tail = betainc((n - m - 2) / 2, (m + 1) / 2, _unexplained_share(response, curve))
    if not tail:
        return 0.0
    log_volume = _log_area(k - 1) + _log_area(d - 1) - math.log(2) + (d - 1) / 2 * math.log(roughness)
    return math.exp(min(log_volume - _log_area(m) + math.log(tail), 0.0))


@cache
def _log_area(dimension: int) -> float:
    return math.log(2) + (dimension + 1) / 2 * math.log(math.pi) - math.lgamma((dimension + 1) / 2)
