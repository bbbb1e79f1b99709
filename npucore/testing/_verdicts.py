"""What findings and exceptions mean for a test or a script on one SoC."""

import warnings
from collections.abc import Iterable

from npucore.contract.errors import NpuError, Status
from npucore.contract.findings import Finding, Kind, Severity
from npucore.contract.report import format_finding
from npucore.device import FindingWarning


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def faults_in(findings: Iterable[Finding]) -> list[Finding]:
    """The errors that are the kernel's fault, and not something that the SoC lacks."""
    return [finding for finding in errors_in(findings) if finding.kind != Kind.UNSUPPORTED]


def what_is_lacking(findings: Iterable[Finding], error: BaseException | None = None) -> str | None:
    """Why this SoC cannot run the code, if that is what happened."""
    for finding in findings:
        if finding.kind == Kind.UNSUPPORTED:
            return finding.message
    # The subclasses with this status tell of a gap in npucore or its backends, not in the SoC.
    if type(error) is NpuError and error.status == Status.UNSUPPORTED:
        return str(error)
    return None


def warn_of(finding: Finding) -> None:
    place = next(iter(finding.locations), None)
    file, line = (place.file, place.line) if place else ("npucore", 0)
    warnings.warn_explicit(format_finding(finding), FindingWarning, file, line)
