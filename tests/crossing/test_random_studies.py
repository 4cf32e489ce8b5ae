"""Random small studies that cross the engine's features. ``scripts/cross_features.py`` tries more seeds."""

import pytest

from tests.crossing.histories import check_history


@pytest.mark.parametrize("seed", range(8))
def test_every_number_is_that_of_a_plain_loop(tmp_path, seed):
    check_history(seed, tmp_path)
