"""The formulas of docs/measures.md, for one cell at a time."""

import numpy as np


def se(x):
    return x.std(ddof=1) / len(x) ** 0.5 if len(x) > 1 else np.nan


def mean(x):
    return (x.mean(), se(x)) if len(x) else (np.nan, np.nan)


def share(events):
    p = events.mean() if len(events) else np.nan
    return p, np.sqrt(p * (1 - p) / max(len(events), 1))


def root(value, error):
    return np.sqrt(value), error / (2 * np.sqrt(value))


def median(x):
    if len(x) < 2:
        return (x[0] if len(x) else np.nan), np.nan
    width = min(1.959963984540054 * len(x) ** 0.5, len(x) - 1)
    low, high = np.quantile(x, 0.5 + np.array([-0.5, 0.5]) * width / (len(x) - 1))
    return np.median(x), (high - low) / width * len(x) ** 0.5 / 2


def measures(cell, reference=None):
    """``cell`` has arrays over the replications. What has no value is left out, or NaN."""
    is_ok = cell["status"] == "ok"
    t, truth, s, lower, upper, p = (
        cell[x][is_ok] for x in ("estimate", "truth", "se", "lower", "upper", "p")
    )
    has_se, has_interval, has_p = np.isfinite(s), np.isfinite(lower), np.isfinite(p)
    rejects = p[has_p] <= 0.05 if has_p.any() else ((lower > 0) | (upper < 0))[has_interval]
    counts = {
        "n_ok": is_ok.sum(),
        "n_failed": (~is_ok).sum(),
        "n_missing": 0,
        "n_stopped": cell["n_stopped"],
        "n_se": has_se.sum(),
        "n_interval": has_interval.sum(),
        "n_test": len(rejects),
    }
    found = {name: mean(cell[name][np.isfinite(cell[name])]) for name in cell if name.startswith("info_")}
    if size := len(t):
        e = t - truth
        d, centre = e - e.mean(), truth + e.mean()
        spread = np.sqrt((d**2).sum() / (size - 1))
        found |= {
            "mean_estimate": mean(t),
            "bias": mean(e),
            "relative_bias": mean(e / np.where(truth == 0, np.nan, truth)),
            "median_bias": median(e),
            "median_abs_error": median(np.abs(e)),
            "empirical_se": (spread, se(d**2) / (2 * spread)),
            "mse": mean(e**2),
            "rmse": root(*mean(e**2)),
            "model_se": root(*mean(s[has_se] ** 2)),
            "coverage": share(((lower <= truth) & (truth <= upper))[has_interval]),
            "bias_eliminated_coverage": share(((lower <= centre) & (centre <= upper))[has_interval]),
            "miss_below": share((upper < truth)[has_interval]),
            "miss_above": share((lower > truth)[has_interval]),
            "interval_width": mean((upper - lower)[has_interval]),
            "rejection_rate": share(rejects),
        }
        model = found["model_se"][0]
        of_se = np.where(has_se, s**2 / model**2 - 1, 0) * size / has_se.sum()
        found["se_ratio"] = model / spread, model / spread * se(of_se - d**2 / spread**2) / 2
    if reference is not None:
        found |= ratios(cell, reference)
    return counts | {
        name + end: x for name in found for end, x in zip(("", "_mcse"), found[name], strict=True)
    }


def ratios(cell, reference):
    count = min(len(cell["status"]), len(reference["status"]))
    both = (cell["status"][:count] == "ok") & (reference["status"][:count] == "ok")
    if not both.any():
        return {}
    own, theirs = ((x["estimate"] - x["truth"])[:count][both] for x in (cell, reference))

    def ratio(above, below, divisor):
        top, bottom = above.sum() / divisor, below.sum() / divisor
        return top / bottom, top / bottom * se(above / top - below / bottom)

    return {
        "efficiency": ratio(theirs**2, own**2, len(own)),
        "relative_precision": ratio((theirs - theirs.mean()) ** 2, (own - own.mean()) ** 2, len(own) - 1),
    }


def mse_difference(first, second, is_paired):
    """With its error. Each side is taken over its own usable replications."""
    values, influences = [], np.zeros((2, max(len(first["status"]), len(second["status"]))))
    for cell, influence in zip((first, second), influences, strict=True):
        (usable,) = np.nonzero(cell["status"] == "ok")
        squares = (cell["estimate"] - cell["truth"])[usable] ** 2
        values.append(mean(squares)[0])
        influence[usable] = (squares - values[-1]) / np.sqrt(len(usable) * (len(usable) - 1))
        influence *= 1 if len(usable) > 1 else np.nan
    terms = influences[0] - influences[1] if is_paired else influences
    return values[0] - values[1], np.sqrt((terms**2).sum())
