"""A SoC with its memory, options and findings."""

from npucore.support.lazy import names_in_stub

# Choosing a SoC, which `scopes` does, should not load the machine.
__getattr__, __dir__, __all__ = names_in_stub(__name__, __file__)
