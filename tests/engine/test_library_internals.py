"""What the engine assumes of its libraries' insides. A new version that breaks one of these needs a look."""

import io
import pickle
import subprocess
import sys
import textwrap

import cloudpickle
import pytest

from simstudy.engine.fingerprint.bytecode import Import, read_code


def test_cloudpickle_takes_a_functions_globals_from_globals_ref():
    namespace = {"__name__": "scratch"}
    exec("def get(): return 1", namespace)
    file = io.BytesIO()
    pickler = cloudpickle.Pickler(file)
    pickler.globals_ref[id(namespace)] = {"marker": 7}
    pickler.dump(namespace["get"])
    assert pickle.loads(file.getvalue()).__globals__["marker"] == 7


def reading_of(source):
    namespace = {}
    exec(textwrap.dedent(source), namespace)
    return read_code(namespace["f"].__code__)


def test_the_bytecode_shows_globals_imports_keywords_and_sets():
    reading = reading_of(
        """
        def f(x):
            from .helpers import trim
            return (a if x else b).size, [np.linalg.qr(y, mode="r") for y in {x, 1}]
        """
    )
    assert set(reading.references) == {("np", "linalg", "qr"), ("a",), ("b",)}
    assert reading.imports == [Import("helpers", 1, ("trim",))]
    assert {"mode", "r"} <= set(reading.strings) and reading.makes_sets
    assert not reading_of("def f(x): return x in {'a', 'b'}").makes_sets


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("def f(x): m = x + 1; return m", "def f(data): mu = data + 1; return mu", True),
        (
            "def f(x): a = 1; b = 2; return lambda: a - b",
            "def f(x): z = 1; b = 2; return lambda: z - b",
            True,
        ),
        (
            "def f(x): a = 1; b = 2; return lambda: a - b",
            "def f(x): a = 1; b = 2; return lambda: b - a",
            False,
        ),
        ("def f(a, b): return a - b", "def f(b, a): return a - b", False),
        ("def f(x): return g(x) - h(x) * g(x)", "def f(x): return g(x) - h(x) * h(x)", False),
        ("def f(x): return (g if x else h).a", "def f(x): return g if x else h.a", False),
        ("def f(x): return x.real", "def f(x): return x.imag", False),
        ("def f(*a, **k): return a", "def f(*a, **k): return k", False),
        ("def f(*a): return a", "def f(**a): return a", False),
    ],
)
def test_the_reading_ignores_the_names_of_variables_and_nothing_else(first, second, is_same):
    assert (reading_of(first).lines == reading_of(second).lines) == is_same


def test_a_worker_loads_no_heavy_library():
    code = "import sys, simstudy.engine.backends.worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"xarray", "pandas", "scipy", "matplotlib", "numba", "hydra"} & set(loaded)
