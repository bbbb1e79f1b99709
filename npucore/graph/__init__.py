"""Run models with a chip's arithmetic: graphs, precision, sessions and the overflow search."""

from importlib import import_module
from typing import TYPE_CHECKING

# One line for each name here, in `_HOMES` and in `__all__`: onnx loads only on first use.
if TYPE_CHECKING:
    from npucore.contract.graph import CustomOp, PrecisionMode
    from npucore.graph._builder import GraphBuilder, Value
    from npucore.graph._check import CheckResult, check
    from npucore.graph._engine import Precision
    from npucore.graph._graph import Graph, Node
    from npucore.graph._lists import KeepList, MixList
    from npucore.graph._messages import GraphWarning, get_error_message, get_warning_message
    from npucore.graph._runtime import Runtime, plugin_init
    from npucore.graph._session import Session
    from npucore.graph._tune import TuneResult, tune
    from npucore.graph._values import ValueInfo
    from npucore.memory.rdma import RdmaPool
    from npucore.memory.remote import RemoteMemory
    from npucore.numerics.formats import Format, get_format_name

_HOMES = {
    "check": "npucore.graph._check",
    "CheckResult": "npucore.graph._check",
    "tune": "npucore.graph._tune",
    "TuneResult": "npucore.graph._tune",
    "PrecisionMode": "npucore.contract.graph",
    "Precision": "npucore.graph._engine",
    "Session": "npucore.graph._session",
    "Value": "npucore.graph._builder",
    "GraphBuilder": "npucore.graph._builder",
    "CustomOp": "npucore.contract.graph",
    "RdmaPool": "npucore.memory.rdma",
    "RemoteMemory": "npucore.memory.remote",
    "Format": "npucore.numerics.formats",
    "get_format_name": "npucore.numerics.formats",
    "Runtime": "npucore.graph._runtime",
    "plugin_init": "npucore.graph._runtime",
    "GraphWarning": "npucore.graph._messages",
    "get_error_message": "npucore.graph._messages",
    "get_warning_message": "npucore.graph._messages",
    "ValueInfo": "npucore.graph._values",
    "Node": "npucore.graph._graph",
    "Graph": "npucore.graph._graph",
    "KeepList": "npucore.graph._lists",
    "MixList": "npucore.graph._lists",
}

__all__ = [
    "CheckResult",
    "CustomOp",
    "Format",
    "Graph",
    "GraphBuilder",
    "GraphWarning",
    "KeepList",
    "MixList",
    "Node",
    "Precision",
    "PrecisionMode",
    "RdmaPool",
    "RemoteMemory",
    "Runtime",
    "Session",
    "TuneResult",
    "Value",
    "ValueInfo",
    "check",
    "get_error_message",
    "get_format_name",
    "get_warning_message",
    "plugin_init",
    "tune",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
