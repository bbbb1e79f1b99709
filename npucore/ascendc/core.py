"""The running core, as a front end sees it."""

from npucore.contract.findings import Kind
from npucore.machine.core import Core, current_core

__all__ = ["Core", "current_core", "not_portable"]


def not_portable(message: str, hint: str) -> None:
    """Report code that works here, but may not build or work the same way for a card."""
    current_core().report(Kind.NOT_PORTABLE, message, hint)
