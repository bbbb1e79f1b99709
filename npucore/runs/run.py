"""One process's part in a run, as its host or as a guest."""

import json
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from npucore.contract.options import Options
from npucore.diagnostics.console import open_console
from npucore.diagnostics.journal import Journal
from npucore.diagnostics.outputs import REPORT, Output
from npucore.runs import RUN_VARIABLE
from npucore.runs.mailbox import Mailbox
from npucore.runs.roll import Roll
from npucore.runs.shared import SharedJournal
from npucore.runs.watch import Watched, watching
from npucore.support import leftovers
from npucore.support.files import is_stream

# The runs that this process is part of, the innermost last.
_runs: list["Run"] = []
_forking = threading.local()


class Run:
    """Made by `host` or `join`."""

    # The host's, by their options.
    outputs: Mapping[str, Output]
    _invitation: dict[str, Any]

    def __init__(self, folder: Path, cleanup: ExitStack, options: Options, *, prints: bool) -> None:
        self.options = options
        self.mailbox, self.roll = Mailbox(folder), Roll(folder)
        self.console = cleanup.enter_context(open_console())
        self.journal = SharedJournal(self.mailbox, self.roll, self.console, prints=prints)
        # Called in a forked child.
        self.on_fork: list[Callable[[], None]] = []
        self._cleanup = cleanup
        _follow_forks()
        _runs.append(self)
        cleanup.callback(_runs.remove, self)
        leftovers.run_folders.append(folder)
        cleanup.callback(leftovers.run_folders.remove, folder)

    @classmethod
    def host(
        cls,
        options: Options,
        outputs: Mapping[str, Output],
        outer: Journal | None,
        report: str | None = None,
        *,
        prints: bool = True,
    ) -> Self:
        """Start a run. `report` is the key of the output that its journal keeps up to date."""
        cleanup = ExitStack()
        try:
            folder = cleanup.enter_context(leftovers.scratch_folder())
        except OSError:
            folder = Path(os.devnull)
        run = cls(folder, cleanup, options, prints=prints)
        run.journal.is_host, run.journal.outer = True, outer
        run._invitation = {
            "folder": str(folder),
            "prints": prints,
            "stream": run.console.identity,
            "outputs": [],
        }
        cleanup.callback(set_variable, RUN_VARIABLE, os.environ.get(RUN_VARIABLE))
        run.invite(options)
        run.outputs = {key: run.guard(it, is_report=key == report) for key, it in outputs.items()}
        return run

    @classmethod
    def join(cls, invitation: str) -> Self | None:
        """Become a guest, for the rest of this process. None if there is no such run any more."""
        try:
            given = json.loads(invitation)
            folder, prints, stream = Path(given["folder"]), given["prints"], given["stream"]
            options = Options(check=given["check"], ignore=frozenset(given["ignore"]))
        except (ValueError, TypeError, KeyError):
            return None
        if not os.access(folder, os.W_OK):
            return None
        run = cls(folder, ExitStack(), options, prints=prints)
        run._invitation = given
        if enrolled := run.roll.enrol():
            run.roll.own_file = enrolled[0]
        for path, linked, is_report in given["outputs"]:
            run._watch(Watched(path, Path(path), REPORT, run.mailbox, tuple(linked)), is_report)
        if run.console.identity != stream:
            run.journal.stream = os.urandom(8).hex()
        return run

    @property
    def invitation(self) -> str:
        """What `join` takes."""
        settings = {"check": self.options.check, "ignore": sorted(self.options.ignore)}
        return json.dumps({**self._invitation, **settings})

    def invite(self, options: Options) -> None:
        """Have the programs that start from now on join, with these options."""
        self.options = options
        set_variable(RUN_VARIABLE, self.invitation)

    def guard(self, output: Output, *, is_report: bool = False) -> Output:
        """The output, kept from replacing a file that one of the run's processes uses."""
        if is_stream(output):
            return output
        watched = Watched.of(output, self.mailbox)
        self._watch(watched, is_report)
        self._invitation["outputs"].append([str(watched.path), watched.linked, is_report])
        self.invite(self.options)
        return watched

    def wait(self) -> str | None:
        """Wait for the other processes. Returns why their findings may be missing, if they may."""
        if not self.roll.wait():
            return (
                "a process that this run started is still running, and nothing waits for it; "
                "its later findings are not part of the result"
            )
        if not self.mailbox.folder.exists():
            return (
                f"something has removed {self.mailbox.folder}, so the findings of other processes "
                "are not part of the result"
            )
        return None

    def close(self) -> None:
        self._cleanup.close()

    def _watch(self, output: Watched, is_report: bool) -> None:
        self._cleanup.enter_context(watching(output))
        if is_report:
            self.journal.report = output


def current_run() -> Run | None:
    return _runs[-1] if _runs else None


def set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


@cache
def _follow_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_enrol_child, after_in_parent=_let_go, after_in_child=_arrive)


def _enrol_child() -> None:
    """The parent does this, since it might end before the child has run at all."""
    _forking.enrolled = [(run, run.roll.enrol()) for run in _runs]


def _let_go() -> None:
    for _, enrolled in _forking.enrolled:
        if enrolled:
            with suppress(OSError):
                os.close(enrolled[1])


def _arrive() -> None:
    for run, enrolled in _forking.enrolled:
        run.roll.own_file = enrolled[0] if enrolled else None
        for react in (run.mailbox.forked, run.journal.forked, *run.on_fork):
            react()
