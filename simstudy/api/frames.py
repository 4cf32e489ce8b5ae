"""Results from a table of estimates that were made elsewhere."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstudy.api.results import Results
from simstudy.results.external import Fits, as_replications
from simstudy.study.errors import StudyError, confidence_level, require_known, unknown
from simstudy.study.levels import identity, snap
from simstudy.study.names import LONE_ESTIMAND, require_usable_name

# One column for all rows, or one for each method.
Columns = str | Sequence[str | None] | Mapping[str, str | None] | None


def from_frame(
    frame: pd.DataFrame,
    *,
    estimate: Columns = "estimate",
    se: Columns = None,
    variant: str | Sequence[str] | None = None,
    rep: str | None = "rep",
    factors: str | Sequence[str] = (),
    truth: Any = None,
    reference: str | None = None,
    estimand: str | None = None,
    ci: tuple[Columns, Columns] | None = None,
    level: float = 0.95,
    p: Columns = None,
    df: Columns = None,
) -> Results:
    """Make results from a table of estimates that another program wrote. Only the named columns are read.

    Parameters
    ----------
    frame : pandas.DataFrame
        It has a row for each fit. If each method has its own column, it has a row for each data set.
    estimate : str, list, dict or None, default "estimate"
        The column of estimates. An empty estimate is a failed fit. If each method has its own column, give
        a list of the columns, or a dict from each method's name to its column. For tests alone, give None.
    se, p, df : str, list or dict, optional
        The columns of standard errors, p-values and degrees of freedom, in the same form as ``estimate``.
        In a list, None stands for a method that has none.
    variant : str or list of str, optional
        The column that names the method, or several columns that name it together.
    rep : str or None, default "rep"
        The column that names the data set, by which the methods are paired within a scenario. With None,
        each method's rows are numbered from 0 in the frame's order.
    factors : str or list of str, optional
        The columns that tell scenarios apart. Where a factor is empty, its level is "None".
    truth : float, str, dict or callable, optional
        A number, a column's name, a dict by estimand, or a function of factors.
    reference : str, optional
        The method that efficiencies compare with.
    estimand : str, optional
        The column that says what is estimated, if there are several estimands.
    ci : tuple, optional
        The columns of the lower and of the upper limits, each in the same form as ``estimate``. A
        one-sided interval has None for its open end.
    level : float, default 0.95
        The level of the limits in ``ci``.

    Returns
    -------
    Results
        They have the same summaries, tables and figures as the results of a run.

    Examples
    --------
    >>> import pandas as pd, simstudy as ss
    >>> frame = pd.DataFrame({"b_1": [0.1, 0.2, 0.6], "b_2": [0.3, 0.1, 0.2]})
    >>> results = ss.from_frame(frame, estimate={"ols": "b_1", "lad": "b_2"}, rep=None, truth=0)
    >>> results.summary().bias.sel(variant="ols").round(2).item()
    0.3
    """
    if not isinstance(frame, pd.DataFrame):
        raise StudyError(f"from_frame takes a pandas DataFrame, as pd.read_csv gives, not {frame!r:.80}")
    if frame.empty:
        raise StudyError("the frame has no rows")
    if ci is not None and (not isinstance(ci, list | tuple) or len(ci) != 2):
        raise StudyError(f"ci must name two columns, the lower and the upper limit, not {ci!r}")
    lower, upper = ci or (None, None)
    given = {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "p": p, "df": df}
    if isinstance(truth, str):
        given["truth"], truth = truth, None
    methods = _columns_by_method({name: columns for name, columns in given.items() if columns is not None})
    keys = _keys(frame, _as_list(factors), _as_list(variant), estimand, rep)
    parts = [_fits_of(frame, keys, method, columns) for method, columns in methods.items()]
    fits = _joined(parts)
    _require_distinct_rows(fits, variant is not None or len(methods) > 1, estimand is not None)
    results = Results(as_replications(fits, truth, reference, confidence_level(level)))
    if ci is not None:
        results.require_ordered_limits()
    return results


def _as_list(names: Any) -> list[Any]:
    if names is None:
        return []
    return [names] if isinstance(names, str | int) else list(names)


def _columns_by_method(given: dict[str, Any]) -> dict[str, dict[str, Hashable]]:
    """For each method with columns of its own, its column of each kind. Without such, the one name is ''."""
    if not given.keys() & {"estimate", "p", "lower", "upper"}:
        raise StudyError("from_frame needs a column of estimates, or for a pure test one for p or two for ci")
    several = {kind: columns for kind, columns in given.items() if not isinstance(columns, str | int)}
    if not several:
        return {"": given}
    leading_kind, leading = next(iter(several.items()))
    methods = list(leading)
    if not methods or None in methods or len(set(methods)) < len(methods):
        raise StudyError(f"{leading_kind} must name a different column for each method, not {leading!r:.80}")
    found = {method: {kind: given[kind] for kind in given.keys() - several.keys()} for method in methods}
    for kind, columns in several.items():
        if isinstance(columns, Mapping):
            require_known(f"method in {kind}:", columns, methods)
        elif len(columns := list(columns)) != len(methods):
            raise StudyError(
                f"{kind} names {len(columns)} columns, and {leading_kind} {len(methods)}. "
                "Give None for a method that has none"
            )
        else:
            columns = dict(zip(methods, columns, strict=True))
        for method, column in columns.items():
            if column is not None:
                found[method][kind] = column
    return {str(method): columns for method, columns in found.items()}


def _column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    count = list(frame.columns).count(name)
    if count == 0:
        raise unknown("column", name, frame.columns)
    if count > 1:
        raise StudyError(f"the frame has {count} columns named {name!r}")
    return frame[name]


def _keys(
    frame: pd.DataFrame, factors: list[str], variants: list[str], estimand: str | None, rep: str | None
) -> pd.DataFrame:
    """The factors, then ``variant``, ``estimand`` and ``rep``, with the frame's rows numbered from 0."""
    keys = {}
    for name in factors:
        column = _column(frame, name)
        require_usable_name("factor", name)
        keys[name] = _factor_levels(column)
    zeros = np.zeros(len(frame), int)
    keys["variant"] = pd.Categorical.from_codes(zeros, [""])
    if variants:
        keys["variant"] = _names([_column(frame, name) for name in variants])
    keys["estimand"] = pd.Categorical.from_codes(zeros, [LONE_ESTIMAND])
    if estimand is not None:
        keys["estimand"] = _names([_column(frame, estimand)])
    table = pd.DataFrame(keys)
    if rep is None:
        return table.assign(rep=table.groupby(list(keys), sort=False, dropna=False, observed=True).cumcount())
    if rep not in frame.columns:
        raise StudyError(
            f"{unknown('column', rep, frame.columns)}. To number the rows instead, give rep=None"
        )
    return table.assign(rep=_filled(_column(frame, rep)))


