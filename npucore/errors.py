"""The exceptions that npucore raises on purpose, and the vendor's status codes."""

from npucore.contract.errors import (
    BackendError,
    KernelError,
    NotModelledError,
    NpuError,
    Status,
    UsageError,
)

__all__ = ["BackendError", "KernelError", "NotModelledError", "NpuError", "Status", "UsageError"]
