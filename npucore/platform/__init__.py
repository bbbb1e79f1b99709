"""Finds SoCs, and answers the vendor's platform queries about them."""

from npucore.support.lazy import names_in_stub

__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
