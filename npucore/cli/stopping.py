"""Ctrl-C and `--timeout`: ends the launches of every thread, and lets the run write its files."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Self

from npucore.machine.stopping import ACTIVE_LAUNCHES
from npucore.support.threads import interrupt

# How long an interrupted script has to end. The time for gathering findings is not counted.
GRACE_SECONDS = 3
_STEP_SECONDS = 0.02


class Stopper:
    """Watches over the block. `give_up` must write the run's files and end the process.

    That is called on another thread, if the process outlasts its time limit and the grace.
    """

    def __init__(self, seconds: float | None, give_up: Callable[[], None]) -> None:
        self.timed_out = False
        self._seconds = seconds
        self._give_up = give_up
        self._left = threading.Event()
        self._thread = threading.get_ident()

    def __enter__(self) -> Self:
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _on_ctrl_c)
        if self._seconds is not None:
            threading.Thread(target=self._watch, name="npucore-timeout", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        if signal.getsignal(signal.SIGINT) is _on_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _watch(self) -> None:
        if self._left.wait(self._seconds):
            return
        self.timed_out = ACTIVE_LAUNCHES.closed = True
        if signal.getsignal(signal.SIGINT) is _on_ctrl_c:
            signal_main_thread(signal.SIGINT)
        else:
            interrupt(self._thread)
        ACTIVE_LAUNCHES.stop_others()
        wait_while(lambda: True)
        self._give_up()


def signal_main_thread(number: int) -> None:
    """Only a signal also ends a sleep or a wait."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        signal.raise_signal(number)


def end_daemon_launches() -> None:
    """Python would drop daemon threads where they stand. Their launches get the grace to end."""
    if ACTIVE_LAUNCHES.others():
        ACTIVE_LAUNCHES.closed = True
        threading.excepthook = lambda _: None
        wait_while(ACTIVE_LAUNCHES.others)
        end_launches()


def end_launches() -> None:
    """Allow no more launches, and wait for the findings of those that were interrupted."""
    ACTIVE_LAUNCHES.closed = True
    # An interrupt may have cut short this thread's own bookkeeping.
    ACTIVE_LAUNCHES.by_thread.pop(threading.get_ident(), None)
    ACTIVE_LAUNCHES.stop_others()
    wait_while(ACTIVE_LAUNCHES.others)


def wait_while(condition: Callable[[], object]) -> None:
    """For the grace at most, and beyond it while a launch gathers its findings."""
    deadline = time.monotonic() + GRACE_SECONDS
    while condition() and (time.monotonic() < deadline or ACTIVE_LAUNCHES.is_gathering()):
        time.sleep(_STEP_SECONDS)


def _on_ctrl_c(_number: int, _frame: FrameType | None) -> None:
    ACTIVE_LAUNCHES.stop_others()
    raise KeyboardInterrupt
