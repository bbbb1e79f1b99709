"""How `npucore run` closes its files, whichever thread gets to do it."""

import threading
from contextlib import ExitStack
from typing import Self

import click

from npucore.cli.recording import Recording
from npucore.contract.errors import NpuError

# As the `timeout` command has it.
TIMEOUT_STATUS = 124


class Ending:
    """The last steps of a run. The timeout's thread takes them if the script will not let go."""

    def __init__(self, recording: Recording, timeout: float | None) -> None:
        self.outputs = ExitStack()
        self._recording = recording
        self._timeout = timeout
        self._context = click.get_current_context()
        self._lock = threading.Lock()
        self._done = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._done = True
            self.outputs.close()

    def time_out(self) -> int:
        from npucore.cli.soc_process import tell_parent

        message = f"timed out after {self._timeout:g} s"
        self._recording.console.problem(message)
        with self._context.scope(cleanup=False):
            tell_parent(NpuError(message))
        return TIMEOUT_STATUS

    def give_up(self) -> int:
        self._lock.acquire()  # for good: the process is about to end
        if not self._done:
            self.time_out()
            self._recording.console.problem("the script did not stop, so its process is ended")
            try:
                self.outputs.close()
            finally:
                self._recording.finish()
        return self._recording.status(TIMEOUT_STATUS)
