"""Repeats the search of ``ss.solve`` on binomial counts, for coverages that level off near the target."""

import numpy as np
from scipy import optimize, special

from simstudy.api.solving.search import Observation, Search
from simstudy.measures.builtin import MEASURES

# Our own designs: the coverage as a function of n, the target, and the bounds.
LEVELLING = {
    "A z interval with an estimated SD": (lambda n: 2 * special.stdtr(n - 1, 1.96) - 1, 0.94, (5, 500)),
    "0.95 - 1.5 / n": (lambda n: 0.95 - 1.5 / n, 0.94, (10, 5000)),
    "0.95 - 0.3 / n": (lambda n: 0.95 - 0.3 / n, 0.945, (5, 1000)),
    "0.95 - 0.3 exp(-n / 15)": (lambda n: 0.95 - 0.3 * np.exp(-n / 15), 0.94, (5, 1000)),
}


def limits(curve, target, bounds, rng):
    search, hits = Search("n", *bounds, True, MEASURES["coverage"], target, 20_000), {}
    rounds = search.rounds()
    try:
        while True:
            for n, reps in next(rounds).items():
                so_far = search.seen[n].reps if n in search.seen else 0
                hits[n] = hits.get(n, 0) + rng.binomial(reps - so_far, curve(n))
                share = hits[n] / reps
                search.seen[n] = Observation(share, np.sqrt(share * (1 - share) / reps), reps, reps)
    except StopIteration as end:
        return end.value.lower, end.value.upper


def share_covered(name, repeats):
    curve, target, bounds = LEVELLING[name]
    exact, rng = optimize.brentq(lambda n: curve(n) - target, *bounds), np.random.default_rng(1)
    lower, upper = np.array([limits(curve, target, bounds, rng) for _ in range(repeats)]).T
    return float(((lower <= exact) & (exact <= upper)).mean())
