"""Run models with a chip's arithmetic: graphs, precision, sessions and the overflow search."""

from npucore.support.lazy import names_in_stub

# onnx loads only on first use.
__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
