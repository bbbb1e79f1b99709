"""pyasc's host libraries."""

from npucore.asc.lib import runtime

__all__ = ["runtime"]
