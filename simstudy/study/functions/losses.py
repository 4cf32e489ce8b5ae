"""Losses, with their arguments checked."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from simstudy.study.errors import StudyError
from simstudy.study.functions.binding import arguments_of, signature_of
from simstudy.study.functions.marks import marks_of
from simstudy.study.functions.methods import Estimator, Steps, steps_behind

# What a loss may ask for of the fit that it scores.
OF_THE_FIT = ("model", "se", "lower", "upper", "p")


@dataclass(frozen=True)
class Loss:
    """``function(estimates, truths, ...)``, and what else it takes. ``block`` is None unless it
    is vectorised.

    ``ambiguous`` has the factors and steps that it takes whose names could also mean a part of the fit.
    """

    function: Callable[..., Any]
    of_the_fit: tuple[str, ...]
    factors: tuple[str, ...]
    steps: tuple[str, ...]
    ambiguous: tuple[str, ...]
    takes_data: bool
    takes_rng: bool
    block: int | None


def read_loss(name: str, function: Any, factors: Collection[str], steps: Steps, has_truth: bool) -> Loss:
    who = f"losses.{name}"
    try:
        signature_of(function).bind_partial(None, None)
    except TypeError:
        raise StudyError(f"{who} must be a function of (estimates, truths)") from None
    except ValueError:  # some built-ins do not describe themselves
        pass
    arguments = arguments_of(who, function, first="the estimates", positional=2)
    arguments.require_supplied(who, ["data", "rng", *OF_THE_FIT, *steps, *factors])
    if not has_truth and not arguments.to_fill:
        raise StudyError(f"{who} compares estimates with the truth, but the study has none")
    own_factors = tuple(factor for factor in factors if factor in arguments.required)
    own_steps = tuple(step for step in arguments.to_fill if step in steps)
    return Loss(
        function,
        of_the_fit=tuple(
            x for x in OF_THE_FIT if x in arguments.to_fill and x not in own_factors + own_steps
        ),
        factors=own_factors,
        steps=own_steps,
        ambiguous=tuple(x for x in OF_THE_FIT if x in own_factors + own_steps),
        takes_data="data" in arguments.to_fill,
        takes_rng="rng" in arguments.to_fill,
        block=marks_of(function).block,
    )


def require_steps_settled(losses: Mapping[str, Loss], estimator: Estimator, steps: Steps) -> None:
    """A loss gets a step as the fit that it scores has chosen it, so there must be such a choice."""
    users = {name: loss for name, loss in losses.items() if loss.steps}
    grids = {id(grid): grid for grid in estimator.points}.values() if users else ()
    for point in (point for grid in grids for point in grid):
        chosen = set(steps_behind(steps, estimator.method.steps, point))
        for name, loss in users.items():
            waiting = [step for step in loss.steps if step not in chosen]
            while waiting:
                step = waiting.pop()
                if None not in steps[step] or steps[step][None].parameters:
                    raise StudyError(
                        f"losses.{name} needs the step {step!r}, which has alternatives or a sweep, but "
                        f"estimator {estimator.name!r} does not use it and so chooses none. Give the loss a "
                        "step of its own, or pass the value as ss.Estimate(model=...)"
                    )
                waiting += [used for used in steps[step][None].steps if used not in chosen]
