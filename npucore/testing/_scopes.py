"""Points a process's launches at a SoC, and their findings at the test that is running."""

import threading
from collections.abc import Callable, Iterable

from npucore.contract.findings import Finding
from npucore.contract.hardware import Soc
from npucore.contract.options import Options
from npucore.device.scopes import Scope
from npucore.diagnostics.journal import Journal
from npucore.diagnostics.verdicts import what_is_lacking

# Hears of a finding and whether it was silenced, and says if it was expected.
Claimant = Callable[[Finding, bool], bool]


class Relay(Journal):
    """Passes on what no `expect_finding` block claims.

    A device keeps its run's journal for life, and may outlive many tests.
    """

    def __init__(self, target: Journal | None = None) -> None:
        super().__init__()
        self.target = target or Journal()
        self.claimants: list[Claimant] = []
        self.claimed: list[Finding] = []
        # Records what other processes have found.
        self.fetch: Callable[[], None] = lambda: None
        # Whether a thread has launched again after meeting something that its SoC lacks.
        self.went_on = False
        self._lacking: set[int] = set()
        self._is_gathering = False
        self._relaying = threading.RLock()

    def record(
        self, soc: str, findings: Iterable[Finding] = (), silenced: Iterable[Finding] = ()
    ) -> None:
        with self._relaying:
            loud = [found for found in findings if not self._claim(found, silenced=False)]
            quiet = [found for found in silenced if not self._claim(found, silenced=True)]
            self.target.record(soc, loud, quiet)
            if self._is_gathering:
                return
            if what_is_lacking(loud):
                self._lacking.add(threading.get_ident())
            else:
                self.went_on |= threading.get_ident() in self._lacking

    def gather(self) -> None:
        with self._relaying:
            self._is_gathering = True
            try:
                self.fetch()
            finally:
                self._is_gathering = False

    def take(self) -> Journal:
        """All that was passed on since the last call."""
        with self._relaying:
            self.gather()
            taken, self.target = self.target, Journal()
            self.claimed.clear()
            self._lacking.clear()
            self.went_on = False
            return taken

    def forked(self, target: Journal) -> None:
        """In a child, pass everything on to the test's process, where it may be expected."""
        self._relaying = threading.RLock()
        self.target, self.fetch = target, lambda: None
        self.claimants.clear()

    def _claim(self, finding: Finding, *, silenced: bool) -> bool:
        answers = [claimant(finding, silenced) for claimant in tuple(self.claimants)]
        if any(answers):
            self.claimed.append(finding)
        return any(answers)


class SocScope(Scope):
    """The devices of one SoC. `uses` counts the launches and queries that depended on which."""

    def __init__(self, soc: Soc, options: Options, relay: Relay) -> None:
        super().__init__(soc, "--npu-soc", options, relay)
        self.uses = 0

    @property
    def soc(self) -> Soc:
        self.uses += 1
        return super().soc
