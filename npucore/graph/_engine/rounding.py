"""The ONNX nodes that round, saturate and probe a float32 value."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from npucore.graph._onnxruntime import open_session
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError

HF32 = "hf32"
_CHUNK = 1 << 20


class Format(NamedTuple):
    """A float type: its significant bits, and the exponent of its largest numbers."""

    code: int
    bits: int
    exponent: int

    @property
    def largest(self) -> float:
        """The largest finite value."""
        return (2 - 2.0 ** (1 - self.bits)) * 2.0**self.exponent

    @property
    def least_normal(self) -> float:
        """Below this magnitude, the type has fewer and fewer digits."""
        return 2.0 ** (1 - self.exponent)

    @property
    def overflow(self) -> float:
        """The least magnitude that rounds to infinity."""
        return (2 - 2.0**-self.bits) * 2.0**self.exponent


FORMATS = {
    "float16": Format(TensorProto.FLOAT16, 11, 15),
    "bfloat16": Format(TensorProto.BFLOAT16, 8, 127),
    "float32": Format(TensorProto.FLOAT, 24, 127),
    HF32: Format(TensorProto.UNDEFINED, 12, 127),
}
# Where the graph compiler clips weights. For bfloat16 it stops a little short of the largest.
_WEIGHT_LIMITS = {name: each.largest for name, each in FORMATS.items()} | {"bfloat16": 3.38e38}


class Emitter:
    """Appends nodes to `nodes`, and adds the constants that they need to `initializers`."""

    def __init__(
        self, opset: int, fresh: Callable[[str], str], initializers: dict[str, TensorProto]
    ) -> None:
        self._opset, self.fresh, self._initializers = opset, fresh, initializers
        self.nodes: list[NodeProto] = []

    def emit(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one result, and name that."""
        name = self.fresh(operator)
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def emit_like(self, node: NodeProto, *inputs: str, without: Collection[str] = ()) -> str:
        """Add a node of another's operator and attributes, with one result, and name that."""
        name = self.emit(node.op_type, *inputs)
        self.nodes[-1].attribute.extend(a for a in node.attribute if a.name not in without)
        return name

    def give(self, value: str, node: NodeProto, position: int = 0) -> None:
        """Make a value one of the outputs of the node that the latest ones stand for."""
        self.nodes.append(helper.make_node("Identity", [value], [node.output[position]]))

    def reduce(self, operator: str, value: str, axes: Sequence[int], keepdims: int = 1) -> str:
        """Add a reduction, whose axes are an input in the later opsets."""
        if self._opset < (13 if operator == "ReduceSum" else 18):
            return self.emit(operator, value, axes=axes, keepdims=keepdims)
        return self.emit(operator, value, self.indices(*axes), keepdims=keepdims)

    def reshape_like(self, value: str, like: str) -> str:
        """The value in the shape of another, which may be empty."""
        literal_zeros = {"allowzero": 1} if self._opset >= 14 else {}
        return self.emit("Reshape", value, self.emit("Shape", like), **literal_zeros)

    def scaled(self, value: str, factor: float) -> str:
        """The value times a constant."""
        return value if factor == 1 else self.emit("Mul", value, self.scalar(factor))

    def scalar(self, value: float, dtype: type = np.float32) -> str:
        """The name of a constant."""
        return self._constant(np.array(value, dtype))

    def indices(self, *values: int) -> str:
        """The name of a constant list of integers."""
        return self._constant(np.array(values, np.int64))

    def _constant(self, array: Array) -> str:
        # It is named after its value, so all the programs of a graph share it.
        if (name := f"{array.tolist()}~{array.dtype.char}") not in self._initializers:
            self._initializers[name] = numpy_helper.from_array(array, name)
        return name

    def saturate(self, value: str, dtype: str, *, may_be_nan: bool = True) -> str:
        """Clamp to the type's range, and turn NaN, which Clip keeps, into 0."""
        if may_be_nan:
            value = self.emit("Where", self.emit("IsNaN", value), self.scalar(0), value)
        return self._clip(value, FORMATS[dtype].largest)

    def clip_weight(self, value: str, dtype: str) -> str:
        """Clip a constant, Inf included, that is about to be cast to the type. NaN stays."""
        return self._clip(value, _WEIGHT_LIMITS[dtype])

    def _clip(self, value: str, largest: float) -> str:
        if self._opset < 11:
            return self.emit("Clip", value, min=-largest, max=largest)
        return self.emit("Clip", value, self.scalar(-largest), self.scalar(largest))

    def round(self, value: str, dtype: str) -> str:
        """Round to the nearest number of the type, ties to even."""
        if dtype == "float32":
            return value
        if dtype == HF32 or (dtype == "bfloat16" and self._opset < 13):
            return self.shorten(value, dtype)
        narrow = self.emit("Cast", value, to=FORMATS[dtype].code)
        return self.emit("Cast", narrow, to=TensorProto.FLOAT)

    def probe(self, value: str, dtype: str) -> str:
        """A scalar: the largest finite magnitude if that overflows the type, else at most 0."""
        limit = np.nextafter(np.float32(FORMATS[dtype].overflow), np.float32(0))
        return self.beyond(value, float(limit))

    def beyond(self, value: str, limit: float) -> str:
        """A scalar: the largest finite magnitude if that exceeds the limit, else at most 0."""
        # An Inf or NaN must not hide an overflow beside it. Inf - Inf is NaN, and ThresholdedRelu
        # turns NaN into 0. That costs far less than Where, and ReduceMax is unreliable on NaN.
        finite = self.emit("Add", self.emit("Abs", value), self.emit("Sub", value, value))
        excess = self.emit("ThresholdedRelu", finite, alpha=limit)
        return self.emit("ReduceMax", excess, keepdims=0)

    def probe_non_finite(self, value: str) -> str:
        """A scalar: 1 if the value holds an Inf or NaN, or its sum does, and otherwise 0."""
        total = self.emit("ReduceSum", value, keepdims=0)
        mark = self.emit("IsNaN", self.emit("Sub", total, total))
        return self.emit("Cast", mark, to=TensorProto.FLOAT)

    def shorten(self, value: str, dtype: str) -> str:
        """Round to the type's digits but not to its range: Veltkamp's splitting, in float64."""
        bits = FORMATS[dtype].bits
        wide = self.emit("Cast", value, to=TensorProto.DOUBLE)
        scaled = self.emit("Mul", wide, self.scalar(2.0 ** (53 - bits) + 1, np.float64))
        head = self.emit("Sub", scaled, self.emit("Sub", scaled, wide))
        short = self.emit("Cast", head, to=TensorProto.FLOAT)
        return self.emit("Where", self.emit("IsNaN", short), value, short)


