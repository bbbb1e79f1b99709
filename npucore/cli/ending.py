"""How `npucore run` closes its files, however its script ends and whichever thread gets to it."""

import os
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, NoReturn, Self

import click

from npucore.cli.recording import Recording
from npucore.cli.signals import FatalSignals
from npucore.cli.status import FINDINGS_STATUS, TIMEOUT_STATUS, explain
from npucore.support.errors import NpuError

_exit = os._exit


class Ending:
    """The last steps of a run. It takes over the ways out of the process, and never gives them up.

    The timeout's thread takes those steps if the script will not let go.
    """

    def __init__(self, recording: Recording, timeout: float | None) -> None:
        self.outputs = ExitStack()
        self.signals = FatalSignals(self.cut_short)
        self.is_abrupt = False
        self._recording = recording
        self.timeout = timeout
        self._context = click.get_current_context()
        self._lock = threading.RLock()
        self._done = False

    def __enter__(self) -> Self:
        self.signals.catch()
        for name in ("_exit", "abort", "execv", "execve"):
            wrap = self._keeping_the_verdict if name.startswith("exec") else self._closing_first
            setattr(os, name, wrap(getattr(os, name)))
            getattr(os, name).__module__ = "os"  # where pickle looks for it
        return self

    def __exit__(self, *_: object) -> None:
        if self._recording.journal.is_host:
            self.signals.deliver()
            with self._lock:
                self._close()

    def time_out(self) -> int:
        from npucore.cli.soc_process import tell_parent

        message = f"timed out after {self.timeout:g} s"
        self._recording.finished = False
        self._recording.console.problem(message)
        with self._context.scope(cleanup=False):
            tell_parent(NpuError(message))
        return TIMEOUT_STATUS

    def give_up(self) -> None:
        self._lock.acquire()  # for good: the process is about to end
        try:
            if not self._done:
                self.time_out()
                self._recording.console.problem("the script did not stop, so its process is ended")
        finally:
            self.cut_short(lambda: _exit(TIMEOUT_STATUS))

    def cut_short(self, leave: Callable[[], NoReturn]) -> NoReturn:
        """Write the files and end the process: with status 3 after an error, or by `leave`."""
        try:
            if self._recording.journal.is_host:
                self._lock.acquire()
                if not self._done:
                    self.is_abrupt, self._recording.finished = True, False
                self._close()
        except BaseException as error:
            explain(error)
        finally:
            if self._recording.status():
                _exit(FINDINGS_STATUS)
            leave()

    def _close(self) -> None:
        if not self._done:
            self._done = True
            try:
                self.outputs.close()
            finally:
                self._recording.finish()

    def _closing_first(self, leave: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
        @wraps(leave)
        def close_and_leave(*arguments: Any, **keywords: Any) -> NoReturn:
            self.cut_short(lambda: leave(*arguments, **keywords))

        return close_and_leave

    def _keeping_the_verdict(self, execute: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
        """After an error, the new program runs as a child, or its status would hide ours."""

        @wraps(execute)
        def run_instead(path: Any, argv: Any, *rest: Any, **keywords: Any) -> NoReturn:
            if self._recording.journal.is_host:
                self._recording.journal.gather()
            if self._recording.status():
                environment = next(iter([*rest, *keywords.values()]), None)
                subprocess.call(argv, executable=os.path.abspath(path), env=environment)  # noqa: PTH100
                os._exit(FINDINGS_STATUS)
            execute(path, argv, *rest, **keywords)

        return run_instead
