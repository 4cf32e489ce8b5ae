"""The loop for fits of a few microseconds, beside which each Python call of the engine's own would show.

It takes the steps of ``DataSets.one``, ``Caller.call`` and ``Fitter.make_one`` without their calls, which
saves a tenth of the time of a trivial study. Errors and warnings are left to those classes.
"""

from time import perf_counter

from simstudy.engine.execute.data import DataSets
from simstudy.engine.execute.fitting import Fitter
from simstudy.engine.process.marker import CALLEE, REP, ROWS
from simstudy.study.functions.copies import private_copy
from simstudy.study.seeds import generator


def are_cheap(fitters: list[Fitter], data: DataSets) -> bool:
    """Whether nothing is needed but one draw and the fits on it. The guard is off only for cheap calls."""
    model, caller = data.scenario.model, data.caller
    needs_more = model.is_vectorized or model.losses or model.truth_of_data or caller.faults
    has_only_single_fits = not any(fitter.fits.is_batched or fitter.bound.steps for fitter in fitters)
    return has_only_single_fits and not needs_more and not caller.guard.is_on


def make_cheap_fits(fitters: list[Fitter], data: DataSets, reps: range, deadline: float) -> None:
    """Until ``deadline``, by ``perf_counter``. Each fitter's ``next_rep`` says how far it has come."""
    caller, dgp = data.caller, data.scenario.dgp
    marker, warnings, draw, draw_warnings = caller.marker, caller.warnings, dgp.function, data.draw_warnings
    calls = [(fitter, fitter.bound, fitter.bound.function, fitter.recorder) for fitter in fitters]
    marker[ROWS] = 1
    for rep, rng in enumerate(data.generators(reps), reps.start):
        marker[CALLEE] = dgp.callee
        marker[REP] = rep
        try:
            drawn = draw(rng)
        except (Exception, SystemExit) as error:
            raise data.stop(error, dgp.who, range(rep, rep + 1)) from error
        if warnings.first:
            data.note_warning_of_draw(rep)
        for fitter, bound, fit, recorder in calls:
            try:
                own = private_copy(drawn)
            except Exception as error:
                raise data.stop(error, "copying the data", range(rep, rep + 1)) from error
            own_rng = generator(bound.key, rep) if bound.takes_rng and bound.key else None
            marker[CALLEE] = bound.callee
            began = perf_counter()
            try:
                returned = fit(own) if own_rng is None else fit(own, rng=own_rng)
                ended = perf_counter()
                recorder.put_one(fitter.slot_of_rep_zero + rep, returned, ended - began)
            except (Exception, SystemExit) as error:
                ended = perf_counter()
                caller.seconds = ended - began
                fitter.fail(data, range(rep, rep + 1), range(rep, rep + 1), error)
            else:
                if warnings.first or draw_warnings:
                    fitter.add_steps_and_warnings(data, range(rep, rep + 1))
            fitter.next_rep = rep + 1
            if ended > deadline:
                return
