"""Repeat `ss.solve` for sample sizes that are known exactly: python scripts/solve_coverage.py

The intervals should cover 92 to 98% of the time, and the error should be within 1.3 times the least possible.
Where the measure levels off there are fewer repeats, so the range is a little wider.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

import simstudy as ss

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.results.repeated_searches import LEVELLING, share_covered

REPEATS, EFFECTS, BUDGETS = 200, [0.3, 0.5, 0.8], [2000, 20_000]


@ss.vectorized
def t_statistic(rng: np.random.Generator, size: int, n: int, d: float, repeat: int) -> np.ndarray:
    return rng.normal(d * (n / 2) ** 0.5, size=size) / np.sqrt(rng.chisquare(2 * n - 2, size) / (2 * n - 2))


@ss.vectorized
def t_test(data: np.ndarray, n: int) -> ss.Estimate:
    return ss.Estimate(p=2 * special.stdtr(2 * n - 2, -np.abs(data)))


def exact_size(d: float) -> float:
    def power(n: float) -> float:
        return stats.nct.sf(stats.t.ppf(0.975, 2 * n - 2), 2 * n - 2, d * (n / 2) ** 0.5)

    return optimize.brentq(lambda n: power(n) - 0.8, 5, 200)


def main() -> int:
    study = ss.Study(t_statistic, {"n": [10], "d": EFFECTS, "repeat": range(REPEATS)}, None, {"t": t_test})
    exact, is_met = np.array([exact_size(d) for d in EFFECTS])[:, None, None], True
    print("| `reps` | Coverage | Error in log n, over 1.02 / √reps |\n|---|---|---|")
    for reps in BUDGETS:
        found = ss.solve(study, "n", between=(5, 500), reps=reps, backend="serial")
        coverage = float(((found.lower <= exact) & (exact <= found.upper)).mean())
        error = float(np.sqrt((np.log(found.value / exact) ** 2).mean())) / (1.02 / reps**0.5)
        print(f"| {reps:,} | {coverage:.1%} | {error:.2f} |", flush=True)
        is_met = is_met and 0.92 <= coverage <= 0.98 and error <= 1.3
    print("\n| Coverage as a function of n | Target | Coverage of the limits |\n|---|---|---|")
    for name, (_, target, _) in LEVELLING.items():
        coverage = share_covered(name, 2 * REPEATS)
        print(f"| {name} | {target} | {coverage:.1%} |", flush=True)
        is_met = is_met and 0.91 <= coverage <= 0.985
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
