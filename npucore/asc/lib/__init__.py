"""pyasc's host libraries."""

from npucore.asc.lib import host, runtime

__all__ = ["host", "runtime"]
