"""Stops launches from outside. Nothing here blocks, since a signal handler calls in."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from npucore.contract.frontend import Frontend


class StopFlag:
    """Asks one launch to stop. The machine tests it between turns of cores and of loops.

    Kernel code that never calls the machine is the front end's to stop.
    """

    def __init__(self, frontend: Frontend) -> None:
        self._frontend = frontend
        self._thread = threading.get_ident()
        self._is_set = False
        # Whoever sets the flag takes this, and so do the cores as they end.
        self._chance = threading.Lock()
        # Once they have, the launch gathers its findings, and nothing should disturb that.
        self.cores_ended = False

    def set(self) -> None:
        if self._chance.acquire(blocking=False):
            # In the other order, the front end could hit a launch that has already stopped.
            self._frontend.stop(self._thread)
            self._is_set = True

    def test(self) -> None:
        if self._is_set:
            raise KeyboardInterrupt

    def end_cores(self) -> None:
        self._chance.acquire(blocking=False)
        self.cores_ended = True


class ActiveLaunches:
    """The launches of this process that have begun, and whose findings are not recorded yet."""

    def __init__(self) -> None:
        self.by_thread: dict[int, StopFlag] = {}
        # While set, a launch is interrupted as it starts.
        self.closed = False

    @contextmanager
    def entered(self, frontend: Frontend) -> Iterator[StopFlag]:
        try:
            self.by_thread[threading.get_ident()] = flag = StopFlag(frontend)
            if self.closed:
                raise KeyboardInterrupt
            yield flag
        finally:
            self.by_thread.pop(threading.get_ident(), None)

    def others(self) -> list[StopFlag]:
        """Those on any thread but the main one, which Python's own Ctrl-C reaches."""
        main = threading.main_thread().ident
        return [flag for thread, flag in self.by_thread.copy().items() if thread != main]

    def stop_others(self) -> None:
        for flag in self.others():
            flag.set()

    def is_gathering(self) -> bool:
        return any(flag.cores_ended for flag in self.by_thread.copy().values())


ACTIVE_LAUNCHES = ActiveLaunches()
