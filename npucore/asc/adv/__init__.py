"""pyasc's high-level API."""

from npucore.support.lazy import names_in_stub

# Most kernels use none of it, so it loads on first use.
__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
