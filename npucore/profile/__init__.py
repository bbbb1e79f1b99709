"""Estimated timelines of launches and graph runs."""

from npucore.support.lazy import names_in_stub

# Every device loads this package as a plugin, so nothing more loads before it is wanted.
__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
