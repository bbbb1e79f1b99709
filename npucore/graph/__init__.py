"""Run models with a chip's arithmetic: graphs, precision, sessions and the overflow search."""

from importlib import import_module
from typing import TYPE_CHECKING

# One line for each name here, in `_HOMES` and in `__all__`: onnx loads only on first use.
if TYPE_CHECKING:
    from npucore.graph._graph import Graph, Node
    from npucore.graph._lists import KeepList, MixList
    from npucore.graph._values import ValueInfo

_HOMES = {
    "ValueInfo": "npucore.graph._values",
    "Node": "npucore.graph._graph",
    "Graph": "npucore.graph._graph",
    "KeepList": "npucore.graph._lists",
    "MixList": "npucore.graph._lists",
}

__all__ = [
    "Graph",
    "KeepList",
    "MixList",
    "Node",
    "ValueInfo",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
