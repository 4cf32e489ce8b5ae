"""Random small studies that cross the engine's features. ``scripts/cross_features.py`` tries more seeds."""

import shutil

import pytest

from tests.crossing.histories import check_history


@pytest.mark.parametrize("seed", [*range(8), 153])
def test_every_number_is_that_of_a_plain_loop(tmp_path, seed):
    check_history(seed, tmp_path)


@pytest.mark.skipif(shutil.which("Rscript") is None, reason="needs R")
@pytest.mark.parametrize("seed", [8, 9])
def test_and_so_with_functions_in_r(tmp_path, seed):
    check_history(seed, tmp_path, runs=2, with_r=True)
