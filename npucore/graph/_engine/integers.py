"""The ONNX nodes that compute a quantized product from its codes.

onnxruntime's integer products lack transposed convolutions, and can saturate on some CPUs. So the
codes are multiplied as float32, which is exact while sums stay below 2**24. The left operand is
split into its upper and lower four bits to keep them there.
"""

from collections.abc import Callable
from typing import NamedTuple

from onnx import NodeProto

from npucore.graph._engine.quantized import CONVOLUTIONS, Operand
from npucore.graph._engine.rounding import Emitter
from npucore.graph._engine.workshop import Workshop
from npucore.graph._structure import attribute

# Added to a scale, it changes only a scale of zero, by which a bias could not be divided.
_LEAST_SCALE = 1e-30


class _Sums(NamedTuple):
    """A value is `(upper + lower) * scale`, within `bounds`: each is Max or Min, and a limit."""

    upper: str
    lower: str
    scale: str
    bounds: tuple[tuple[str, str], ...] = ()


class Integers:
    """Emits the nodes of a graph's groups, in their order. `at` says where a value is now."""

    def __init__(self, shop: Workshop, emitter: Emitter, at: Callable[[str], str]) -> None:
        self._source, self._groups, self._emitter, self._at = shop.source, shop.groups, emitter, at
        self._sums: dict[str, _Sums] = {}

    def replace(self, node: NodeProto) -> bool:
        """Emit what stands for the node, if that is integer arithmetic."""
        if node.name in self._groups.products:
            self._multiply(node, *self._groups.products[node.name])
            return True
        position = self._groups.followers.get(node.name)
        if position is None or (sums := self._sums.get(node.input[position])) is None:
            return False
        if node.op_type == "QuantizeLinear":
            if replaced := self._groups.has_one_scale(node):
                self._requantize(node, sums)
            return replaced
        if node.op_type != "Add":
            self._sums[node.output[0]] = sums._replace(bounds=sums.bounds + self._bounds(node))
        elif not sums.bounds:
            bias = node.input[1 - position]
            whole = bias in self._groups.biases
            self._sums[node.output[0]] = self._with_bias(sums, self._at(bias), whole)
        return False

    def _multiply(self, node: NodeProto, left: Operand, right: Operand) -> None:
        emitter = self._emitter
        emit, scalar = emitter.emit, emitter.scalar
        codes, weights = self._codes(left), self._codes(right)
        upper = emit("Mul", emit("Floor", emit("Mul", codes, scalar(1 / 16))), scalar(16))
        no_bias = [scalar(0)] * (node.op_type == "Gemm")  # before opset 11, Gemm must have one
        parts = [
            emitter.emit_like(node, part, weights, *no_bias, without=("alpha", "beta"))
            for part in (upper, emit("Sub", codes, upper))
        ]
        convolves = node.op_type in CONVOLUTIONS
        channels = (-1, *[1] * ((self._source.rank(node.input[1]) or 0) - 2) * convolves)
        repeats = attribute(node, "group", 1) if node.op_type == "ConvTranspose" else 1
        scale = emit("Mul", self._scale(left, (-1, 1), 1), self._scale(right, channels, repeats))
        scale = emitter.scaled(scale, attribute(node, "alpha", 1))
        sums = _Sums(parts[0], parts[1], emit("Add", scale, scalar(_LEAST_SCALE)))
        for name in filter(None, node.input[2:]):
            bias = emitter.scaled(self._at(name), attribute(node, "beta", 1))
            bias = emit("Reshape", bias, emitter.indices(*channels)) if convolves else bias
            sums = self._with_bias(sums, bias, name in self._groups.biases)
        self._sums[node.output[0]] = sums
        emitter.give(emit("Mul", emit("Add", sums.upper, sums.lower), sums.scale), node)

    def _codes(self, operand: Operand) -> str:
        """The codes minus their zero point."""
        emitter = self._emitter
        codes, scale, *zero = map(self._at, operand.dequantize.input)
        ones = emitter.emit("Expand", emitter.scalar(1), emitter.emit("Shape", scale))
        value = emitter.emit_like(operand.dequantize, codes, ones, *zero)
        for move in operand.moves:
            value = emitter.emit_like(move, value, *move.input[1:])
        return value

    def _scale(self, operand: Operand, shape: tuple[int, ...], repeats: int) -> str:
        """The operand's scale: a scalar, or in the `shape` that meets the product's result."""
        emitter, scale = self._emitter, self._at(operand.dequantize.input[1])
        if operand.axis is None:
            return emitter.emit("Reshape", scale, emitter.indices())
        repeated = emitter.emit("Tile", scale, emitter.indices(repeats))
        return emitter.emit("Reshape", repeated, emitter.indices(*shape))

    def _with_bias(self, sums: _Sums, bias: str, whole: bool) -> _Sums:
        emit = self._emitter.emit
        steps = emit("Div", bias, sums.scale)
        if whole:
            steps = emit("Floor", emit("Add", steps, self._emitter.scalar(0.5)))
        return sums._replace(lower=emit("Add", sums.lower, steps))

    def _bounds(self, node: NodeProto) -> tuple[tuple[str, str], ...]:
        scalar = self._emitter.scalar
        if node.op_type == "Relu":
            return (("Max", scalar(0)),)
        given = zip(("Max", "Min"), node.input[1:], strict=False)
        # Before opset 11, Clip has its limits as attributes.
        return tuple((side, self._at(limit)) for side, limit in given if limit) + tuple(
            ({"min": "Max", "max": "Min"}[each.name], scalar(each.f)) for each in node.attribute
        )

    def _requantize(self, node: NodeProto, sums: _Sums) -> None:
        """One factor takes the sums to the codes, as in QLinearMatMul and QLinearConv."""
        emitter, emit = self._emitter, self._emitter.emit
        scale = emit("Reshape", self._at(node.input[1]), emitter.indices())
        value = emit("Mul", emit("Add", sums.upper, sums.lower), emit("Div", sums.scale, scale))
        for side, limit in sums.bounds:
            value = emit(side, value, emit("Div", limit, scale))
        codes = emitter.emit_like(
            node, value, emitter.scalar(1), *node.input[2:], without=("precision",)
        )
        emitter.give(codes, node)
