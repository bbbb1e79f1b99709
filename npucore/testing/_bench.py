"""What a pytest process has once the plugin is on: pyasc's names, and a card for each SoC."""

import atexit
import os
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing import util

import pytest

from npucore.asc.alias import install_alias
from npucore.device.scopes import SOC_VARIABLE, current_scope, in_every_thread
from npucore.diagnostics.journal import Journal
from npucore.platform.choices import Choice
from npucore.runs.run import Run, set_variable
from npucore.spawning import cover_children
from npucore.testing._scopes import Relay, SocScope
from npucore.testing._settings import Settings


class Bench:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.relay = Relay()
        # That of an enclosing `npucore run`.
        self.outer_journal = current_scope().run_journal
        self.failed_imports: list[pytest.Item] = []
        self._scopes: dict[Choice, SocScope] = {}
        self._selection = ExitStack()
        # Hears of what was found after the last test, and of why that may not be all.
        self.on_late: Callable[[Journal, str | None], None] = self._pass_on
        self._process = os.getpid()
        self._undo = ExitStack()
        self._undo.callback(set_variable, SOC_VARIABLE, os.environ.get(SOC_VARIABLE))
        self._undo.callback(install_alias())
        self._undo.callback(cover_children())
        self.run = Run.host(settings.options, {}, self.relay, prints=False)
        self._undo.callback(self.run.close)
        self.relay.fetch = self.run.journal.gather
        self.run.on_fork.append(lambda: self.relay.forked(self.run.journal))
        self.select(settings.socs[0])
        # It is older than the exit handlers of the tests, and so runs after them.
        atexit.register(self._at_exit)

    def change(self, settings: Settings) -> None:
        if settings.socs != self.settings.socs or settings.options != self.settings.options:
            self._scopes.clear()
        self.settings = settings
        self.run.invite(settings.options)
        self.select(settings.socs[0])

    def adopt(self) -> None:
        """A plugin may fork to run a test. That process then judges the test by itself."""
        if self.relay.target is self.run.journal:
            self.relay.target = Journal()

    def select(self, choice: Choice) -> SocScope:
        """Send all threads' launches to this SoC, until another is selected."""
        if choice not in self._scopes:
            self._scopes[choice] = SocScope(choice.soc, self.settings.options, self.relay)
        previous, self._selection = self._selection, ExitStack()
        self._selection.enter_context(in_every_thread(self._scopes[choice]))
        previous.close()
        os.environ[SOC_VARIABLE] = choice.source  # for the processes that a test starts
        return self._scopes[choice]

    def close(self) -> None:
        atexit.unregister(self._at_exit)
        self._selection.close()
        self._undo.close()

    def _at_exit(self) -> None:
        if os.getpid() != self._process:
            return
        try:
            # Stop its daemons and wait for its other children, as its own exit handler would.
            util._exit_function()  # type: ignore[attr-defined]
            gap = self.run.wait()
            self.on_late(self.relay.take(), gap)
        finally:
            self._selection.close()
            self._undo.close()

    def _pass_on(self, late: Journal, _gap: str | None) -> None:
        """A worker of xdist tells its controller."""
        if self.outer_journal is not None:
            self.outer_journal.merge(late.as_report())


BENCH = pytest.StashKey[Bench]()
