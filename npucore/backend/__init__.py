"""All that a backend or plugin may import from npucore. `__init__.pyi` lists it."""

from npucore.support.lazy import names_in_stub

__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
