"""Keeps a trace file close to up to date, so that a killed run leaves one."""

import os
import threading
import time
from contextlib import suppress

from npucore.profile._collector import Collector
from npucore.profile._trace import write_trace
from npucore.support.errors import UsageError
from npucore.support.files import PathName, is_stream

# Between writes, for each slice: some twenty times what writing one takes.
_PAUSE_SECONDS = 0.0005
_LEAST_SLICES = 100


class TraceFile:
    """Written now, in place of an earlier run's trace, then as timelines arrive and at the end."""

    def __init__(self, collector: Collector, path: PathName) -> None:
        self.collector, self.path = collector, path
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._written = time.monotonic()
        if not is_stream(path):
            with suppress(UsageError):  # `finish` will say so, if it lasts
                write_trace(collector, path, finished=False)
            collector.on_change = self._checkpoint

    def finish(self, *, is_whole: bool = True) -> None:
        if os.getpid() == self._process:  # and not a forked child
            with self._lock:
                self._written = float("inf")
                write_trace(self.collector, self.path, finished=is_whole)

    def _checkpoint(self) -> None:
        if os.getpid() != self._process:
            return
        with self._lock, suppress(UsageError):
            pause = _PAUSE_SECONDS * max(_LEAST_SLICES, self.collector.held)
            if time.monotonic() >= self._written + pause:
                write_trace(self.collector, self.path, finished=False)
                self._written = time.monotonic()
