"""The findings of many launches."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from npucore.contract.findings import Finding, Severity


class Journal:
    """Merges findings of one kind at the same lines of one kernel on one SoC. Thread-safe.

    `on_finding` hears of each the first time that it occurs.
    """

    def __init__(self, on_finding: Callable[[Finding], None] | None = None) -> None:
        self.on_finding = on_finding
        self._lock = threading.RLock()
        self._findings: dict[object, Finding] = {}
        self._silenced: dict[object, Finding] = {}
        self._socs: dict[str, None] = {}

    @property
    def findings(self) -> list[Finding]:
        """In order of first occurrence, with their counts summed."""
        with self._lock:
            return list(self._findings.values())

    @property
    def silenced(self) -> list[Finding]:
        """What the user has set aside, merged in the same way. It is never announced."""
        with self._lock:
            return list(self._silenced.values())

    @property
    def socs(self) -> list[str]:
        """The SoCs that ran something, in order of first use."""
        with self._lock:
            return list(self._socs)

    @property
    def has_errors(self) -> bool:
        return any(finding.severity is Severity.ERROR for finding in self.findings)

    def record(
        self, soc: str, findings: Iterable[Finding] = (), silenced: Iterable[Finding] = ()
    ) -> None:
        """Note that `soc` ran something, and what was found."""
        # Announcing under the lock keeps the output of different threads apart.
        with self._lock:
            self._socs[soc] = None
            for finding in silenced:
                self._merge(finding, self._silenced)
            new = [finding for finding in findings if self._merge(finding, self._findings)]
            if self.on_finding is not None:
                for finding in new:
                    self.on_finding(finding)

    @staticmethod
    def _merge(finding: Finding, into: dict[object, Finding]) -> bool:
        """Whether the finding is new."""
        lines = frozenset((place.file, place.line) for place in finding.locations)
        key = (
            finding.kind,
            finding.severity,
            finding.vendor_code,
            finding.kernel,
            finding.node,
            finding.soc,
            lines or finding.message,
        )
        known = into.get(key)
        into[key] = replace(known, count=known.count + finding.count) if known else finding
        return known is None
