"""Ctrl-C and `--timeout`: ends the launches of every thread, and lets the run write its files."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Self

from npucore.machine.interrupts import TRAFFIC, interrupt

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
        self.timed_out = TRAFFIC.closed = True
        if signal.getsignal(signal.SIGINT) is not _on_ctrl_c:
            TRAFFIC.interrupt_others()
            interrupt(self._thread)
        else:
            signal_main_thread(signal.SIGINT)
        _wait_while(lambda: True)
        # The main thread may have been in native code all along, and not have passed it on.
        TRAFFIC.interrupt_others()
        _wait_while(_others_launch)
        self._give_up()


def signal_main_thread(number: int) -> None:
    """Only a signal also ends a sleep or a wait."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        signal.raise_signal(number)


def wait_for_launches() -> None:
    _wait_while(lambda: bool(TRAFFIC.running or TRAFFIC.finishing))


def end_daemon_launches() -> None:
    """Python would drop daemon threads where they stand. Their launches get the grace to end."""
    if _others_launch():
        TRAFFIC.closed = True
        threading.excepthook = lambda _: None
        _wait_while(_others_launch)
        end_launches()


def end_launches() -> None:
    """Allow no more launches, and wait for the findings of those that were interrupted."""
    TRAFFIC.closed = True
    # An interrupt may have cut short this thread's own bookkeeping.
    for threads in (TRAFFIC.running, TRAFFIC.finishing):
        threads.discard(threading.get_ident())
    time.sleep(_STEP_SECONDS)  # lets an interrupt that is on its way arrive, and not be doubled
    TRAFFIC.interrupt_others()
    _wait_while(_others_launch)


def _on_ctrl_c(_number: int, _frame: FrameType | None) -> None:
    TRAFFIC.interrupt_others()
    raise KeyboardInterrupt


def _others_launch() -> bool:
    return bool((TRAFFIC.running | TRAFFIC.finishing) - {threading.main_thread().ident})


def _wait_while(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    while condition() and (time.monotonic() < deadline or TRAFFIC.finishing):
        time.sleep(_STEP_SECONDS)
