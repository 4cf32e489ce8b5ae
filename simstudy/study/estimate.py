"""What an estimator returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, eq=False)
class Estimate:
    """An estimate with whatever inference goes with it.

    Each part is a number, or an array of the estimand's shape. A batched or vectorised fit puts its tuning
    points or its replications on the first axis.

    Parameters
    ----------
    value : float or array, optional
        The estimate. A pure test has none.
    se : float or array, optional
        Its standard error, from which an interval is built unless ``ci`` is given.
    ci : tuple or array, optional
        The limits ``(lower, upper)``, or statsmodels' ``conf_int()``. ``()`` is an empty confidence set.
    p : float or array, optional
        A p-value.
    df : float or array, optional
        Degrees of freedom, which make the interval from ``se`` Student's rather than the normal one.
    level : float, default 0.95
        The level of ``ci``. Coverage uses ``ci`` when the summary's level equals this.
    info : mapping, optional
        Flags and numbers about the fit, by name. The summary has the mean of each as ``info_NAME``.
    model : object, optional
        Anything that a loss needs, such as a fitted model to predict with. It is not stored.

    Examples
    --------
    >>> import simstudy as ss
    >>> def mean(data):
    ...     return ss.Estimate(data.mean(), se=data.std(ddof=1) / len(data) ** 0.5, df=len(data) - 1)
    """

    value: Any = None
    se: Any = None
    ci: Any = None
    p: Any = None
    df: Any = None
    level: float = 0.95
    info: Mapping[str, Any] | None = None
    model: Any = None


@dataclass(frozen=True, eq=False)
class Curve:
    """A curve-valued estimand, such as a regression function or a density.

    Parameters
    ----------
    function : callable or array
        A function that is called once with the array ``at``, or else the values at those points.
    at : array, optional
        Two or more increasing points. The truth fixes them. An estimator may leave them out, or simply return
        a function or its values there.

    Examples
    --------
    >>> import numpy as np, simstudy as ss
    >>> truth = {"g": ss.Curve(np.sin, at=np.linspace(0, 1, 21))}
    """

    function: Any
    at: Any = None


def impossible_value(arrays: Mapping[str, Any]) -> str | None:
    """What is wrong with standard errors, limits, p-values or degrees of freedom that no method gives."""
    rules = {
        "se": ("a standard error is negative", lambda se: se < 0),
        "level": ("an interval's level is not between 0 and 1", lambda level: (level <= 0) | (level >= 1)),
        "p": ("a p-value is not between 0 and 1", lambda p: (p < -1e-9) | (p > 1 + 1e-9)),
        "df": ("degrees of freedom are not positive", lambda df: df <= 0),
    }
    for name, (problem, is_impossible) in rules.items():
        if name in arrays and (found := is_impossible(arrays[name])).any():
            return f"{problem} ({arrays[name][found][0]:g})"
    return None
