"""What fingerprinting comes across that running the study, or sending it to a worker, needs to know."""

from dataclasses import dataclass, field
from typing import Any

from simstudy.engine.fingerprint.libraries import is_users_namespace


@dataclass
class Findings:
    """``modules`` are those that were followed. ``globals`` has, by the id of each of the user's namespaces,
    that namespace and the values read in it. ``compiled`` has the user's Numba functions, callees first, and
    ``caches`` their cached functions. ``patches`` has the user's functions that have replaced a library's, by
    the module and the attributes that lead to them. ``r_versions`` has those of R and its packages."""

    modules: set[str] = field(default_factory=set)
    globals: dict[int, tuple[dict[str, Any], dict[str, Any]]] = field(default_factory=dict)
    compiled: list[Any] = field(default_factory=list)
    caches: list[Any] = field(default_factory=list)
    patches: dict[tuple[str, ...], Any] = field(default_factory=dict)
    r_versions: dict[str, str] = field(default_factory=dict)

    def read(self, namespace: dict[str, Any], /, **values: Any) -> None:
        if is_users_namespace(namespace):
            self.globals.setdefault(id(namespace), (namespace, {}))[1].update(values)
