"""The functions of the random studies. Each serves one data set or a block, as it indexes the last axis.

They fail on some data, and spoil their arguments, which must harm no other function. ``edit`` stands for an
edit of the code.
"""

import logging

import numpy as np

import simstudy as ss

# A test interrupts a run through this logger, which no fingerprint sees.
calls = logging.getLogger("crossing.calls")


def draw_one(rng, n, delta, edit):
    calls.debug("DGP")
    return rng.normal(size=n) + delta + edit


def draw_many(rng, size, n, delta, edit):
    calls.debug("DGP")
    return rng.normal(size=(size, n)) + delta + edit


def laid_out(form, number):
    """As one estimand, as a vector, or as both under names."""
    vector = np.stack([number, 0.8 * number], axis=-1)
    return {"scalar": number, "vector": vector, "named": {"a": number, "b": vector}}[form]


def first_entry(form, values):
    if form == "named":
        return values["a"]
    return values[..., 0] if form == "vector" else values


def truth_of_factor(delta, form, edit):
    return laid_out(form, np.float64(1 + delta + edit))


def truth_of_data(data, delta, form, edit):
    calls.debug("truth")
    truth = laid_out(form, 1 + delta + edit + data[..., -1] / 10)
    data *= np.nan
    return truth


def cleaned(data, fails, edit):
    calls.debug("step")
    if fails and np.any(data[..., 0] > 2.2):
        raise ArithmeticError("an outlier")
    return np.minimum(data, 2.5 + edit)


def centre(data, base, edit):
    value = base.mean(axis=-1) + 1 + edit
    base *= np.nan
    return value


def edge(data, base, q, fails):
    if fails and np.any(data[..., 4] * q > 1.3):
        raise LookupError("no edge")
    return 1 + q * base[..., 0] + (1 - q) * base[..., 1]


def weight(data, start):
    return start / (1 + data[..., 2] ** 2 / 10)


def held_out(data, fails):
    if fails and np.any(data[..., 5] < -1.8):
        raise ZeroDivisionError("nothing is left")
    return data[..., 4:6] ** 2


def noise_of(rng, data):
    return rng.normal(size=data.shape[:-1]) if data.ndim > 1 else rng.normal()


def tuned(data, start, k, form, fails, edit):
    calls.debug("fit")
    if fails and np.any(data[..., 1] * k > 2.8):
        raise ValueError("too far")
    value, se = start * k + edit, 0.2 + np.abs(data[..., 3]) / 3
    lost = np.where(fails & (data[..., 2] > 2), np.nan, 0.0)
    se = np.where(fails & (data[..., 3] < -1.8), np.nan, se)
    more = {"model": data[..., :2] * k, "info": {"third": data[..., 2].copy()}}
    data *= np.nan
    vector, errors = np.stack([value, value + lost], axis=-1), np.stack([se, 2 * se], axis=-1)
    if form == "named":
        return {"a": ss.Estimate(value, se=se, **more), "b": ss.Estimate(vector, se=errors)}
    if form == "vector":
        return ss.Estimate(vector, se=errors, **more)
    return ss.Estimate(value + lost, se=se, **more)


def tuned_as_list(data, start, k, form, fails, edit):
    returns = []
    for each in k:
        try:
            returns.append(tuned(data.copy(), start, each, form, fails, edit))
        except ValueError as error:
            returns.append(error)
    return returns


def tuned_as_arrays(data, start, k, form, fails, edit, axis):
    """``axis`` is that of the tuning points."""

    def joined(fits):
        value, se = (np.stack([getattr(fit, part) for fit in fits], axis) for part in ("value", "se"))
        if fits[0].model is None:
            return ss.Estimate(value, se=se)
        third = np.stack([fit.info["third"] for fit in fits], axis)
        return ss.Estimate(
            value, se, model=np.stack([fit.model for fit in fits], axis), info={"third": third}
        )

    fits = [tuned(data.copy(), start, each, form, fails, edit) for each in k]
    return {name: joined([fit[name] for fit in fits]) for name in "ab"} if form == "named" else joined(fits)


def weighted(data, weight, delta, form):
    """With an interval and a test of its own. Of named estimands it has only one."""
    value, width, p = weight + delta / 4, 0.5 + data[..., 0] ** 2, np.exp(-3 * data[..., 1] ** 2)
    if form == "vector":
        value, width, p = (np.stack([x, 0.8 * x], axis=-1) for x in (value, width, p))
    fit = ss.Estimate(value, ci=(value - width, value + width / 2), p=p)
    return {"a": fit} if form == "named" else fit


def noisy(data, rng, form, fails):
    """It shows its random number as ``info``."""
    noise = noise_of(rng, data)
    if fails and np.any(data[..., 3] > 2.3):
        raise OverflowError("too large")
    values = laid_out(form, 1 + data[..., 0] / 2 + noise / 10)
    info = {"noise": noise}
    return values | {"info": info} if form == "named" else ss.Estimate(values, info=info)


def error_loss(estimates, truths, form, edit):
    calls.debug("loss")
    return np.abs(first_entry(form, estimates) - first_entry(form, truths)) + edit


def test_loss(estimates, truths, data, held_out, delta, form):
    value = (first_entry(form, estimates) - 1.6 * held_out.mean(axis=-1)) ** 2 + data[..., 0] + delta
    data *= np.nan
    return value


def model_loss(estimates, truths, model, se, base, form):
    return np.abs(model.sum(axis=-1) - base[..., 0]) + first_entry(form, se)


def random_loss(estimates, truths, data, rng, form):
    return first_entry(form, estimates) ** 2 + noise_of(rng, data)


def upper_error(estimate, truth):
    return np.quantile(estimate - truth, 0.9)
