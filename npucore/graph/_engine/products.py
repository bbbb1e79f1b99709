"""A faster way to multiply by a large weight.

onnxruntime repacks a product's right operand in every run, unless it is an initializer, and
initializers make a session slow to open. With few rows, repacking a weight costs more than the
product. So `x @ w` is computed as `(w.T @ x.T).T`, from a transpose that is made once.
"""

from onnx import NodeProto, helper

from npucore.graph._engine.operators import standard_type
from npucore.graph._engine.rounding import Emitter
from npucore.graph._engine.source import Source

_LEAST_ELEMENTS = 1 << 16
# The first opset in which Reshape can give an empty result.
_OLDEST_OPSET = 14


def gains_by_swapping(node: NodeProto, source: Source) -> bool:
    """Whether the node multiplies by a large constant matrix."""
    if standard_type(node) != "MatMul" or source.opset < _OLDEST_OPSET:
        return False
    weight = source.literals.get(node.input[1])
    return weight is not None and weight.ndim == 2 and weight.size >= _LEAST_ELEMENTS


def swapped_product(node: NodeProto, transposed: str, columns: int, emitter: Emitter) -> None:
    """Emit what stands for a MatMul, whatever the rank of its left operand."""
    left = node.input[0]
    product = emitter.emit("Gemm", transposed, emitter.emit("Flatten", left, axis=-1), transB=1)
    emitter.nodes[-1].name = node.name  # so that an error in the shapes names the user's node
    leading = emitter.emit("Shape", left)
    leading = emitter.emit("Slice", leading, emitter.indices(0), emitter.indices(-1))
    shape = emitter.emit("Concat", leading, emitter.indices(columns), axis=0)
    operands = emitter.emit("Transpose", product), shape
    emitter.nodes.append(helper.make_node("Reshape", operands, node.output, allowzero=1))
