"""What newer Pythons do differently: annotations that are evaluated late, and other bytecode."""

import re
import sys

import pytest

import simstudy as ss
from simstudy.engine.fingerprint.objects import Fingerprint
from tests.framework.support import assert_same

LATE_ANNOTATIONS = """
import dataclasses, functools, threading, typing
import simstudy as ss
if typing.TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray

@dataclasses.dataclass
class Sample:
    x: NDArray[float]
    earlier: Sample | None = None

class Pair(typing.NamedTuple):
    low: NDArray
    high: float

def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options):
        return function(*arguments, **options)
    return wrapper

def draw(rng: Generator, n: int) -> Sample:
    return Sample(rng.normal(size=n))

@logged
def middle(data: Sample, weight: NDArray = 0.5) -> NDArray:
    pair = Pair(data.x.min(), data.x.max())
    return weight * pair.low + (1 - weight) * pair.high

def error(estimates: NDArray, truths: NDArray) -> NDArray:
    return abs(estimates - truths)

def truth(n: NDArray) -> NDArray:
    return 0.0

study = ss.Study(draw, factors={"n": [5]}, truth=truth, estimators={"middle": middle}, losses={"e": error})
"""


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once before 3.14")
def test_annotations_may_name_what_only_a_type_checker_imports():
    script = {"__name__": "__main__"}
    exec(LATE_ANNOTATIONS, script)
    in_workers = ss.run(script["study"], 5, workers=1)
    assert in_workers.summary().n_ok.min() == 5
    assert_same(in_workers, ss.run(script["study"], 5, backend="serial"))


def digest_of(source):
    script = {"__name__": "script"}
    exec(source, script)
    fingerprint = Fingerprint()
    fingerprint.add("f", script["f"])
    return fingerprint.digest()


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        ("return x + 1", "1", "2"),  # 3.14 has an instruction for small integers,
        ("return x[1:3]", "3", "4"),  # keeps slices as constants,
        ("return all(z > 0 for z in x)", "all", "any"),  # and inlines these two
        ("return x - y", "x - y", "y - x"),  # 3.13 loads two variables in one instruction
        ("try: y()\n    except OSError: return 0\n    return x", "OSError", "KeyError"),
        ("if x:\n        y()\n        y()\n    return x", "    y()\n    return", "y()\n    return"),
        ("return x < y", "<", "<="),
        ("return f'{x!r}'", "!r", "!s"),
        ("return sorted(x, key=y)", "key", "reverse"),
        ("return [z * y for z in x]", "z * y", "z * x"),
        ("from math import floor as g; return g(x)", "floor", "ceil"),
    ],
)
def test_an_edit_is_seen_in_this_pythons_bytecode_and_new_names_are_not(body, old, new):
    source = f"def f(x, y):\n    {body}"
    assert digest_of(source) != digest_of(source.replace(body, body.replace(old, new)))
    renamed = re.sub(r"\bx\b", "sample", source).replace(":\n", ':\n    """Told."""\n\n    # Why\n', 1)
    assert digest_of(source) == digest_of(renamed)


@pytest.mark.parametrize(
    ("joined", "wrapped"),
    [
        ("return max(x, y)", "return max(\n x,\n y,\n )"),
        ("a, b = x; return [a - z for z in b if y]", "a, b = x\n    return [\n a - z\n for z in b\n if y\n]"),
        ("return max(x, y) if x else min(y, x)", "return (max(x,\n y) if x\n else min(y,\n x))"),
    ],
)
def test_wrapping_a_line_is_no_edit(joined, wrapped):
    assert digest_of(f"def f(x, y):\n    {joined}") == digest_of(f"def f(x, y):\n    {wrapped}")
