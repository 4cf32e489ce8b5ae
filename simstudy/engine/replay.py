"""Makes one replication again, in this process."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from simstudy.engine.backends.local import ready_here
from simstudy.engine.execute.binding import Bound, Scenario
from simstudy.engine.execute.caller import Caller, Guard
from simstudy.engine.execute.data import DataSets
from simstudy.engine.execute.errors import RunStopped, StepFailed
from simstudy.engine.execute.global_state import GlobalState
from simstudy.engine.execute.memory import Memory
from simstudy.engine.execute.vectorized import stacks
from simstudy.engine.execute.vectorized.blocks import block_around, narrowed, parts_of
from simstudy.engine.fingerprint.study import StudyFingerprint
from simstudy.engine.process.marker import marker_in
from simstudy.engine.process.setup import run_setup
from simstudy.engine.work import Fits
from simstudy.study.design import select
from simstudy.study.errors import StudyError, require_known, whole_number
from simstudy.study.r.script import forget_edited_scripts
from simstudy.study.study import Study


class Replay(NamedTuple):
    """The data set, and what the fit returned for it."""

    data: Any
    returned: Any


def replay(
    study: Study,
    variant: str | None = None,
    *,
    rep: int,
    seed: int = 0,
    where: Mapping[str, Any] | None = None,
    **levels: Any,
) -> Replay:
    """Make one fit again in this process, where a debugger can reach it.

    Parameters
    ----------
    study : Study
        The study.
    variant : str, optional
        The label of the fit, as ``"capped(q=0.9)"``. Without one, only the data are drawn.
    rep : int
        The replication, counted from 0.
    seed : int, default 0
        The run's seed.
    where : mapping, optional
        The levels of factors whose names are not free as keywords.
    **levels
        One level of each factor.

    Returns
    -------
    Replay
        ``.data`` is the data set and ``.returned`` is what the fit returned. Of a vectorised function they
        are this replication's share. If the fit fails, its own exception is raised.

    Examples
    --------
    >>> import simstudy as ss
    >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [5, 50]}, 0, {"mean": lambda x: x.mean()})
    >>> again = ss.replay(study, "mean", rep=3, n=5)
    >>> bool(again.returned == again.data.mean())
    True
    """
    model, rep, seed = study.model, whole_number("rep", rep, 0), whole_number("seed", seed, 0)
    found = select(study.levels, [scenario.keys for scenario in model.scenarios], {**(where or {}), **levels})
    if len(found) != 1:
        raise StudyError(
            f"a replay needs one scenario, but {len(found)} match. Give one level of each factor: "
            + ", ".join(study.levels)
        )
    variants = {
        estimator.label(point): Fits(name, (position,), estimator.method.is_batched)
        for name, estimator in model.estimators.items()
        for position, point in enumerate(estimator.points[found[0]])
    }
    if variant is not None:
        require_known("variant", [variant], variants)
    run_setup(model.setup)
    forget_edited_scripts()
    fingerprint = StudyFingerprint(model)
    state = GlobalState(fingerprint.held, fingerprint.settings)
    scenario, caller = Scenario(model, seed, found[0]), Caller(Guard(state, is_needed=True), marker_in())
    with ready_here(fingerprint), state.borrowed():
        try:
            return _replayed(scenario, caller, rep, None if variant is None else variants[variant])
        except StepFailed as failure:
            raise failure.cause from None
        except RunStopped as stop:
            if stop.__cause__ is None or isinstance(stop.__cause__, StudyError):
                raise
            raise stop.__cause__ from None


def _replayed(scenario: Scenario, caller: Caller, rep: int, fits: Fits | None) -> Replay:
    reps = range(rep, rep + 1)
    if scenario.model.is_vectorized:
        reps = block_around(rep, Memory().block_rows(scenario, caller))
    data = DataSets(scenario, caller, reps)
    if fits is None:
        return Replay(data.one(rep), None)
    bound = scenario.fit(fits)
    if bound.block is None:
        return Replay(data.one(rep), _of_one_point(data.call_one(bound, rep), fits))
    (part,) = parts_of(reps, bound.block, range(rep, rep + 1))
    return Replay(data.one(rep), _share_of_block(data, bound, fits, part, rep))


def _of_one_point(returned: Any, fits: Fits) -> Any:
    if fits.is_batched and isinstance(returned, list):
        returned = returned[0]
        if isinstance(returned, Exception):
            raise returned
    return returned


def _share_of_block(data: DataSets, bound: Bound, fits: Fits, reps: range, rep: int) -> Any:
    """A block that fails is narrowed as it is in a run."""
    try:
        returned = _of_one_point(data.call_many(bound, reps, lambda returned: 0), fits)
    except RunStopped:
        raise
    except Exception:
        if len(reps) == 1:
            raise
        (part,) = narrowed(reps, range(rep, rep + 1))
    else:
        return stacks.mapped(lambda leaf: _row(leaf, len(reps), rep - reps.start, fits.is_batched), returned)
    return _share_of_block(data, bound, fits, part, rep)


def _row(leaf: Any, rows: int, row: int, is_batched: bool) -> Any:
    shape = getattr(leaf, "shape", ())
    if is_batched and shape[:2] == (1, rows):
        return leaf[:, row]
    return leaf[row] if shape[:1] == (rows,) else leaf
