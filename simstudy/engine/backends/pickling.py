"""Pickles a study so that a worker gets the objects that the driver has, not fresh imports of them."""

import contextlib
import ctypes
import dataclasses
import functools
import importlib
import io
import marshal
import pickle
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from simstudy.engine.fingerprint.libraries import is_users_name
from simstudy.engine.work import Workload
from simstudy.study.seeds import GLOBAL_GENERATORS

if TYPE_CHECKING:
    from simstudy.engine.plan import Plan

_CACHED_FUNCTION = type(functools.cache(len))


def _global_generator(index: int) -> Any:
    return GLOBAL_GENERATORS[index]


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _view(base: np.ndarray, shape: Any, dtype: Any, offset: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, base.ravel("K"), offset, strides)


def _empty_module(names: dict[str, Any], is_importable: bool) -> ModuleType:
    module = ModuleType(names.get("__name__", ""))
    vars(module).update(names)
    if is_importable:
        sys.modules[module.__name__] = module
    return module


class _Call:
    """Pickles as the result of a call, made once however often it is referred to."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduced


def _same(thing: Any) -> Any:
    return thing


class _Pickler(cloudpickle.Pickler):
    """Rebuilds each of the ``namespaces`` as one module, which its functions have as their globals."""

    def __init__(self, file: io.BytesIO, namespaces: Iterable[dict[str, Any]]) -> None:
        super().__init__(file)
        self.rebuilt: dict[int, _Call] = {}
        for namespace in namespaces:
            name = namespace.get("__name__")
            is_importable = (
                name != "__main__" and getattr(sys.modules.get(str(name)), "__dict__", None) is namespace
            )
            own: dict[str, Any] = {
                key: namespace[key] for key in ("__name__", "__package__", "__file__") if key in namespace
            }
            own |= {"__path__": list(namespace["__path__"])} if "__path__" in namespace else {}
            module = self.rebuilt[id(namespace)] = _Call(_empty_module, own, is_importable)
            self.globals_ref[id(namespace)] = _Call(vars, module)

    def reducer_override(self, thing: Any) -> Any:
        # SciPy's frozen laws hold the global generator. A copy would repeat its draws in every worker.
        for index, generator in enumerate(GLOBAL_GENERATORS):
            if thing is generator:
                return _global_generator, (index,)
        if isinstance(thing, ModuleType) and id(vars(thing)) in self.rebuilt:
            return _same, (self.rebuilt[id(vars(thing))],)
        if sys.version_info >= (3, 14) and isinstance(thing, FunctionType):
            _settle_annotations(thing)
        if isinstance(thing, CodeType):  # cloudpickle would drop the file's name, and tracebacks their lines
            return marshal.loads, (marshal.dumps(thing),)
        if isinstance(thing, ctypes.CDLL):  # its handle means nothing in another process
            return type(thing), (thing._name,)
        if type(thing) is _CACHED_FUNCTION and is_users_name(thing.__module__):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        if _is_strided_view(thing):  # a contiguous copy would give BLAS other last bits
            offset = thing.ctypes.data - thing.base.ctypes.data
            return _view, (thing.base, thing.shape, thing.dtype, offset, thing.strides)
        return super().reducer_override(thing)


if sys.version_info >= (3, 14):
    import annotationlib

    def _settle_annotations(function: FunctionType) -> None:
        """cloudpickle evaluates them. Those that name what only a type checker imports become text."""
        try:
            annotationlib.get_annotations(function)
        except Exception:
            as_text = annotationlib.Format.STRING
            function.__annotations__ = annotationlib.get_annotations(function, format=as_text)


def _is_strided_view(thing: Any) -> bool:
    is_view = type(thing) is np.ndarray and type(thing.base) is np.ndarray and not thing.dtype.hasobject
    return is_view and thing.base.flags.forc and not thing.flags.forc


def by_value(plan: "Plan", modules: list[str]) -> bytes:
    """With the globals that the fingerprint read, and the functions that the user patched into libraries."""
    read = {key: pair for key, pair in plan.fingerprint.findings.globals.items() if _is_python(pair[0])}
    for name in modules:  # an import of a.b looks for b in a
        while is_users_name(name) and _is_python(namespace := vars(sys.modules[name])):
            read.setdefault(id(namespace), (namespace, {}))
            name = name.rpartition(".")[0]
    with contextlib.ExitStack() as registered, io.BytesIO() as file:
        for name in set(modules) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        pickler = _Pickler(file, [namespace for namespace, _ in read.values()])
        filled = [
            (pickler.rebuilt[key], {name: _present(namespace, name, x) for name, x in values.items()})
            for key, (namespace, values) in read.items()
        ]
        modules_first = list(pickler.rebuilt.values())  # so that nothing after imports them from disk
        pickler.dump([modules_first, filled, plan.fingerprint.findings.patches, plan.workload])
        return file.getvalue()


def _present(namespace: dict[str, Any], name: str, as_read: Any) -> Any:
    """A global that only the study's setup makes is not there now. One that its module loads on
    demand never is."""
    return namespace.get(name, as_read if "__getattr__" in namespace else None)


def _is_python(namespace: dict[str, Any]) -> bool:
    return not str(namespace.get("__file__")).endswith((".so", ".pyd"))


def by_reference(plan: "Plan") -> bytes:
    with io.BytesIO() as file:
        _Pickler(file, ()).dump([[], [], {}, dataclasses.replace(plan.workload, held={})])
        return file.getvalue()


def unpickle(pickled: bytes) -> Workload:
    _, filled, patches, workload = pickle.loads(pickled)
    for module, values in filled:
        vars(module).update(values)
        package, _, name = module.__name__.rpartition(".")
        if package in sys.modules and sys.modules.get(module.__name__) is module:
            vars(sys.modules[package]).setdefault(name, module)
    for (library, *path, name), function in patches.items():
        setattr(functools.reduce(getattr, path, importlib.import_module(library)), name, function)
    return workload
