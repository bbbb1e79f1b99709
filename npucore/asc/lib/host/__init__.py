"""Matmul tilings, made on the host. The tiler is npucore's own, so its choices are not CANN's."""

from npucore.support.lazy import names_in_stub

# The tilers load on first use.
__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
