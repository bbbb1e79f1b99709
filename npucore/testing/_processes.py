"""The processes that tests leave running."""

import multiprocessing
import threading
from multiprocessing import util

from npucore.runs.roll import Roll


class Processes:
    """Those that are alive now."""

    def __init__(self, roll: Roll) -> None:
        self._roll = roll
        self._known = set(self._alive())

    def wait_for_later_ones(self) -> None:
        # The workers of a pool that stays serve later tests, which are to blame for their work.
        threads = (type(thread).__module__ for thread in threading.enumerate())
        daemons = (child.daemon for child in multiprocessing.active_children())
        if "concurrent.futures.process" not in threads and not any(daemons):
            self._roll.wait(self._later_ones)

    def _later_ones(self) -> dict[str, int]:
        return {name: at for name, at in self._alive().items() if name not in self._known}

    def _alive(self) -> dict[str, int]:
        """A spawned child is not on the roll until its interpreter has started."""
        started = {str(child.pid): 0 for child in multiprocessing.active_children()}
        return started | self._roll.alive()


def end_multiprocessing() -> None:
    """Stop its daemons and wait for its other children, as it would in its own exit handler."""
    util._exit_function()  # type: ignore[attr-defined]
