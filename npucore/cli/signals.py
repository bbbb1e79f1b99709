"""The signals that would end `npucore run` on the spot, such as the SIGTERM of a CI job."""

import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from npucore.cli.stopping import GRACE_SECONDS, signal_main_thread, wait_while
from npucore.machine.stopping import ACTIVE_LAUNCHES

_NAMES = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK")


def unclaimed_signals() -> list[signal.Signals]:
    """Those of them that this system has, and that are neither ignored nor handled."""
    present = (getattr(signal, name) for name in _NAMES if hasattr(signal, name))
    return [number for number in present if signal.getsignal(number) is signal.SIG_DFL]


class FatalSignals:
    """Stops the launches for their findings, and calls `cut_short` with the way to die."""

    def __init__(self, cut_short: Callable[[Callable[[], NoReturn]], NoReturn]) -> None:
        self.received: int | None = None
        self._cut_short = cut_short
        self._caught: list[signal.Signals] = []
        self._deaf_until = 0.0
        self._forking = threading.local()

    def catch(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        self._caught = unclaimed_signals()
        for number in self._caught:
            signal.signal(number, self._handle)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._block, after_in_parent=self._unblock, after_in_child=self._release
            )

    def deliver(self) -> None:
        """Let a signal that has come take its effect now."""
        if (number := self.received) is not None:
            self._deaf_until = time.monotonic() + GRACE_SECONDS
            self._cut_short(lambda: _die(number))

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        # A script's own handler may call the one before it, which it would not do with SIG_DFL.
        # And `timeout` sends its signal twice.
        if signal.getsignal(number) != self._handle or time.monotonic() < self._deaf_until:
            return
        is_first, self.received = self.received is None, number
        if not (is_first and ACTIVE_LAUNCHES.by_thread):
            self.deliver()
        self._deaf_until = time.monotonic() + GRACE_SECONDS
        ACTIVE_LAUNCHES.closed = True
        threading.Thread(target=self._repeat_later, args=[number], daemon=True).start()
        ACTIVE_LAUNCHES.stop_others()
        own = ACTIVE_LAUNCHES.by_thread.get(threading.get_ident())
        if own and not own.cores_ended:
            raise KeyboardInterrupt

    def _repeat_later(self, number: int) -> None:
        wait_while(lambda: ACTIVE_LAUNCHES.by_thread)
        self._deaf_until = 0.0
        signal_main_thread(number)

    def _block(self) -> None:
        """Python drops a signal that reaches a child too early, as `terminate` may send it."""
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._caught)

    def _unblock(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)

    def _release(self) -> None:
        for number in self._caught:
            if signal.getsignal(number) == self._handle:
                signal.signal(number, signal.SIG_DFL)
        self._unblock()


def _die(number: int) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # the first process of a container survives its own signals
