import numpy as np
import pytest
from scipy import stats

from simstudy.studies.error_laws import Normal, NormalMixture, StudentT

LOPSIDED = stats.Mixture([stats.Normal(mu=-1, sigma=0.5), stats.Normal(mu=2, sigma=3)], weights=[0.8, 0.2])


@pytest.mark.parametrize(
    ("ours", "scipys", "variance"),
    [
        (Normal(1, 2), stats.norm(1, 2), 4),
        (StudentT(3, 0.5), stats.t(3, scale=0.5), 0.75),
        (StudentT(2), stats.t(2), np.inf),
        (StudentT(1), stats.cauchy(), np.nan),
        (NormalMixture([0.8, 0.2], [-1, 2], [0.5, 3]), LOPSIDED, LOPSIDED.variance()),
    ],
)
def test_a_law_agrees_with_scipy(ours, scipys, variance):
    points = np.linspace(-9, 9, 37)
    np.testing.assert_allclose(ours.pdf(points), scipys.pdf(points), rtol=1e-12)
    np.testing.assert_allclose(ours.var(), variance)
    assert (
        stats.kstest(ours.rvs(size=20_000, random_state=np.random.default_rng(0)), scipys.cdf).pvalue > 1e-3
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Normal(scale=0), "scale must be a positive number"),
        (lambda: StudentT("3"), "df must be a positive number, not '3'"),
        (lambda: NormalMixture([0.5, 0.4], [0, 0], [1, 1]), "sum to 1"),
        (lambda: NormalMixture([0.5, 0.5], [0], [1, 1]), "one entry a component"),
    ],
)
def test_a_bad_law_names_its_fault(build, message):
    with pytest.raises(ValueError, match=message):
        build()
