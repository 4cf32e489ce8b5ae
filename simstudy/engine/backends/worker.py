"""The process in which users' code runs, on every backend but the serial one."""

import signal
import sys
import threading
import time
from multiprocessing.shared_memory import SharedMemory
from types import FrameType
from typing import Any

from simstudy.engine.backends.shipping import Shipment, unpack_study
from simstudy.engine.execute.runner import Runner
from simstudy.engine.process.marker import RESTARTS, marker_in
from simstudy.engine.work import Outcome, Task
from simstudy.study.errors import StudyError
from simstudy.study.notices import user_traceback
from simstudy.study.r.script import Script
from simstudy.system.lifetime import end_with

_state: dict[str, Any] = {}


def start(shipment: Shipment, study_number: int, marker_name: str, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides what Ctrl-C does
    end_with(parent)
    memory = _state["memory"] = SharedMemory(marker_name)
    if shipment.timeout is not None:
        threading.Thread(target=_watch, args=(marker_in(memory.buf), shipment.timeout), daemon=True).start()
    _load(shipment, study_number)


def _load(shipment: Shipment, study_number: int) -> None:
    _state["study number"] = study_number
    try:
        _state["runner"] = Runner(unpack_study(shipment), _state["memory"].buf)
    except StudyError as error:
        _state["error"] = error
    except Exception as error:
        _state["error"] = StudyError(f"a worker could not load the study:\n{user_traceback(error)}")


def run(task: Task, study_number: int, shipment: Shipment | None) -> Outcome | None:
    """None asks for the shipment: the supervisor has switched studies since this process last loaded one."""
    if study_number != _state["study number"]:
        if shipment is None:
            return None
        _load(shipment, study_number)
    if "error" in _state:
        return Outcome(error=_state["error"])
    outcome = _state["runner"].run(task)
    if sys.stdout is not None:  # pythonw has none
        sys.stdout.flush()  # users' prints: this process ends by a kill
    return outcome


def _watch(marker: Any, timeout: float) -> None:
    """Keep imports, Numba's compiling and R's start off a fit's clock."""
    main = threading.main_thread().ident or 0
    while True:
        time.sleep(min(0.5, timeout / 5))
        if _is_preparing(sys._current_frames().get(main)):
            marker[RESTARTS] += 1


def _is_preparing(frame: FrameType | None) -> bool:
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(("importlib.", "numba.")):
            return True
        if frame.f_code is Script.start.__code__:
            return True
        frame = frame.f_back
    return False
