"""Dump files in the vendor's format."""

from npucore.support.lazy import names_in_stub

# A run without dumps loads none of these modules.
__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