def round_array(values: Array, dtype: str, *, saturate: bool, clip: bool = False) -> Array:
    """Round as the graph would, into float32. NumPy's casts are far slower on subnormals."""
    session = _rounder(dtype, saturate, clip=clip)
    flat, rounded = values.reshape(-1), np.empty(values.size, np.float32)
    for start in range(0, flat.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        rounded[part] = session.run(None, {"x": flat[part].astype(np.float32, copy=False)})[0]
    return rounded.reshape(values.shape)


@cache
def self_test() -> None:
    """Refuse an onnxruntime that would skip the rounding or miss an overflow."""
    tie = 1 + 2.0**-11
    given = np.array([np.nan, tie, tie + 2.0**-10, -70000, np.inf], np.float32)
    for saturate, nan, top in ((False, np.nan, np.inf), (True, 0, 65504)):
        session = _rounder("float16", saturate, between_ops=True)
        rounded, magnitude = session.run(None, {"x": given})
        expected = [nan, 1, 1 + 2.0**-9, -top, top]
        if not np.array_equal(rounded, expected, equal_nan=True) or magnitude != 70000:
            raise NotModelledError(
                "the installed onnxruntime does not round to float16 as npucore needs; "
                "install another version of it"
            )


@cache
def _rounder(dtype: str, saturate: bool, *, clip: bool = False, between_ops: bool = False) -> Any:
    numbers = count()
    constants: dict[str, TensorProto] = {}
    emitter = Emitter(13, lambda stem: f"{stem}{next(numbers)}", constants)
    given = emitter.emit("Mul", "x", emitter.scalar(1)) if between_ops else "x"
    given = emitter.clip_weight(given, dtype) if clip else given
    results = [emitter.round(emitter.saturate(given, dtype) if saturate else given, dtype)]
    if between_ops:
        results = [emitter.emit("Mul", results[0], emitter.scalar(1)), emitter.probe(given, dtype)]
    values = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("x", *results)]
    graph = helper.make_graph(emitter.nodes, "round", values[:1], values[1:], [*constants.values()])
    opsets = [helper.make_opsetid("", 13)]
    return open_session(helper.make_model(graph, ir_version=7, opset_imports=opsets), 1)
