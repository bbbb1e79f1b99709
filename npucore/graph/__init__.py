"""Run models with a chip's arithmetic: graphs, precision, sessions and the overflow search."""

from typing import TYPE_CHECKING

from npucore.support.lazy import lazy_names

# onnx loads only on first use.
if TYPE_CHECKING:
    from npucore.contract.graph import CustomOp, PrecisionMode
    from npucore.graph._builder import GraphBuilder, Value
    from npucore.graph._check import CheckResult, check
    from npucore.graph._engine import Precision
    from npucore.graph._graph import Graph, Samples
    from npucore.graph._infer import InferSession, TensorDesc
    from npucore.graph._lists import KeepList, MixList
    from npucore.graph._messages import GraphWarning, get_error_message, get_warning_message
    from npucore.graph._model import Node
    from npucore.graph._runtime import Runtime, plugin_init
    from npucore.graph._session import Session
    from npucore.graph._tune import TuneResult, tune
    from npucore.graph._values import ValueInfo
    from npucore.memory.rdma import RdmaPool
    from npucore.memory.remote import RemoteMemory
    from npucore.numerics.formats import Format, get_format_name
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "npucore.contract.graph": "CustomOp PrecisionMode",
            "npucore.graph._builder": "GraphBuilder Value",
            "npucore.graph._check": "CheckResult check",
            "npucore.graph._engine": "Precision",
            "npucore.graph._graph": "Graph Samples",
            "npucore.graph._infer": "InferSession TensorDesc",
            "npucore.graph._lists": "KeepList MixList",
            "npucore.graph._messages": "GraphWarning get_error_message get_warning_message",
            "npucore.graph._model": "Node",
            "npucore.graph._runtime": "Runtime plugin_init",
            "npucore.graph._session": "Session",
            "npucore.graph._tune": "TuneResult tune",
            "npucore.graph._values": "ValueInfo",
            "npucore.memory.rdma": "RdmaPool",
            "npucore.memory.remote": "RemoteMemory",
            "npucore.numerics.formats": "Format get_format_name",
        },
    )

__all__ = [
    "CheckResult",
    "CustomOp",
    "Format",
    "Graph",
    "GraphBuilder",
    "GraphWarning",
    "InferSession",
    "KeepList",
    "MixList",
    "Node",
    "Precision",
    "PrecisionMode",
    "RdmaPool",
    "RemoteMemory",
    "Runtime",
    "Samples",
    "Session",
    "TensorDesc",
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
