"""Tells a kernel's faults from what one SoC lacks, for runs on several SoCs."""

from collections.abc import Iterable

from npucore.contract.findings import Finding, KernelError, Kind, Severity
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


def _is_lack(finding: Finding) -> bool:
    return finding.kind == Kind.UNSUPPORTED and finding.available_on != ()
