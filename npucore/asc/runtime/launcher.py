"""A launch's options, under the path that pyasc gives them."""

from npucore.asc._jit.options import LaunchOptions

__all__ = ["LaunchOptions"]
