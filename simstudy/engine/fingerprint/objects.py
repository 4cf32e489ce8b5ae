"""Digests of all that a function depends on: its loaded code, helpers, globals, defaults and libraries.

The digest is free of the names that the user gave to variables, functions and modules, and of where they are.
"""

import copyreg
import functools
import gc
import hashlib
import importlib.util
import inspect
import logging
import os
import random
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from simstudy.engine.fingerprint.bytecode import Import, Reading, read_code
from simstudy.engine.fingerprint.compiled import is_compiled
from simstudy.engine.fingerprint.findings import Findings
from simstudy.engine.fingerprint.formulas import FormulaNames
from simstudy.engine.fingerprint.home import Home
from simstudy.engine.fingerprint.libraries import (
    FOLLOWED_PACKAGES,
    is_followed,
    is_users_module,
    is_users_name,
    is_users_namespace,
    is_users_path,
    library_versions,
)
from simstudy.engine.fingerprint.parts import Parts, digest
from simstudy.store.files import file_digest
from simstudy.study.r.function import RFunction
from simstudy.study.seeds import GENERATOR_TYPES, GLOBAL_GENERATORS

_PLAIN = (type(None), bool, int, float, complex, bytes, range, type(...))
_CLASS_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__annotations__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__", "__slotnames__", "__orig_bases__", "__parameters__"),
    *("__annotate_func__", "__annotations_cache__"),
}
_ABSENT = "<absent>"
# Larger xarray objects may be left on disk on purpose. The sample of a rerun watches over their values.
_LARGEST_LOADED = 500_000_000