def _is_blank(column: pd.Series) -> np.ndarray:
    """Stata and SAS write a missing text as an empty one."""
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    blanks = [text for text in column.unique() if isinstance(text, str) and not text.strip()]
    return (column.isna() | column.isin(blanks)).to_numpy()


def _filled(column: pd.Series) -> np.ndarray:
    if (is_blank := _is_blank(column)).any():
        raise StudyError(f"column {column.name!r} is empty in row {column.index[is_blank].tolist()[0]!r}")
    return column.to_numpy()


def _factor_levels(column: pd.Series) -> pd.Categorical:
    """In sorted order, so that the order of the rows changes nothing. An empty cell stays missing."""
    is_blank = _is_blank(column)
    if is_blank.sum() > (~is_blank).sum() > 0 and not is_blank[0] and column[~is_blank].is_unique:
        raise StudyError(
            f"column {column.name!r} has each level once, with empty cells below. If those repeat the level, "
            "fill them with frame.ffill()"
        )
    codes, found = pd.factorize(column.mask(is_blank), sort=True)
    # By way of the text, which drops the noise of the single precision in which Stata stores 0.1.
    keys = [snap(float(str(key))) for key in np.asarray(found)] if found.dtype.kind == "f" else found.tolist()
    if is_blank.any() and all(isinstance(key, float) and key.is_integer() for key in keys):
        keys = [int(key) for key in keys]  # pandas turns whole numbers into floats to hold a NaN
    keys = [key if isinstance(key, bool | int | float) else str(key) for key in keys]
    merged, levels = pd.factorize(np.array(keys, object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(levels, object))


def _names(columns: list[pd.Series]) -> pd.Categorical:
    """The levels of several columns are joined, as in 'MI, logT'. One that does not apply is left out."""
    if len(columns) == 1:
        _filled(columns[0])
        codes, levels = pd.factorize(columns[0], sort=True)
        return pd.Categorical.from_codes(codes, [str(level) for level in levels.tolist()])
    parts = [np.where(_is_blank(column), "", column.astype(object).map(identity)) for column in columns]
    codes, combinations = pd.MultiIndex.from_arrays(parts).factorize(sort=True)
    labels = [", ".join(filter(None, texts)) for texts in combinations]
    if "" in labels or len(set(labels)) < len(labels):
        names = ", ".join(repr(column.name) for column in columns)
        raise StudyError(f"the columns {names} do not give each method a name of its own; fill their gaps")
    return pd.Categorical.from_codes(codes, labels)


def _fits_of(frame: pd.DataFrame, keys: pd.DataFrame, method: str, columns: dict[str, Hashable]) -> Fits:
    numbers = {kind: _numbers(_column(frame, name)) for kind, name in columns.items()}
    for limit, other, open_end in (("lower", "upper", np.inf), ("upper", "lower", -np.inf)):
        if limit in numbers and other not in numbers:
            numbers[other] = np.where(np.isnan(numbers[limit]), np.nan, open_end)
    if "truth" in numbers and not np.isfinite(numbers["truth"]).all():
        raise StudyError(f"the truth in column {columns['truth']!r} is not finite in every row")
    variants = keys["variant"]
    labels = [", ".join(filter(None, [method, label])) or "estimate" for label in variants.cat.categories]
    is_test = np.full(len(frame), "estimate" not in numbers)
    return Fits(keys.assign(variant=variants.cat.rename_categories(labels)), numbers, is_test)


def _numbers(column: pd.Series) -> np.ndarray:
    try:
        return pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise StudyError(f"column {column.name!r} must hold numbers: {error}") from None


def _joined(parts: list[Fits]) -> Fits:
    """One below the other. A method that lacks a kind of column has NaN there."""
    keys = pd.concat([part.keys for part in parts], ignore_index=True)
    keys["variant"] = pd.api.types.union_categoricals([part.keys["variant"] for part in parts])
    absent = np.full(len(parts[0].keys), np.nan)
    kinds = dict.fromkeys(["estimate", *(kind for part in parts for kind in part.numbers)])
    numbers = {kind: np.concatenate([part.numbers.get(kind, absent) for part in parts]) for kind in kinds}
    return Fits(keys, numbers, np.concatenate([part.is_test for part in parts]))


def _require_distinct_rows(fits: Fits, has_variants: bool, has_estimands: bool) -> None:
    repeated = fits.keys[fits.keys.duplicated()].head(1).astype(object)
    if repeated.empty:
        return
    if not has_variants:
        del repeated["variant"]
    if not has_estimands:
        del repeated["estimand"]
    row = ", ".join(f"{name}={value}" for name, value in repeated.iloc[0].items())
    raise StudyError(
        f"more than one row has {row}. Drop the duplicate, or name the column that tells them apart"
    )
