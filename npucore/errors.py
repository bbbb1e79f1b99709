"""The exceptions that npucore raises on purpose, and the vendor's status codes."""

from npucore.contract.findings import KernelError
from npucore.support.errors import BackendError, NotModelledError, NpuError, Status, UsageError

__all__ = ["BackendError", "KernelError", "NotModelledError", "NpuError", "Status", "UsageError"]
