"""The names of the library's calls, which are the rows that a backend's tables may have."""

from functools import cache
from importlib import import_module
from pkgutil import walk_packages

from npucore import ascendc
from npucore.machine.ops import DEFINED


@cache
def built_in_calls() -> frozenset[str]:
    # Part of the library loads on first use, and a call is defined when its module loads.
    for module in walk_packages(ascendc.__path__, f"{ascendc.__name__}."):
        import_module(module.name)
    return frozenset(DEFINED)
