"""Findings as the text of a test's failure, and as warnings."""

import warnings
from collections.abc import Sequence

from npucore.contract.findings import Finding
from npucore.device import FindingWarning
from npucore.diagnostics.report import format_finding
from npucore.platform.catalog import absent_backends


def describe(faults: Sequence[Finding]) -> str:
    """The text of a failure."""
    parts = list(map(format_finding, faults))
    if any(fault.available_on == () for fault in faults) and (absent := absent_backends()):
        parts.append(
            f"The backends {', '.join(absent)} are not installed. If the test is for their SoCs, "
            "install them, or name them in its npu_soc marker."
        )
    return "\n\n".join(parts)


def warn_of(finding: Finding) -> None:
    place = next(iter(finding.locations), None)
    file, line = (place.file, place.line) if place else ("npucore", 0)
    warnings.warn_explicit(format_finding(finding), FindingWarning, file, line)
