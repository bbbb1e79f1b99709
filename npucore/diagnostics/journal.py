"""The findings of many launches."""

import os
import threading
from collections.abc import Iterable
from dataclasses import replace

from npucore.contract.findings import Finding, Severity
from npucore.diagnostics.report import Report


def merge_key(finding: Finding) -> tuple[object, ...]:
    """What repeats of a finding have in common, in whichever process they occur."""
    lines = {(os.path.normpath(place.file), place.line) for place in finding.locations}
    return (
        finding.kind,
        finding.severity,
        finding.vendor_code,
        finding.kernel,
        finding.node,
        finding.soc,
        tuple(sorted(lines)) or finding.message,
    )


class Journal:
    """Merges findings of one kind at the same lines of one kernel on one SoC. Thread-safe."""

    def __init__(self) -> None:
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

    def knows(self, finding: Finding) -> bool:
        return merge_key(finding) in self._findings

    def as_report(self, *, finished: bool = False) -> Report:
        return Report(tuple(self.socs), tuple(self.findings), finished)

    def merge(self, report: Report) -> None:
        for soc in report.socs:
            self.record(soc, [finding for finding in report.findings if finding.soc == soc])

    def record(
        self, soc: str, findings: Iterable[Finding] = (), silenced: Iterable[Finding] = ()
    ) -> None:
        """Note that `soc` ran something, and what was found."""
        with self._lock:
            self._socs[soc] = None
            for finding in silenced:
                self._merge(finding, self._silenced)
            for finding in findings:
                self._merge(finding, self._findings)

    @staticmethod
    def _merge(finding: Finding, into: dict[object, Finding]) -> None:
        key = merge_key(finding)
        known = into.get(key)
        into[key] = replace(known, count=known.count + finding.count) if known else finding
