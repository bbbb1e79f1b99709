"""A chip's arithmetic on an ONNX graph: float32 ops between nodes that round and saturate."""

from npucore.contract.graph import PrecisionMode
from npucore.graph._engine.constants import ConstantOutOfRange
from npucore.graph._engine.plan import NodePlan, Placement
from npucore.graph._engine.precision import Precision, graph_rules, resolve_mode
from npucore.graph._engine.program import Program, Trace
from npucore.graph._engine.replay import Replay
from npucore.graph._engine.results import NodeTrace, Overflow, RunResult
from npucore.graph._onnxruntime import RunError

__all__ = [
    "ConstantOutOfRange",
    "NodePlan",
    "NodeTrace",
    "Overflow",
    "Placement",
    "Precision",
    "PrecisionMode",
    "Program",
    "Replay",
    "RunError",
    "RunResult",
    "Trace",
    "graph_rules",
    "resolve_mode",
]