class Fingerprint:
    """Walks objects, and gathers each named thing on the way in ``parts``."""

    def __init__(self, findings: Findings | None = None, home: Home | None = None) -> None:
        self.findings, self._home = findings or Findings(), home or Home.of([])
        self.parts = Parts()
        self.libraries = {"numpy"}
        self.generators: list[Any] = []
        self.has_sets = self.has_text = False
        self._has_compiled = self._names_random = False
        self._formula_names = FormulaNames()
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._tokens_seen: dict[int, tuple[str, int | None, Any]] = {}
        self._readings: list[Reading] = []
        self._words: set[str] = set()
        self._r_versions: dict[str, str] = {}

    def add(self, name: str, thing: Any) -> None:
        try:
            self.parts.refer(name, object(), lambda: self._token(thing))
        except RecursionError:  # in doubt, recompute
            self.parts.refer(f"{name} (too deeply nested to compare)", object(), lambda: uuid.uuid4().hex)

    def fill_by_name(self, arguments: Iterable[str]) -> None:
        """Note the names by which the engine passes arguments."""
        self._words.update(arguments)

    def follow_formulas(self, levels: Iterable[Any]) -> None:
        """Add the globals that formulas name. A level may be such a formula."""
        for level in levels:
            if isinstance(level, str):
                self._formula_names.note(level)
        for namespace in list(self._namespaces.values()):
            for name in self._formula_names.globals_in(namespace):
                self.add(f"{namespace.get('__name__')}.{name} in a formula", (name, namespace[name]))
                self.findings.read(namespace, **{name: namespace[name]})

    @property
    def may_draw_in_numba(self) -> bool:
        return self._has_compiled and self._names_random

    def library_parts(self) -> dict[str, str]:
        """What is loaded counts, as well as what is installed now."""
        parts = {f"library {name}": version for name, version in library_versions(self.libraries).items()}
        for name in sorted(self.libraries - sys.stdlib_module_names - {"simstudy"}):
            loaded = getattr(sys.modules.get(name), "__version__", None)
            installed = parts.get(f"library {name}")
            if isinstance(loaded, str) and installed and not installed.startswith(loaded):
                parts[f"library {name} (as imported)"] = loaded
        return parts | {f"library {name}": version for name, version in sorted(self._r_versions.items())}

    def digest(self) -> str:
        """Of the whole. A variable's name counts only if something could find the variable by it."""
        names = []
        for reading in self._readings:
            sees_all = any(chain[0] in ("locals", "eval", "exec", "vars") for chain in reading.references)
            names += [x if sees_all or x in self._formula_names else "" for x in reading.variables]
            names += [x if x in self._words else "" for x in reading.arguments]
        return digest(*self.parts.digests, repr([self.parts.references, names, self.library_parts()]))

    def _token(self, thing: Any) -> str:
        if type(thing) is str:
            self._note_text(thing)
            return repr(self._home.portable(thing))
        if type(thing) in _PLAIN:
            return hex(thing) if type(thing) is int else repr(thing)
        if id(thing) in self._tokens_seen:
            token, first_reference, _ = self._tokens_seen[id(thing)]
            if first_reference is not None:
                self.parts.references.append(-1 - first_reference)
            return token
        first_reference = len(self.parts.references)
        # The thing is held, so that its id stays its own.
        self._tokens_seen[id(thing)] = ("<cycle>", first_reference, thing)
        token = self._describe(thing)
        token = token if len(token) < 200 else digest(token)
        has_parts = len(self.parts.references) > first_reference
        self._tokens_seen[id(thing)] = (token, first_reference if has_parts else None, thing)
        return token

    def _tokens(self, *things: Any) -> str:
        return f"({','.join(map(self._token, things))})"

    def _note_text(self, text: str) -> None:
        self.has_text = True
        self._formula_names.note(text)
        if text.isidentifier():
            self._words.add(text)

    def _describe(self, thing: Any) -> str:
        kind = type(thing)
        if kind is tuple or kind is list:
            return kind.__name__ + self._tokens(*thing)
        if kind is dict or kind is MappingProxyType:
            return "dict" + self._tokens(*thing) + self._tokens(*thing.values())
        if kind is set or kind is frozenset:
            self.has_sets = self.has_sets or any(isinstance(entry, str) for entry in thing)
            return f"set({sorted(map(self._token, sorted(thing, key=repr)))})"
        if kind is np.ndarray or isinstance(thing, np.generic):
            if thing.dtype.hasobject:
                return f"array{thing.shape}{self._token(thing.tolist())}"
            return f"array{thing.shape}{thing.dtype}{hashlib.sha256(thing.tobytes()).hexdigest()}"
        if isinstance(thing, PurePath):
            return "path" + self._token(str(thing))
        if isinstance(thing, ModuleType):
            return self._module(thing)
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, GENERATOR_TYPES) and not isinstance(thing, random.SystemRandom):
            if not any(thing is generator for generator in GLOBAL_GENERATORS):
                self.generators.append(thing)
            return kind.__name__  # not its state: the engine seeds it
        return self._object(thing)

    def _library_name(self, module_name: str, *attributes: str) -> str:
        self.libraries.add(module_name.partition(".")[0])
        return ".".join([module_name, *attributes])

    def _module(self, module: ModuleType) -> str:
        name = module.__name__
        if not (name.startswith(FOLLOWED_PACKAGES) or is_users_module(module)):
            return self._library_name(name)
        self.findings.modules.add(name)
        path = vars(module).get("__file__") or ""
        if path.endswith((".so", ".pyd")):
            return self.parts.refer(name, id(module), lambda: file_digest(Path(path)))
        return self._whole(vars(module))

    def _whole(self, namespace: dict[str, Any]) -> str:
        names = [name for name in sorted(namespace) if not name.startswith("__")]
        return ",".join(f"{name}={self._global(namespace, name)}" for name in names)

    def _global(self, namespace: dict[str, Any], name: str) -> str:
        value = namespace[name]
        self.findings.read(namespace, **{name: value})
        if name in ("__file__", "__name__"):
            return name
        module_name, had_sets = str(namespace.get("__name__")), self.has_sets
        if isinstance(value, FunctionType | type | ModuleType):
            token = self._token(value)
        else:
            token = self.parts.refer(
                f"{module_name}.{name}", (id(namespace), name), lambda: self._token(value)
            )
        if module_name.startswith(FOLLOWED_PACKAGES):
            self.has_sets = had_sets  # simstudy's own results do not follow the order of a set
        return token

    def _reference(self, namespace: dict[str, Any], chain: tuple[str, ...]) -> str:
        """``helpers.trim`` depends on that one name, not on the whole of ``helpers``."""
        name, *attributes = chain
        self._names_random |= "random" in chain
        if name in ("globals", "eval", "exec") and name not in namespace:
            return name + self._whole(namespace)
        if name not in namespace:
            return ".".join(chain)  # a built-in, or absent
        module = namespace[name]
        self.findings.read(namespace, **{name: module})
        if not (attributes and isinstance(module, ModuleType)) or attributes[0] == "__dict__":
            return ".".join([self._global(namespace, name), *attributes])
        if not (module.__name__.startswith("simstudy") or is_users_module(module)):
            return self._library_name(module.__name__, *attributes) + self._patch(module, attributes)
        self.findings.modules.add(module.__name__)
        if "__version__" in vars(module) and is_users_module(module):
            self._global(vars(module), "__version__")
        if attributes[0] not in vars(module) or module.__name__ == "simstudy":  # loaded on first use
            found = {"__name__": module.__name__, attributes[0]: getattr(module, attributes[0], _ABSENT)}
            self._tokens_seen[id(found)] = ("", None, found)
            if hasattr(module, attributes[0]):
                self.findings.read(vars(module), **{attributes[0]: found[attributes[0]]})
            return self._reference(found, tuple(attributes))
        return self._reference(vars(module), tuple(attributes))

    def _patch(self, module: ModuleType, attributes: list[str]) -> str:
        """The user's own function, if one has replaced what these attributes of a library lead to."""
        found: Any = module
        for count, attribute in enumerate(attributes, 1):
            found = vars(found).get(attribute)
            if isinstance(found, FunctionType) and is_users_name(found.__globals__.get("__name__", "")):
                self.findings.patches[module.__name__, *attributes[:count]] = found
                return self._token(found)
            if not isinstance(found, ModuleType | type):
                break
        return ""

    def _import(self, statement: Import, package: str | None) -> str:
        """An import inside a function. A library is not loaded for this."""
        try:
            name = importlib.util.resolve_name("." * statement.level + statement.module, package)
            top = name.partition(".")[0]
            if top in sys.modules:
                is_users = top == "simstudy" or is_users_module(sys.modules[top])
            elif (spec := importlib.util.find_spec(top)) is None:
                return _ABSENT
            else:
                path = (
                    spec.origin
                    if spec.has_location
                    else next(iter(spec.submodule_search_locations or ()), None)
                )
                is_users = path is not None and is_users_path(path)
            if not is_users:
                self.libraries.add(top)
                return name
            __import__(name, fromlist=statement.names)
        except ImportError:
            return _ABSENT
        holder = {"__name__": "simstudy", "module": sys.modules[name]}
        self.findings.read(vars(sys.modules[name]))
        if not statement.names:
            return self._token(sys.modules[name])
        return ",".join(self._reference(holder, ("module", imported)) for imported in statement.names)

    def _function(self, function: FunctionType) -> str:
        code, namespace = function.__code__, function.__globals__
        home = namespace.get("__name__")

        def own_values(free: Iterable[str]) -> str:
            cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
            values = [cells[name].cell_contents for name in free if _is_filled(cells[name])]
            return self._tokens(function.__defaults__, function.__kwdefaults__, values, vars(function))

        if not is_followed(home):
            name = self._library_name(str(home), code.co_qualname)
            is_plain = "<locals>" not in code.co_qualname or _is_library_export(function)
            return f"{name} {function.__qualname__}" if is_plain else name + own_values(code.co_freevars)

        def describe() -> str:
            reading = read_code(code)
            self._readings.append(reading)
            for text in reading.strings:
                self._note_text(text)
            if is_users_namespace(namespace) and code.co_name != "__hash__":
                names_set = any(chain[0] in ("set", "frozenset", "hash") for chain in reading.references)
                self.has_sets = self.has_sets or reading.makes_sets or names_set
            references = [self._reference(namespace, chain) for chain in reading.references]
            imports = [self._import(statement, namespace.get("__package__")) for statement in reading.imports]
            return digest(*reading.lines, own_values(reading.free), *references, *imports)

        self.findings.modules.add(str(home))
        if is_users_namespace(namespace):
            self._namespaces[id(namespace)] = namespace
            self.findings.read(namespace)
        return self.parts.refer(f"{home}.{code.co_qualname}", id(function), describe)

    def _class(self, kind: type) -> str:
        if not is_followed(kind.__module__):
            return self._library_name(kind.__module__, kind.__qualname__)
        self.findings.modules.add(kind.__module__)
        members = {name: value for name, value in vars(kind).items() if name not in _CLASS_BOOKKEEPING}
        return self.parts.refer(
            f"{kind.__module__}.{kind.__qualname__}", id(kind), lambda: self._tokens(kind.__bases__, members)
        )

    def _r_function(self, function: RFunction) -> str:
        found, file = function.description, Path(function.script.path).name
        self.findings.r_versions |= found.versions
        self._r_versions |= found.versions
        # The function itself comes first, so that its own name does not count.
        for name in sorted(found.parts, key=lambda name: (name != function.name, name)):
            self.parts.refer(
                f"{name} in {file}", (function.script, name), functools.partial(str, found.parts[name])
            )
        return "R function"

    def _note_cache(self, cached: Any) -> None:
        if str(vars(cached).get("__module__")).startswith("simstudy."):
            return
        self.findings.caches.append(cached)
        inner = inspect.unwrap(cached)
        # Named even if it is a library's, so that a file read in it counts for all who use the cache.
        if isinstance(inner, FunctionType) and not is_followed(inner.__module__):
            self.parts.by_name[f"{inner.__globals__.get('__name__')}.{inner.__code__.co_qualname}"] = "cached"

    def _object(self, thing: Any) -> str:
        kind = type(thing)
        if isinstance(thing, RFunction):
            return self._r_function(thing)
        if isinstance(thing, MethodType):
            return self._tokens(thing.__func__, thing.__self__)
        if isinstance(thing, property):
            return self._tokens(thing.fget, thing.fset)
        if isinstance(thing, functools.cached_property):
            return self._token(thing.func)
        if isinstance(thing, staticmethod | classmethod):
            return kind.__name__ + self._token(thing.__func__)
        if isinstance(thing, np.random.Generator):
            return self._token(thing.bit_generator)
        if isinstance(thing, BuiltinFunctionType):
            return self._tokens(thing.__qualname__, thing.__self__)
        if isinstance(thing, np.ufunc):
            inside = [part for part in gc.get_referents(thing) if callable(part)]  # what frompyfunc wraps
            home = "numpy" if inside or hasattr(np, thing.__name__) else "scipy"
            return self._library_name(home, thing.__name__) + self._tokens(*inside)
        if isinstance(thing, functools.partial):
            return self._tokens(thing.func, thing.args, thing.keywords)
        if isinstance(thing, logging.Logger) or thing is os.environ:  # they differ from process to process
            return self._token(kind)
        if kind.__module__.startswith("xarray.") and hasattr(thing, "coords"):
            return self._tokens(kind, _xarray_content(thing))
        attributes = getattr(thing, "__dict__", {})
        if "__wrapped__" in attributes and not is_followed(kind.__module__):
            # A cache or a compiler around a function. Its options count; what it has stored does not.
            if hasattr(thing, "cache_clear"):
                self._note_cache(thing)
            options = {
                name: value
                for name, value in attributes.items()
                if name in ("targetoptions", "otypes", "signature")
                or (name[0] != "_" and type(value) in (bool, int, float))
            }
            if is_compiled(thing) and isinstance(flags := thing.targetoptions.get("fastmath"), set):
                # No code loops over this set, so it is no reason to try the fits under other orders of sets.
                options["targetoptions"] = {**thing.targetoptions, "fastmath": sorted(flags)}
            token = self._tokens(kind, attributes["__wrapped__"], options)
            if is_compiled(thing) and is_users_namespace(thing.py_func.__globals__):
                self._has_compiled = True
                self.findings.compiled.append(thing)
            return token
        try:
            reducer = copyreg.dispatch_table.get(kind)
            reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
        except Exception:  # a lock, a file or a foreign library: only what Python can see of it counts
            return self._tokens(kind, attributes if is_followed(kind.__module__) else None)
        if isinstance(reduced, str):
            return self._tokens(kind, reduced, sys.modules.get(getattr(thing, "__module__", "")))
        return self._tokens(kind, *reduced[:3], *(list(items or ()) for items in reduced[3:5]))


def _xarray_content(thing: Any) -> list[Any]:
    """Its pickle has a random name for each open file in place of the values."""
    variables = (
        thing.variables if hasattr(thing, "data_vars") else {None: thing.variable, **thing.coords.variables}
    )
    is_loaded = thing.nbytes <= _LARGEST_LOADED
    content = [
        (name, x.dims, x.attrs, x.to_numpy() if is_loaded else x.shape) for name, x in variables.items()
    ]
    return [thing.attrs, *content]


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _is_library_export(function: FunctionType) -> bool:
    """Whether a wrapper is a library's own function, and not a library's decorator around a user's."""
    exported = getattr(sys.modules.get(function.__module__), function.__name__, None)
    return exported is function and not is_followed(function.__module__)
