"""The findings of many launches."""

import os
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from npucore.contract.findings import Finding, Location, Severity
from npucore.diagnostics.report import Report

# For each of its lines, a finding lists at most this many ways in which the line was reached.
MOST_CALL_PATHS = 8


def merge_key(finding: Finding) -> tuple[object, ...]:
    """What repeats of a finding have in common, in whichever process they occur."""
    lines = {call_path(place)[0] for place in finding.locations}
    return (
        finding.kind,
        finding.severity,
        finding.vendor_code,
        finding.kernel,
        finding.node,
        finding.soc,
        tuple(sorted(lines)) or finding.message,
    )


def call_path(place: Location) -> tuple[tuple[str, int], ...]:
    """The same in every process, however it spells the names of files."""
    return tuple((os.path.normpath(file), line) for file, line in place.call_path)


def merged(known: Finding, repeat: Finding) -> Finding:
    """One finding for both. It gains the locations that the repeat reached through other calls."""
    paths = set(map(call_path, known.locations))
    per_line = Counter(path[0] for path in paths)
    added = []
    for place in repeat.locations:
        if (path := call_path(place)) not in paths and per_line[path[0]] < MOST_CALL_PATHS:
            paths.add(path)
            per_line[path[0]] += 1
            added.append(place)
    return replace(known, count=known.count + repeat.count, locations=(*known.locations, *added))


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
        into[key] = merged(known, finding) if known else finding
