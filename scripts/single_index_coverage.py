"""Check the single index's default inference by simulation: python scripts/single_index_coverage.py [REPS]

It prints the coverage of 95% intervals, averaged over the coefficients, with its largest Monte Carlo error
and its range over the designs. Then it prints how often the test of a flat link rejects. A fit that is
refused, or gives no interval, counts as a miss. All the designs are ours.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simstudy.estimators import fit_single_index
from simstudy.estimators.single_index import single_index_search

LOSSES = ("squared", "huber", "bisquare", "quantile")


class Design(NamedTuple):
    covariates: Callable[[np.random.Generator, int], np.ndarray]
    beta: list[float]
    link: Callable[[np.ndarray], np.ndarray]
    sigma: float


def normal(d: int, correlation: float = 0) -> Callable[[np.random.Generator, int], np.ndarray]:
    root = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(d))
    return lambda rng, n: rng.normal(size=(n, d)) @ root.T


def with_dummies(rng: np.random.Generator, n: int) -> np.ndarray:
    """One dummy marks half of the rows, and the other 6% of them."""
    return np.column_stack([rng.random(n) < 0.5, rng.normal(size=(n, 2)), rng.permutation(n) < 0.06 * n])


def survey(rng: np.random.Generator, n: int) -> np.ndarray:
    """A skewed column, a five-point scale, a uniform column and a dummy."""
    return np.column_stack(
        [rng.gamma(4, 0.5, n), rng.integers(-2, 3, n), rng.uniform(-2, 2, n), rng.random(n) < 0.3]
    )


def clinic(rng: np.random.Generator, n: int) -> np.ndarray:
    """Columns in very different units: an age, a blood pressure, a concentration and a dummy."""
    age = rng.uniform(20, 80, n)
    pressure = 100 + 0.5 * age + 15 * rng.normal(size=n)
    return np.column_stack([age, pressure, rng.lognormal(-2, 0.4, n), rng.random(n) < 0.4])


DESIGNS = {
    "sine bump": Design(
        lambda rng, n: rng.random((n, 3)), [3**-0.5] * 3, lambda u: np.sin(np.pi * (u - 0.391) / 0.95), 0.1
    ),
    "tanh": Design(normal(4), [0.7, 0.5, -0.5, 0], lambda u: 2 * np.tanh(u), 0.5),
    "noisy line": Design(normal(3), [0.6, 0.6, 0.5], lambda u: u, 1),
    "square, d = 10": Design(
        lambda rng, n: rng.uniform(-1.73, 1.73, (n, 10)), [0.6, -0.6, 0.3, 0.3, *[0] * 6], np.square, 0.5
    ),
    "dummies": Design(with_dummies, [0.5, 0.6, 0.5, 0.4], lambda u: u + np.sin(u), 0.5),
    "valley": Design(normal(2), [0.5, 0.9], lambda u: np.sqrt(0.3 + 2 * u * u), 0.4),
    # No part of the method was chosen by its results on the designs below. Keep it so.
    "untuned: growth": Design(normal(4, 0.3), [0.5, -0.4, 0.3, 0.1], lambda u: np.exp(0.8 * u), 0.3),
    "untuned: logistic": Design(survey, [0.4, 0.3, -0.5, 0.6], lambda u: 4 / (1 + np.exp(1 - 1.5 * u)), 0.5),
    "untuned: S-curve": Design(normal(6, 0.2), [1, -0.5, 0.5, 0.3, 0, 0], lambda u: 2 * np.arctan(u), 0.7),
    "untuned: cosine": Design(lambda rng, n: rng.beta(2, 2, (n, 3)), [4, -3, 2], np.cos, 0.25),
    "untuned: hill": Design(normal(2, -0.4), [1, 0.4], lambda u: 3 / (1 + u * u), 0.4),
    "untuned: clinic": Design(clinic, [0.03, 0.02, 6, 0.4], lambda u: np.logaddexp(0, 2 * (u - 5)), 0.4),
}

# Each takes the stream and the standardised covariates.
ERRORS = {
    "equal": lambda rng, Z: rng.normal(size=len(Z)),
    "rising in x1": lambda rng, Z: rng.normal(size=len(Z)) * np.exp(0.5 * Z[:, 0].clip(-2.5, 2.5)),
    "V in x2": lambda rng, Z: rng.normal(size=len(Z)) * (0.4 + 0.75 * np.abs(Z[:, 1])),
    "exponential": lambda rng, Z: rng.exponential(size=len(Z)) - 1,
}


def coverage(design: Design, errors: str, n: int, reps: int) -> np.ndarray:
    """The share of the coefficients that are covered, for each replication and loss."""
    rng, covered = np.random.default_rng([n, list(ERRORS).index(errors)]), np.zeros((reps, len(LOSSES)))
    beta = np.array(design.beta) / np.linalg.norm(design.beta)
    for rep in range(reps):
        X = design.covariates(rng, n)
        noise = ERRORS[errors](rng, (X - X.mean(axis=0)) / X.std(axis=0))
        search = single_index_search(design.link(X @ design.beta) + design.sigma * noise, X)
        for place, loss in enumerate(LOSSES):
            try:
                fit = search.fit(loss=loss)
            except ValueError:
                continue
            low, high = fit.conf_int().T
            truth = beta * np.sign(np.cov(fit.index_values, X @ beta)[0, 1])
            covered[rep, place] = np.mean((low <= truth) & (truth <= high))
    return covered


def rejection_rate(link: Callable[[np.ndarray], np.ndarray], errors: str, n: int, d: int, reps: int) -> float:
    rng, rejected = np.random.default_rng([n, d]), 0
    for _ in range(reps):
        X = rng.normal(size=(n, d))
        y = link(X.sum(axis=1) / d**0.5) + ERRORS[errors](rng, X)
        rejected += fit_single_index(y, X).flat_pvalue <= 0.05
    return rejected / reps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reps", nargs="?", type=int, default=1000, help="replications a cell")
    reps = parser.parse_args().reps
    warnings.simplefilter("ignore", RuntimeWarning)

    print(f"Coverage under the losses {', '.join(LOSSES)}: at n = 200 | at n = 400")
    shares: dict[str, list[np.ndarray]] = {errors: [] for errors in ERRORS}
    for name, design in DESIGNS.items():
        for errors in ERRORS:
            covered = np.array([coverage(design, errors, n, reps) for n in (200, 400)])
            shares[errors].extend(covered.mean(axis=1))
            cells = [" ".join(f"{share:.3f}" for share in row) for row in covered.mean(axis=1)]
            mcse = covered.std(axis=1).max() / reps**0.5
            print(f"{name:22}{errors:14}{' | '.join(cells)}  ± {mcse:.3f}", flush=True)

    print("\nThe range over designs and sizes, for each loss")
    for errors, rows in shares.items():
        print(f"{errors:14}" + " | ".join(f"{min(each):.3f} to {max(each):.3f}" for each in np.array(rows).T))

    print("\nShare of Huber fits that reject a flat link: at d = 2, 5 and 10, with n = 200")
    for name, link, errors in [
        *(("flat", np.zeros_like, errors) for errors in ERRORS),
        ("u / 2", lambda u: u / 2, "equal"),
        ("u² / 2", lambda u: u * u / 2, "equal"),
    ]:
        cells = [f"{rejection_rate(link, errors, 200, d, reps):.3f}" for d in (2, 5, 10)]
        print(f"{name:22}{errors:14}{' '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
