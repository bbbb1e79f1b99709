"""What a pytest process has once the plugin is on: pyasc's names, and a card for each SoC."""

import os
from contextlib import ExitStack

import pytest

from npucore.asc._alias import install_alias
from npucore.platform.choices import Choice
from npucore.scopes import SOC_VARIABLE, current_scope, in_every_thread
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
        self._variable = os.environ.get(SOC_VARIABLE)
        self._remove_alias = install_alias()
        self.select(settings.socs[0])

    def change(self, settings: Settings) -> None:
        if settings.socs != self.settings.socs or settings.options != self.settings.options:
            self._scopes.clear()
        self.settings = settings
        self.select(settings.socs[0])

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
        self._selection.close()
        self._remove_alias()
        if self._variable is None:
            os.environ.pop(SOC_VARIABLE, None)
        else:
            os.environ[SOC_VARIABLE] = self._variable


BENCH = pytest.StashKey[Bench]()
