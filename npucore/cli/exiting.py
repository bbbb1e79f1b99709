"""The steps of Python's exit that can still launch kernels, taken while a run is listening."""

import atexit
import sys
import threading
from collections.abc import Callable

from npucore.contract.findings import KernelError


def wait_for_threads() -> None:
    """Let the script's threads finish, as the interpreter does when the main one ends."""
    # Joining them would hang on an idle thread pool, which only this call tells to stop.
    _take_step(threading._shutdown)  # type: ignore[attr-defined]


def run_exit_handlers() -> None:
    """Among them is the one that waits for the children of `multiprocessing`."""
    _take_step(atexit._run_exitfuncs)


def _take_step(step: Callable[[], None]) -> None:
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
