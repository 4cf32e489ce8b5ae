"""Process-wide state through which one call could reach the next: random generators and error settings."""

import os
import random
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from simstudy.engine.process.accelerate import one_accelerate_thread
from simstudy.engine.process.settings import Settings
from simstudy.study.seeds import GENERATOR_TYPES, GLOBAL_GENERATORS, HashedSeed
from simstudy.system.threads import ONE_THREAD


class GlobalState:
    """The global generators, those that the study's code holds, and NumPy's and Python's warning settings."""

    def __init__(self, held: Mapping[str, Sequence[Any]], settings: Settings) -> None:
        self._held, self._settings = held, settings
        self._filters: list[Any] = []

    def reset(self, key: bytes, rep: int, owners: Sequence[str]) -> None:
        """Seed the generators, and undo any change to the warning settings."""
        seed_generators(key, rep, {owner: self._held.get(owner, ()) for owner in owners})
        np.seterr(**self._settings.numpy_errors)
        if warnings.filters != self._filters:
            self._settings.set_warning_filters()
            self._filters = list(warnings.filters)

    def snapshot(self) -> list[Any]:
        return [generator_states(), np.geterr(), list(warnings.filters)]

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Put everything back afterwards."""
        held = [g for generators in self._held.values() for g in generators if isinstance(g, GENERATOR_TYPES)]
        with generators_borrowed(held), warnings.catch_warnings(), np.errstate():
            yield


def seed_generators(key: bytes, rep: int, held: Mapping[str, Sequence[Any]]) -> None:
    """Make the global generators and the held ones a function of the stream's key and the replication."""
    for owner, generators in [(None, GLOBAL_GENERATORS), *held.items()]:
        for index, generator in enumerate(generators):
            seed: Any = HashedSeed(repr((owner, index, rep)).encode() + key)
            if isinstance(generator, np.random.BitGenerator):
                _restore(generator, _state(type(generator)(seed)))  # which decides its children too
            else:
                words = seed.generate_state(4, np.uint64)
                generator.seed(words.tobytes() if isinstance(generator, random.Random) else words.view("<u4"))


@contextmanager
def generators_borrowed(held: Sequence[Any] = ()) -> Iterator[None]:
    states = [(generator, _state(generator)) for generator in (*GLOBAL_GENERATORS, *held)]
    try:
        yield
    finally:
        for generator, state in states:
            _restore(generator, state)


def generator_states() -> list[Any]:
    return [_comparable(_state(generator)) for generator in GLOBAL_GENERATORS]


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.__getstate__()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.__setstate__(state)


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return [_comparable(entry) for entry in state.values()]
    return state.tobytes() if isinstance(state, np.ndarray) else state


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """The search takes milliseconds, and need be repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """In this process: the libraries that are loaded, and through the environment those that load later."""
    before = {name: os.environ.get(name) for name in ONE_THREAD}
    os.environ.update(ONE_THREAD)
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1), one_accelerate_thread():
            yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
