"""Tells users' modules from installed libraries, and finds the libraries' versions."""

import csv
import hashlib
import importlib.metadata
import re
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from types import ModuleType

_PACKAGE = Path(__file__).resolve().parents[2]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_WINDOWS_COMPILED_MODULES = Path(sys.base_exec_prefix, "DLLs").resolve()
_REQUIREMENT = re.compile(r"[\w.-]+")
FOLLOWED_PACKAGES = ("simstudy.estimators", "simstudy.studies")
PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


@cache
def is_users_path(path: str) -> bool:
    resolved = Path(path).resolve()
    if {"site-packages", "dist-packages"} & set(resolved.parts):
        return False
    if any(map(resolved.is_relative_to, (_STANDARD_LIBRARY, _WINDOWS_COMPILED_MODULES, _PACKAGE))):
        return False
    # A cluster's modules and `pip install --target` put libraries in other folders of the import path.
    searched = {Path(entry).resolve() for entry in sys.path}
    return not any(
        resolved.relative_to(folder).as_posix() in _installed_in(folder)
        for folder in searched.intersection(resolved.parents)
    )


@cache
def _installed_in(folder: Path) -> set[str]:
    """The files that an installer has recorded as its own, and their folders."""
    files = {
        row[0]
        for record in folder.glob("*.dist-info/RECORD")
        for row in csv.reader(record.read_text(encoding="utf-8").splitlines())
        if row
    }
    return files | {str(PurePosixPath(file).parent) for file in files}


def is_users_module(module: ModuleType) -> bool:
    names = vars(module)
    if names.get("__name__") == "__main__":
        return True
    if path := names.get("__file__") or next(iter(names.get("__path__", ())), None):
        return is_users_path(path)
    parent = module.__name__.rpartition(".")[0]
    if parent in sys.modules:
        return is_users_module(sys.modules[parent])
    return names.get("__spec__") is None and module.__name__ not in sys.stdlib_module_names


def is_users_name(name: str) -> bool:
    return name in sys.modules and is_users_module(sys.modules[name])


def is_followed(module_name: object) -> bool:
    """Users' code, and simstudy's own estimators and studies, are followed. A library is known
    by its version."""
    if not isinstance(module_name, str) or module_name.startswith(FOLLOWED_PACKAGES):
        return True
    module = sys.modules.get(module_name)
    return module is None or is_users_module(module)


def is_users_namespace(namespace: Mapping[str, object]) -> bool:
    name = str(namespace.get("__name__"))
    # Python makes up a namespace for each named tuple's __new__, in which nobody's own code runs.
    is_generated = name.startswith("namedtuple_") and "_tuple_new" in namespace
    return name.partition(".")[0] != "simstudy" and not is_generated and is_followed(name)


@cache
def _distributions_by_module() -> dict[str, list[str]]:
    return dict(importlib.metadata.packages_distributions())


@cache
def _describe(distribution: str) -> tuple[str, tuple[str, ...]] | None:
    """The version, and the names of what it requires."""
    try:
        found = importlib.metadata.distribution(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
    metadata = found.metadata
    version = metadata["Version"]
    # Installed from a folder, from git or from the user's own wheel, a package changes under one version
    # number.
    if found.read_text("direct_url.json") and (found.read_text("INSTALLER") or "").strip() != "conda":
        record = (found.read_text("RECORD") or "").splitlines()
        hashes = [line for line in record if re.search(r"\.(py|so|pyd),", line)]
        version += "+" + hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()[:8]
    required = [line for line in metadata.get_all("Requires-Dist", []) if "extra ==" not in line]
    return version, tuple(match[0] for line in required if (match := _REQUIREMENT.match(line)))


def installed_version(distribution: str) -> str | None:
    found = _describe(distribution)
    return found and found[0]


def library_versions(modules: Iterable[str], with_requirements: bool = False) -> dict[str, str]:
    """Of the distributions that provide these top-level modules, and perhaps of all that they require."""
    waiting = []
    for module in set(modules) - sys.stdlib_module_names - {"simstudy"}:
        # The full map takes a third of a second, and most modules are named as their distributions are.
        waiting += [module] if _describe(module) else _distributions_by_module().get(module, [])
    versions: dict[str, str] = {}
    while waiting:
        name = re.sub(r"[-_.]+", "-", waiting.pop()).lower()
        if name not in versions and name != "simstudy" and (found := _describe(name)):
            versions[name] = found[0]
            waiting += found[1] if with_requirements else ()
    return dict(sorted(versions.items()))


def own_source_digest(subpackages: Iterable[str]) -> str:
    """Two installs from git can share a version number, so workers compare simstudy's source."""
    paths = sorted(path for name in subpackages for path in (_PACKAGE / name).rglob("*.py"))
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in paths).encode()).hexdigest()[
        :12
    ]
