"""A script's whole life under `npucore run`: itself, its threads, exit handlers and children."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from npucore.asc.alias import install_alias
from npucore.cli.ending import Ending
from npucore.cli.recording import Recording
from npucore.cli.status import (
    EXCEPTION_STATUS,
    FINDINGS_STATUS,
    INTERRUPT_STATUS,
    USAGE_STATUS,
    shortage,
)
from npucore.cli.stopping import Stopper, end_daemon_launches, end_launches
from npucore.cli.tracebacks import one_line_cause, user_traceback
from npucore.contract.findings import KernelError
from npucore.contract.hardware import Soc
from npucore.device.scopes import SOC_VARIABLE
from npucore.platform.catalog import is_path
from npucore.spawning import cover_children
from npucore.support.errors import NotModelledError, NpuError


def prepare_process(soc: Soc | None, given: str | None) -> None:
    """Nothing here is ever undone. `given` is the value of `--soc`."""
    install_alias()
    cover_children()
    if soc is not None:  # for the programs that the script starts
        source = (given or "").strip(", ")
        os.environ[SOC_VARIABLE] = str(Path(source).absolute()) if is_path(source) else soc.name


def execute(
    script: Callable[[], None], recording: Recording, ending: Ending, full_traceback: bool
) -> int:
    """Returns the exit status, unless a finding outranks it."""
    status, ended, is_whole = INTERRUPT_STATUS, False, False
    with suppress(KeyboardInterrupt), Stopper(ending.timeout, ending.give_up) as stopper:
        try:
            script()
            status, ended = 0, True
        except SystemExit as request:
            status, ended = _requested_status(request), True
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                end_launches()
            ending.signals.deliver()
            status = _explain(error, recording, full_traceback=full_traceback)
        for step in (_wait_for_threads, _run_exit_handlers, end_daemon_launches):
            try:
                step()
            except KeyboardInterrupt:
                status, ended = INTERRUPT_STATUS, False
                end_launches()
        if recording.journal.is_host and (ended or status != INTERRUPT_STATUS):
            own, status = status, INTERRUPT_STATUS
            if gap := recording.run.wait():
                recording.console.problem(f"warning: {gap}")
            is_whole = not gap
            status = own
    recording.finished = ended and is_whole
    if stopper.timed_out and recording.journal.is_host:
        end_launches()
        status = ending.time_out()
    return status


def _requested_status(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    with suppress(OSError, ValueError):
        print(request.code, file=sys.stderr)
    return EXCEPTION_STATUS


def _explain(error: BaseException, recording: Recording, *, full_traceback: bool) -> int:
    """Say why the script ended, and return the exit status for that."""
    from npucore.cli.soc_process import tell_parent

    if recording.journal.is_host:
        recording.journal.gather()
        tell_parent(error, recording.journal.findings)
    if full_traceback:
        sys.excepthook(type(error), error, error.__traceback__)
    elif isinstance(error, KernelError):
        if not recording.journal.has_errors:  # or else they are printed already
            recording.console.problem(one_line_cause(error))
    elif isinstance(error, NpuError):
        recording.console.problem(one_line_cause(error))
    elif sys.excepthook is not sys.__excepthook__:
        try:
            sys.excepthook(type(error), error, error.__traceback__)
        except Exception as failure:  # the exit handlers must still run
            recording.console.traceback(user_traceback(failure))
    elif cause := shortage(error):
        recording.console.problem(one_line_cause(error, cause))
    else:
        recording.console.traceback(user_traceback(error))

    if isinstance(error, KernelError):
        recording.failed = True
        return FINDINGS_STATUS
    if isinstance(error, NpuError) and not isinstance(error, NotModelledError):
        return USAGE_STATUS
    return INTERRUPT_STATUS if isinstance(error, KeyboardInterrupt) else EXCEPTION_STATUS


def _wait_for_threads() -> None:
    # Joining them would hang on an idle thread pool, which only this call tells to stop.
    _take_step(threading._shutdown)  # type: ignore[attr-defined]


def _run_exit_handlers() -> None:
    """Among them is the one that waits for the children of `multiprocessing`."""
    _take_step(atexit._run_exitfuncs)


def _take_step(step: Callable[[], None]) -> None:
    """A step of Python's exit can still launch kernels, so it is taken while the run listens."""
    interrupted = False
    usual_hook = sys.unraisablehook

    # A step may hand a Ctrl-C to this hook, and return as if all were well.
    def catch(unraisable: "sys.UnraisableHookArgs") -> None:
        nonlocal interrupted
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and isinstance(unraisable.exc_value, KeyboardInterrupt):
            interrupted = True
        elif not isinstance(unraisable.exc_value, KernelError):  # its findings are on record
            usual_hook(unraisable)

    sys.unraisablehook = catch
    try:
        step()
    finally:
        sys.unraisablehook = usual_hook
    if interrupted:
        raise KeyboardInterrupt
