"""Builds a Study from a composed config."""

import functools
from collections.abc import Mapping
from typing import Any

from simstudy.config.objects import instantiate, locate
from simstudy.study.claims import Theory
from simstudy.study.errors import StudyError, require_known
from simstudy.study.estimate import Curve
from simstudy.study.functions.binding import arguments_of
from simstudy.study.functions.marks import batched, marks_of, vectorized
from simstudy.study.functions.sweep import by, sweep
from simstudy.study.levels import refuse_number_as_text
from simstudy.study.r.function import r
from simstudy.study.study import Study


def build_study(config: Mapping[str, Any]) -> Study:
    for key in ("dgp", "estimators"):
        if not config.get(key):
            raise StudyError(f"the config has no {key}")
    plain = {
        key: config[key]
        for key in (
            "reference",
            "null_scenario",
            "best_by",
            "common_random_numbers",
            "depends_on",
            "published",
            "version",
            "title",
            "about",
            "figures",
            "tables",
        )
        if config.get(key) is not None
    }
    return Study(
        _of_data("dgp", config["dgp"], "draw"),
        factors=instantiate("factors", config.get("factors")),
        truth=_truth(config.get("truth")),
        estimators={
            name: _estimator(f"estimators.{name}", node) for name, node in _entries(config, "estimators")
        },
        steps={name: _step(f"steps.{name}", node) for name, node in _entries(config, "steps")},
        setup=None if config.get("setup") is None else _function("setup", config["setup"], "function"),
        losses={
            name: _of_data(f"losses.{name}", node, "function") for name, node in _entries(config, "losses")
        },
        measures={
            name: _function(f"measures.{name}", node, "function")
            for name, node in _entries(config, "measures")
        },
        null=_truth(config.get("null"), "null"),
        theory={name: _theory(f"theory.{name}", node) for name, node in _entries(config, "theory")},
        **plain,
    )


def _entries(config: Mapping[str, Any], key: str) -> list[tuple[str, Any]]:
    entries = config.get(key) or {}
    if not isinstance(entries, dict):
        raise StudyError(f"{key} must map names to entries, not be {entries!r:.80}")
    return list(entries.items())


def _function(where: str, node: Any, key: str, *other_keys: str) -> Any:
    """From a dotted name, a ``_target_`` node, ``{key: name, args: {...}}`` or ``{r: file,
    function: name}``."""
    if not isinstance(node, dict):
        return locate(where, node)
    if "_target_" in node:
        return instantiate(where, node)
    key = "function" if "r" in node else key
    require_known(f"key in {where}:", node, [key, "r", "args", *other_keys])
    if key not in node:
        raise StudyError(f"{where} has no {key}")
    function = r(node["r"], node[key]) if "r" in node else _function(f"{where}.{key}", node[key], key)
    arguments = dict(_entries(node, "args"))
    for name, value in arguments.items():
        for entry in value if isinstance(value, list) else [value]:
            refuse_number_as_text(f"{where}.args.{name}", entry)
    arguments_of(where, function, first=None).require_accepted(f"argument in {where}.args:", arguments)
    return functools.partial(function, **instantiate(f"{where}.args", arguments)) if arguments else function


def _of_data(where: str, node: Any, key: str, *other_keys: str) -> Any:
    """A function that may also have the keys ``vectorized`` and ``block``."""
    function = _function(where, node, key, "vectorized", "block", *other_keys)
    if not isinstance(node, dict) or "_target_" in node:
        return function
    is_vectorized = node.get("vectorized", marks_of(function).block is not None)
    if not isinstance(is_vectorized, bool):
        raise StudyError(f"{where}.vectorized must be true or false, not {is_vectorized!r}")
    if not is_vectorized and (node.get("block") is not None or marks_of(function).block is not None):
        raise StudyError(f"{where} needs vectorized: true, as it has a block or is marked ss.vectorized")
    return (
        vectorized(function, block=node.get("block") or marks_of(function).block)
        if is_vectorized
        else function
    )


def _step(where: str, node: Any) -> Any:
    """Written like an estimator, with ``function`` or ``fit``; any other mapping names alternatives."""
    if isinstance(node, dict) and node.keys().isdisjoint(["function", "fit", "_target_"]):
        return {str(name): _step(f"{where}.{name}", entry) for name, entry in node.items()}
    return _estimator(where, node, "function" if isinstance(node, dict) and "function" in node else "fit")


def _estimator(where: str, node: Any, key: str = "fit") -> Any:
    fit = _of_data(where, node, key, "sweep", "batched")
    if not isinstance(node, dict) or "_target_" in node:
        return fit
    if node.get("batched"):
        fit = batched(fit)
    if "sweep" not in node:
        return fit
    return sweep(
        fit,
        **{str(name): _tuning(f"{where}.sweep.{name}", values) for name, values in _entries(node, "sweep")},
    )


def _tuning(where: str, node: Any) -> Any:
    if isinstance(node, dict) and "by" in node:
        require_known(f"key in {where}:", node, ["by", "values", "default"])
        return by(
            node["by"],
            instantiate(where, dict(_entries(node, "values"))),
            instantiate(where, node.get("default")),
        )
    if isinstance(node, dict) and "function" in node:
        return _function(where, node, "function")
    return instantiate(where, node)


def _truth(node: Any, key: str = "truth") -> Any:
    refuse_number_as_text(key, node)
    if isinstance(node, str) or (isinstance(node, dict) and "function" in node):
        return _of_data(key, node, "function")
    if isinstance(node, dict) and "_target_" not in node and "curve" not in node:
        return {name: _true_value(f"{key}.{name}", value) for name, value in node.items()}
    return _true_value(key, node)


def _true_value(where: str, node: Any) -> Any:
    if isinstance(node, dict) and "curve" in node:
        return Curve(_function(where, node, "curve", "at"), instantiate(where, node.get("at")))
    return instantiate(where, node)


def _theory(where: str, node: Any) -> Theory:
    options = {key: node[key] for key in ("measure", "variant") if isinstance(node, dict) and key in node}
    return Theory(_function(where, node, "function", "measure", "variant"), **options)
