"""Run models with a chip's arithmetic: graphs, precision, sessions and the overflow search."""

from importlib import import_module
from typing import TYPE_CHECKING

# One line for each name here, in `_HOMES` and in `__all__`: onnx loads only on first use.
if TYPE_CHECKING:
    from npucore.graph._lists import KeepList, MixList

_HOMES = {
    "KeepList": "npucore.graph._lists",
    "MixList": "npucore.graph._lists",
}

__all__ = [
    "KeepList",
    "MixList",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
