"""pyasc's launch settings."""

from npucore.asc.runtime import config

__all__ = ["config"]
