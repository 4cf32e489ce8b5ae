"""A trial with two arms and a covariate, whose effect is estimated with more or less adjustment."""

import numpy as np
from scipy.special import ndtr

import simstudy as ss

Trials = tuple[np.ndarray, np.ndarray]


@ss.vectorized
def draw(rng: np.random.Generator, size: int, n: int, effect: float, slope: float) -> Trials:
    """The covariate and the outcome, each by replication, arm and patient."""
    x = rng.normal(size=(size, 2, n))
    return x, slope * x + np.array([[0], [effect]]) + rng.logistic(size=x.shape)


def truth(effect: float) -> float:
    return effect


@ss.vectorized
def pooled_slope(data: Trials) -> np.ndarray:
    x, y = data
    centred = x - x.mean(axis=2, keepdims=True)
    return (centred * y).sum(axis=(1, 2)) / (centred**2).sum(axis=(1, 2))


def _difference(outcome: np.ndarray) -> ss.Estimate:
    means, variances = outcome.mean(axis=-1), outcome.var(axis=-1, ddof=1) / outcome.shape[-1]
    value, se = means[..., 1] - means[..., 0], np.sqrt(variances.sum(axis=-1))
    return ss.Estimate(value, se=se, p=2 * ndtr(-np.abs(value) / se))


@ss.vectorized
def unadjusted(data: Trials) -> ss.Estimate:
    return _difference(data[1])


@ss.vectorized
def adjusted(data: Trials, fitted: np.ndarray, weight: float) -> ss.Estimate:
    x, y = data
    return _difference(y - weight * fitted[:, None, None] * x)


def adjusted_one_by_one(data: Trials, fitted: float, weight: float) -> ss.Estimate:
    x, y = data
    return _difference(y - weight * fitted * x)


@ss.vectorized
def absolute_error(estimates: np.ndarray, truths: np.ndarray) -> np.ndarray:
    return np.abs(estimates - truths)


def q90(estimate: np.ndarray, truth: np.ndarray) -> float:
    return np.quantile(np.abs(estimate - truth), 0.9)
