"""Random streams named by the seed, the scenario's levels, the stream's owner and the replication."""

import json
import random
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.random import PCG64DXSM, Generator
from numpy.random.bit_generator import ISpawnableSeedSequence

from simstudy.study.design import Setting

GLOBAL_GENERATORS = (np.random.normal.__self__, random.random.__self__)  # type: ignore[attr-defined]
GENERATOR_TYPES = (np.random.BitGenerator, np.random.RandomState, random.Random)
_WORD = np.dtype("<u8")
_EMPTY_HASH = blake2b(digest_size=32)


class HashedSeed(ISpawnableSeedSequence):
    """A seed sequence whose state is a hash of its name: a fifth of the cost of NumPy's own."""

    n_children_spawned = 0

    def __init__(self, name: bytes) -> None:
        self.name = name

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == 4 and dtype is np.uint64:  # what PCG64 asks for
            state = _EMPTY_HASH.copy()  # quicker than a new one
            state.update(self.name)
            return np.frombuffer(state.digest(), _WORD)
        entropy = int.from_bytes(blake2b(self.name).digest())
        return np.random.SeedSequence(entropy).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        first = self.n_children_spawned
        self.n_children_spawned += n_children
        return [HashedSeed(self.name + child.to_bytes(8)) for child in range(first, first + n_children)]


def stream_key(seed: int, scenario: Setting, owner: str | None) -> bytes:
    """Names the streams of one estimator in one scenario, or of the DGP where ``owner`` is None."""
    return blake2b(json.dumps([seed, scenario.identity, owner]).encode(), digest_size=32).digest()


def generator(key: bytes, rep: int) -> Generator:
    seed: Any = HashedSeed(key + rep.to_bytes(8))
    return Generator(PCG64DXSM(seed))
