"""Carries a study's code to another process, which may be on a machine without the user's files.

Users' functions travel by value, so a worker runs what the driver has loaded and fingerprinted, even if
the file has since been edited. Their modules' sources travel too, for imports made inside functions.
"""

import ast
import contextlib
import ctypes
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import io
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from simstudy.engine.ambient import GLOBAL_GENERATORS
from simstudy.engine.libraries import PYTHON, installed_version, is_users_module, own_source_digest
from simstudy.engine.plan import Plan, Survey
from simstudy.engine.work import Workload
from simstudy.store.manifest import Manifest
from simstudy.study.errors import StudyError

_CACHED_FUNCTION = type(functools.cache(len))


class Source(NamedTuple):
    path: str
    text: bytes
    is_package: bool


@dataclass(frozen=True)
class Shipment:
    """``expected`` is the study's fingerprint, where it had to go by reference and the worker must check."""

    code: bytes
    sources: dict[str, Source]
    expected: str | None
    versions: dict[str, str]
    own_parts: tuple[str, ...]
    own_digest: str
    manifest: Manifest
    timeout: float | None


def _global_generator(index: int) -> Any:
    return GLOBAL_GENERATORS[index]


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        # SciPy's frozen laws hold the global generator. A copy would repeat its draws in every worker.
        for index, generator in enumerate(GLOBAL_GENERATORS):
            if thing is generator:
                return _global_generator, (index,)
        if isinstance(thing, ctypes.CDLL):  # its handle means nothing in another process
            return type(thing), (thing._name,)
        if type(thing) is _CACHED_FUNCTION and _is_users(thing.__module__):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _is_users(name: str) -> bool:
    return name in sys.modules and is_users_module(sys.modules[name])


def _dump(workload: Workload, by_value: Iterable[str]) -> bytes:
    with contextlib.ExitStack() as registered, io.BytesIO() as file:
        for name in set(by_value) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        _Pickler(file).dump([workload.model, workload.truths, workload.generators])
        return file.getvalue()


def pack_study(plan: Plan, timeout: float | None) -> Shipment:
    modules = [name for name in plan.survey.users_modules if _is_users(name) and name != "__main__"]
    try:
        code, expected = _dump(plan.workload, modules), None
    except Exception:  # a module holds a lock, a foreign library or the like: the worker imports it
        try:
            code, expected = _dump(plan.workload, ()), plan.survey.digest()
        except Exception as error:
            raise StudyError(
                f"the study cannot be sent to workers ({error}). Define that object in a module that the "
                "study imports, make it inside the function, or use the serial backend"
            ) from None
    used = {name.split(".")[1] for name in plan.survey.users_modules if name.startswith("simstudy.")}
    own_parts = tuple(sorted({"engine", "store", "study"} | used))
    versions = {"Python": PYTHON, **plan.survey.versions}
    return Shipment(
        code,
        _sources(modules),
        expected,
        versions,
        own_parts,
        own_source_digest(own_parts),
        plan.workload.manifest,
        timeout,
    )


def _sources(modules: Iterable[str]) -> dict[str, Source]:
    """Of these modules, their packages, and the users' modules that they import."""
    sources: dict[str, Source] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name in sources or name == "__main__" or not _is_users(name):
            continue
        names = vars(sys.modules[name])
        path = names.get("__file__") or ""
        if path.endswith(".py") and Path(path).exists():
            sources[name] = Source(path, Path(path).read_bytes(), "__path__" in names)
            waiting += _imported_by(sources[name].text, names.get("__package__"))
        elif not path and "__path__" in names:
            sources[name] = Source(str(Path(next(iter(names["__path__"])), "__init__.py")), b"", True)
        waiting.append(name.rpartition(".")[0])
    return sources


def _imported_by(text: bytes, package: str | None) -> list[str]:
    names = []
    with contextlib.suppress(SyntaxError, ImportError):  # the file may be half edited by now
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


class _ShippedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: dict[str, Source]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if (source := self.sources.get(name)) is None:
            return None
        inside = [str(Path(source.path).parent)] if source.is_package else None
        return importlib.util.spec_from_file_location(
            name, source.path, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))


def unpack_study(shipment: Shipment) -> Workload:
    """In a worker's own process."""
    for name, theirs in shipment.versions.items():
        ours = PYTHON if name == "Python" else installed_version(name)
        if ours != theirs:
            raise StudyError(
                f"a worker has {f'{name} {ours}' if ours else f'no {name}'}, but the driver has "
                f"{name} {theirs}"
            )
    if own_source_digest(shipment.own_parts) != shipment.own_digest:
        raise StudyError("a worker has another build of simstudy than the driver; install the same on both")
    sys.meta_path.insert(0, _ShippedModules(shipment.sources))
    model, truths, generators = pickle.loads(shipment.code)
    workload = Workload(model, shipment.manifest, truths, generators)
    if shipment.expected is None:
        return workload
    survey = Survey(model)
    if survey.digest() != shipment.expected:
        raise StudyError(
            "a worker's import of the study's modules differs from this process's: a file or a "
            "global changed "
            "after it was imported. Restart Python, or use the serial backend"
        )
    return replace(workload, generators=list(survey.generators.values()))
