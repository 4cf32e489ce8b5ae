"""Hydra's config groups: the shipped options, and the user's own beside their study file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simstudy.config import catalogue
from simstudy.config.yaml_file import read_yaml
from simstudy.study.errors import StudyError, require_known

_SUFFIXES = (".yaml", ".yml")
_PACKAGE = re.compile(r"\A(?:\s*#.*\n)*?\s*# *@package +(\S+)")
# An `r` under these keys is a name of the user's. The smoke block is a config of its own.
_HOLD_VALUES = ("factors", "args", "sweep", "constants", "smoke")


@contextmanager
def hydra_session() -> Iterator[None]:
    """Hydra is a singleton, and the caller may be a Hydra application."""
    callers, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with initialize_config_module(catalogue.CONF, version_base="1.3"):
            yield
    except (HydraException, OmegaConfBaseException) as error:
        raise StudyError(str(error).partition("\nConfig search path")[0].strip()) from None
    finally:
        GlobalHydra.instance().hydra = callers


def yaml_named(path: Path) -> Path | None:
    """The file at ``path``, with or without its suffix."""
    candidates = [path] if path.suffix in _SUFFIXES else [Path(f"{path}{suffix}") for suffix in _SUFFIXES]
    found = [candidate for candidate in candidates if candidate.is_file()]
    if len(found) > 1:
        raise StudyError(f"both {found[0]} and {found[1].name} exist; name one with its suffix")
    return found[0] if found else None


def is_saved_by_run(config: dict[str, Any]) -> bool:
    """A run's own ``config.yaml``, whose paths start from the folder that it was run in."""
    return isinstance(config.get("versions"), dict) and "simstudy" in config["versions"]


def read_config(path: Path) -> tuple[dict[str, Any], list[Any]]:
    """A user's file without its ``defaults``, and those."""
    body = read_yaml(path)
    body = with_files_found(body, Path.cwd() if is_saved_by_run(body) else path.parent)
    defaults = body.pop("defaults", None) or []
    if not isinstance(defaults, list) or not all(isinstance(entry, str | dict) for entry in defaults):
        raise StudyError(f"defaults in {path} must be a list of names, as in defaults: [efficiency_gain]")
    return body, defaults


