"""A chip's arithmetic on an ONNX graph: float32 ops between nodes that round and saturate."""

from npucore.contract.graph import PrecisionMode as PrecisionMode
from npucore.graph._engine.plan import NodePlan as NodePlan
from npucore.graph._engine.plan import Placement as Placement
from npucore.graph._engine.precision import Precision as Precision
from npucore.graph._engine.precision import graph_rules as graph_rules
from npucore.graph._engine.precision import resolve_mode as resolve_mode
from npucore.graph._engine.program import Program as Program
from npucore.graph._engine.replay import Replay as Replay
from npucore.graph._engine.results import NodeTrace as NodeTrace
from npucore.graph._engine.results import Overflow as Overflow
from npucore.graph._engine.results import RunResult as RunResult
from npucore.graph._engine.workshop import ConstantOutOfRange as ConstantOutOfRange
from npucore.graph._onnxruntime import RunError as RunError
