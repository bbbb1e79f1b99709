"""What findings and exceptions mean for a test or a script on one SoC."""

import warnings
from collections.abc import Iterable, Sequence

from npucore.contract.findings import Finding, KernelError, Kind, Severity
from npucore.device import FindingWarning
from npucore.diagnostics.report import format_finding
from npucore.platform.catalog import absent_backends
from npucore.support.errors import NpuError, Status


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def faults_in(findings: Iterable[Finding]) -> list[Finding]:
    """The errors that are the kernel's fault, and not something that only this SoC lacks."""
    return [finding for finding in errors_in(findings) if not _is_lack(finding)]


def what_is_lacking(findings: Iterable[Finding], error: BaseException | None = None) -> str | None:
    """Why this SoC cannot run the code that another one can, if that is what happened."""
    if isinstance(error, NpuError) and not any(
        isinstance(each, KernelError) for each in (error, error.__cause__)
    ):
        # The subclasses with this status tell of a gap in npucore or its backends, not in the SoC.
        is_lack = type(error) is NpuError and error.status == Status.UNSUPPORTED
        return str(error) if is_lack and error.available_on != () else None
    return next((finding.message for finding in findings if _is_lack(finding)), None)


def describe(faults: Sequence[Finding]) -> str:
    """The text of a failure."""
    parts = list(map(format_finding, faults))
    if any(fault.available_on == () for fault in faults) and (absent := absent_backends()):
        parts.append(
            f"The backends {', '.join(absent)} are not installed. If the test is for their SoCs, "
            "install them, or name them in its npu_soc marker."
        )
    return "\n\n".join(parts)


def _is_lack(finding: Finding) -> bool:
    return finding.kind == Kind.UNSUPPORTED and finding.available_on != ()


def warn_of(finding: Finding) -> None:
    place = next(iter(finding.locations), None)
    file, line = (place.file, place.line) if place else ("npucore", 0)
    warnings.warn_explicit(format_finding(finding), FindingWarning, file, line)
