"""The named parts of a fingerprint, by which a change can be explained."""

import hashlib
from collections.abc import Callable
from typing import Any


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:24]


class Parts:
    """``by_name`` has each part's digest, and ``digests`` the same in the order of reaching them.

    A part's digest leaves out which parts it refers to. ``references`` has those, by their place in that
    order, and enters only the digest of the whole.
    """

    def __init__(self) -> None:
        self.by_name: dict[str, str] = {}
        self.digests: list[str] = []
        self.references: list[int] = []
        self._numbers: dict[Any, int] = {}

    def refer(self, name: str, key: Any, describe: Callable[[], str]) -> str:
        """Note a reference to the part ``key``, which is described only once. Returns what stands for it."""
        is_new = key not in self._numbers
        number = self._numbers.setdefault(key, len(self._numbers))
        self.references.append(number)
        if is_new:
            label, count = name, 1
            while label in self.by_name:
                count += 1
                label = f"{name} ({count})"
            self.by_name[label] = ""
            self.digests.append("")
            self.by_name[label] = self.digests[number] = digest(describe())
        return "<part>"
