"""A SoC with its memory, options and findings."""

from typing import TYPE_CHECKING

from npucore.contract.findings import Finding, KernelError, Kind, Location, Severity
from npucore.support.lazy import lazy_names

# Choosing a SoC, which `scopes` does, should not load the machine.
if TYPE_CHECKING:
    from npucore.device.device import Device, FindingWarning, current_device
    from npucore.memory.allocation import Allocation
    from npucore.memory.global_memory import GlobalMemory
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "npucore.device.device": "Device FindingWarning current_device",
            "npucore.memory.allocation": "Allocation",
            "npucore.memory.global_memory": "GlobalMemory",
        },
    )

__all__ = [
    "Allocation",
    "Device",
    "Finding",
    "FindingWarning",
    "GlobalMemory",
    "KernelError",
    "Kind",
    "Location",
    "Severity",
    "current_device",
]
