"""Runs every kernel of the estimators on small samples of awkward sizes. test_jit.py starts it.

It needs NUMBA_BOUNDSCHECK=1, and an empty cache: only then does a kernel that another calls show that it was
compiled. A new kernel that no fit below reaches makes it fail.
"""

import importlib
import pkgutil
import sys
import warnings

import numpy as np
from numba.extending import is_jitted

from simstudy import estimators
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.partially_linear import adapt, arrange, backfit


def require_the_check():
    @kernel
    def past_the_end(values):
        return values[len(values)]

    try:
        past_the_end(np.zeros(9)[:3])
    except IndexError:
        return
    sys.exit("bounds are not being checked")


def partially_linear(rng, n):
    X, Z = (
        rng.normal(size=(n, 2)),
        np.column_stack([rng.random(n), rng.lognormal(0, 2, n), rng.integers(5, size=n)]),
    )
    y = X[:, 0] + np.sin(5 * Z[:, 0]) + rng.choice([-4, 0, 4], n) + 0.2 * rng.normal(size=n)
    for fit in (estimators.fit_partially_linear, estimators.fit_partially_linear_additive):
        fit(y, X, Z).predict(X, 1.2 * Z - 0.1)
        given = fit(y, X, Z[:, :1], bandwidth=0.2)
    given.adapt()
    given.adapt(a=0.5, b=0.01)
    fit(X[:, 0] + rng.standard_t(2, n), X, Z).adapt()
    sweep = backfit(arrange(y, X, Z[:, :1]), np.array([[0.1], [0.3]]))
    adapt(sweep, np.array([0, 1]), a=np.array([0.5, 0.1]), b=np.array([0.01, 0.3]))
    for fit in (estimators.fit_partially_linear, estimators.fit_partially_linear_additive):
        fit(np.tile(y, 6), np.tile(X, (6, 1)), rng.random((6 * n, 2)))  # enough rows to be binned


def index_models(rng, n):
    X = np.column_stack([rng.normal(size=(n, 3)), rng.integers(2, size=n)])
    y = np.sin(X @ [1, 1, 0, 1]) + 0.5 * X[:, 2] ** 2 + 0.2 * rng.normal(size=n)
    for loss in ("huber", "squared", "bisquare", "quantile"):
        estimators.fit_single_index(y, X, loss=loss).predict(2 * X)
    estimators.fit_single_index(y, X[:, :2])
    estimators.fit_projection_pursuit(y, X).predict(2 * X)
    for degree in (1, 2):
        estimators.fit_projection_pursuit(y, X[:, :3], n_terms=2, degree=degree, n_intervals=3, min_angle=80)


def nonignorable(rng, n):
    x, z = rng.normal(size=n), rng.random((n, 2))
    eta = 0.3 * x + np.sin(9 * z[:, 0])
    # The mechanisms index no array, so one serves for all.
    for family, y, options in [
        ("gaussian", eta + rng.gamma(2, 0.3, n), {}),
        ("gamma", rng.gamma(4, np.exp(eta) / 4), {}),
        ("gamma", np.exp(eta + rng.normal(size=n) * np.exp(0.5 * x) / 3), {}),
        ("poisson", rng.poisson(rng.gamma(2, np.exp(eta))), {}),
        ("poisson", np.floor(5 * np.exp(eta) + 2 * rng.random(n)) * (rng.random(n) < 0.9), {}),
        ("binomial", np.floor(8 / (1 + np.exp(-eta)) + rng.random(n)), {"trials": 8}),
        ("negative_binomial", rng.poisson(rng.gamma(2, np.exp(eta))), {"size": 2}),
        ("binomial", rng.binomial(20, rng.beta(5 * np.exp(eta), 5)), {"trials": 20}),
        ("bernoulli", rng.binomial(1, 1 / (1 + np.exp(-eta))), {}),
    ]:
        is_seen = y / y.std() + 2 * np.cos(6 * z[:, 1]) > rng.logistic(size=n)
        y = np.where(is_seen, y, np.nan)
        estimators.fit_nonignorable(y, x, z, family=family, mechanism="logistic", **options)


def kernels_not_run():
    """Those that are inlined are checked as a part of their callers."""
    for found in pkgutil.walk_packages(estimators.__path__, "simstudy.estimators."):
        for name, value in vars(importlib.import_module(found.name)).items():
            is_own = is_jitted(value) and value.__module__ == found.name
            if is_own and not value.signatures and value.targetoptions.get("inline") != "always":
                yield f"{found.name}.{name}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    require_the_check()
    for size in (97, 251):
        for run in (partially_linear, index_models, nonignorable):
            run(np.random.default_rng(size), size)
    if missed := list(kernels_not_run()):
        sys.exit(f"no fit here reaches {', '.join(missed)}")