def with_files_found(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A file lies beside the YAML file that names it, even if another file extends that one."""

    def found(path: Any) -> Any:
        is_plain = isinstance(path, str) and not path.startswith("${")
        return str(folder / Path(path).expanduser()) if is_plain else path

    def with_table_found(entry: Any) -> Any:
        has_table = isinstance(entry, dict) and "table" in entry
        return entry | {"table": found(entry["table"])} if has_table else entry

    def with_r_files_found(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        # A file that extends another may change the R file alone. But r may also be the name of an estimator.
        is_r_function = "r" in node and ("function" in node or Path(str(found(node["r"]))).is_file())
        inner = {
            key: value if key in _HOLD_VALUES else with_r_files_found(value) for key, value in node.items()
        }
        return inner | {"r": found(node["r"])} if is_r_function else inner

    config = with_r_files_found(config)
    if "factors" in config:
        config["factors"] = found(config["factors"])
    if "depends_on" in config:
        given = config["depends_on"]
        config["depends_on"] = list(map(found, given)) if isinstance(given, list) else found(given)
    if isinstance(config.get("published"), list):
        config["published"] = list(map(with_table_found, config["published"]))
    if isinstance(config.get("smoke"), dict):
        config["smoke"] = with_files_found(config["smoke"], folder)
    return config


def group_of(key: str) -> str:
    """
    >>> group_of("override /error@factors.error.t3"), group_of("+design")
    ('error', 'design')
    """
    return key.split()[-1].partition("@")[0].strip("+~/")


@dataclass
class Groups:
    """An option is the file ``GROUP/OPTION.yaml`` in one of the ``folders``, or else a shipped one."""

    folders: list[Path] = field(default_factory=list)

    def own_file(self, group: str, option: Any) -> Path | None:
        if not isinstance(option, str):
            return None
        return next(filter(None, (yaml_named(folder / group / option) for folder in self.folders)), None)

    def options(self, group: str) -> list[str]:
        files = [file for folder in self.folders for file in sorted((folder / group).glob("*.y*ml"))]
        return list(dict.fromkeys([*(file.stem for file in files), *catalogue.options(group)]))

    def has(self, group: str, option: Any) -> bool:
        return self.own_file(group, option) is not None or option in catalogue.options(group)

    def level(self, factor: str, name: Any) -> Any:
        """The option of the group that has the factor's name, as error/t3. None if there is none."""
        return self.compose({factor: name}).get(factor) if self.has(factor, name) else None

    def compose(self, entry: Any, overrides: Sequence[str] = ()) -> dict[str, Any]:
        """One entry of a defaults list, or none. ``overrides`` choose other options within it."""
        defaults = [] if entry is None else [self._stored_entry(entry, "", ())]
        ConfigStore.instance().store(name="_simstudy", node={"defaults": [*defaults, "_self_"]})
        config: Any = OmegaConf.to_container(
            compose("_simstudy", list(map(self._stored_override, overrides)))
        )
        return with_files_found(config, catalogue.folder_of("study"))

    def _stored_override(self, text: str) -> str:
        key, equals, option = text.partition("=")
        if not equals or option == "null" or option.startswith("["):
            return text
        return f"{key}={self._stored_option(group_of(key), option, ())}"

    def _stored_entry(self, entry: Any, parent: str, children: tuple[Path, ...]) -> Any:
        """``parent`` is the group of the entry's file. A group without a leading / lies within it."""

        def within(group: str, key: str) -> str:
            return group if key.split()[-1].startswith("/") else f"{parent}/{group}".strip("/")

        if entry == "_self_":
            return entry
        if isinstance(entry, str):
            path, at, package = entry.partition("@")
            group, slash, option = path.rpartition("/")
            stored = self._stored_option(within(group.strip("/"), entry), option, children)
            return f"{group}{slash}{stored}{at}{package}"
        stored_entry: dict[Any, Any] = {}
        for key, options in entry.items():
            group = within(group_of(str(key)), str(key))
            if str(key).startswith("optional ") and not self.has(group, options):
                stored_entry[key] = None
            elif isinstance(options, list):
                stored_entry[key] = [self._stored_option(group, option, children) for option in options]
            else:
                stored_entry[key] = options and self._stored_option(group, options, children)
        return stored_entry

    def _stored_option(self, group: str, option: Any, children: tuple[Path, ...]) -> Any:
        """The name under which Hydra finds the option.

        The user's own go into Hydra's store under names of their own. So they get our checks of YAML, may
        end in .yml, and win over a shipped option of the same name.
        """
        path = self.own_file(group, option)
        if path is None or children[-1:] == (path,):  # a file may extend the shipped option of its own name
            if not self.options(group):
                require_known("config group", [group], catalogue.groups())
            require_known(group, [option], catalogue.options(group) if path else self.options(group))
            return option
        if path in children:
            raise StudyError(f"{path} extends itself through its defaults")
        body, defaults = read_config(path)
        defaults = [self._stored_entry(entry, group, (*children, path)) for entry in defaults]
        if "_self_" not in defaults:
            last_choice = max((i for i, x in enumerate(defaults) if not is_override(x)), default=-1)
            defaults.insert(last_choice + 1, "_self_")
        package = _PACKAGE.match(path.read_text(encoding="utf-8-sig"))
        name = "own-" + re.sub(r"[^A-Za-z0-9_]", lambda char: f"-{ord(char[0])}-", path.stem)
        node = {"defaults": defaults, **body}
        ConfigStore.instance().store(name=name, group=group, node=node, package=package and package[1])
        return name


def is_override(entry: Any) -> bool:
    return isinstance(entry, dict) and all(str(key).startswith("override ") for key in entry)
