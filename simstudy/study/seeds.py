"""Random streams named by the seed, the scenario's levels, the stream's owner and the replication."""

import itertools
import json
import random
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.random import PCG64DXSM, Generator
from numpy.random.bit_generator import ISpawnableSeedSequence

from simstudy.study.design import Setting

GLOBAL_GENERATORS = (np.random.normal.__self__, random.random.__self__)  # type: ignore[attr-defined]
GENERATOR_TYPES = (np.random.BitGenerator, np.random.RandomState, random.Random)
_WORD, _LITTLE_ENDIAN_WORD = np.uint64, np.dtype("<u8")
_EMPTY_HASH = blake2b(digest_size=32)
_GENERATORS_AT_ONCE = 50


class HashedSeed(ISpawnableSeedSequence):
    """A seed sequence whose state is a hash of its name: a fifth of the cost of NumPy's own.

    ``words`` is that hash, where it has been computed together with others.
    """

    n_children_spawned = 0

    def __init__(self, name: bytes, words: np.ndarray | None = None) -> None:
        self.name, self._words = name, words

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == 4 and dtype is _WORD:  # what PCG64 asks for
            return (
                np.frombuffer(_hash(self.name), _LITTLE_ENDIAN_WORD) if self._words is None else self._words
            )
        entropy = int.from_bytes(blake2b(self.name).digest())
        return np.random.SeedSequence(entropy).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        first = self.n_children_spawned
        self.n_children_spawned += n_children
        return [HashedSeed(self.name + child.to_bytes(8)) for child in range(first, first + n_children)]


def _hash(name: bytes) -> bytes:
    state = _EMPTY_HASH.copy()  # quicker than a new one
    state.update(name)
    return state.digest()


def stream_key(seed: int, scenario: Setting, owner: str | None) -> bytes:
    """Names the streams of one estimator in one scenario, or of the DGP where ``owner`` is None."""
    return blake2b(json.dumps([seed, scenario.identity, owner]).encode(), digest_size=32).digest()


def generator(key: bytes, rep: int) -> Generator:
    seed: Any = HashedSeed(key + rep.to_bytes(8))
    return Generator(PCG64DXSM(seed))


def generators(key: bytes, reps: range) -> Iterator[Generator]:
    """The ``generator`` of each replication. Making many together takes a quarter less time."""

    def some(first: int) -> list[Generator]:
        names = [key + rep.to_bytes(8) for rep in reps[first : first + _GENERATORS_AT_ONCE]]
        words = np.frombuffer(b"".join([_hash(name) for name in names]), _LITTLE_ENDIAN_WORD)
        seeds: Any = map(HashedSeed, names, words.reshape(-1, 4))
        return list(map(Generator, map(PCG64DXSM, seeds)))

    return itertools.chain.from_iterable(map(some, range(0, len(reps), _GENERATORS_AT_ONCE)))
