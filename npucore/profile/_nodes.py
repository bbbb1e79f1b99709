"""How long a graph's node would take: the slower of its arithmetic and its memory traffic."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

import numpy as np

from npucore.contract.hardware import Pipe, Soc
from npucore.contract.rates import Rates
from npucore.contract.sessions import NodeValues
from npucore.profile._costs import cube_cycles, vector_rate

# They rename bytes, and start no task.
VIEWS = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
# They read about as much of their first input as they write.
_PICKERS = frozenset({"Gather", "GatherElements", "GatherND", "Slice"})
_RECURRENT = frozenset({"GRU", "LSTM", "RNN"})
# The position of a product's second operand.
_MATMULS = {"MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
# The vector instructions that each element passes through. Any other operator makes one pass.
_PASSES = {
    "Div": ("div",),
    "Exp": ("exp",),
    "Log": ("ln",),
    "Sqrt": ("sqrt",),
    "Pow": ("ln", "mul", "exp"),
    "Sigmoid": ("muls", "exp", "adds", "div"),
    "Tanh": ("muls", "exp", "adds", "adds", "div"),
    "Gelu": ("mul", "mul", "axpy", "muls", "exp", "adds", "div"),
    "Softmax": ("max", "sub", "exp", "add", "div"),
    "LogSoftmax": ("max", "sub", "exp", "add", "sub"),
    "BatchNormalization": ("mul", "add"),
    "LayerNormalization": ("add", "sub", "mul", "add", "mul", "mul", "add"),
    "RMSNormalization": ("mul", "add", "mul", "mul"),
}
_HALF_TYPES = ("float16", "bfloat16")


@dataclass(frozen=True, kw_only=True)
class NodeCost:
    """The parts of one node's time, in microseconds."""

    cube: float = 0
    vector: float = 0
    memory: float
    latency: float
    multiply_adds: int = 0
    elements: int = 0
    bytes_read: int
    bytes_written: int

    @property
    def time(self) -> float:
        return max(self.cube, self.vector, self.memory) + self.latency


class NodeModel:
    """Spreads each node evenly over all cores of a SoC."""

    def __init__(self, soc: Soc, rates: Rates) -> None:
        self._rates = rates
        self._cubes = int(soc.device.get("AICORE_CNT") or 1)
        self._vectors = max(self._cubes, int(soc.device.get("VECTOR_CORE_CNT") or 0))
        cycles = sum(rates.latency.get(pipe, 0) for pipe in (Pipe.MTE2, Pipe.MTE3))
        #: What every task takes at least: one load and one store.
        self.latency = cycles / rates.clock_mhz

    def cost(
        self, plan: Any, values: NodeValues, cached: Collection[int], *, computes: bool
    ) -> NodeCost:
        """`cached` are the positions of the inputs that an earlier node has just written."""
        rates, clock = self._rates, self._rates.clock_mhz
        reads = list(_sizes(values.inputs, plan.input_dtypes))
        written = sum(_sizes(values.outputs, plan.output_dtypes))
        if plan.onnx_type in _PICKERS:
            reads[0] = min(reads[0], written)
        near = written + sum(size for position, size in enumerate(reads) if position in cached)
        near = near if near <= rates.l2_size else 0
        traffic = near / rates.l2_rate + (sum(reads) + written - near) / rates.memory_rate

        products = _products(plan, values) if computes else []
        elements = _elements(plan, values) if computes and not products else 0
        return NodeCost(
            cube=sum(self._cube_cycles(plan, *product) for product in products) / clock,
            vector=self._vector_cycles(plan, elements) / clock,
            memory=traffic / clock,
            latency=self.latency,
            multiply_adds=sum(map(prod, products)),
            elements=elements,
            bytes_read=sum(reads),
            bytes_written=written,
        )

    def _cube_cycles(self, plan: Any, count: int, m: int, n: int, k: int) -> int:
        dtype = "hf32" if plan.hf32 else (plan.input_dtypes[0] or "").removeprefix("u")
        return ceil(count * cube_cycles(self._rates, m, n, k, dtype) / self._cubes)

    def _vector_cycles(self, plan: Any, elements: int) -> float:
        rates = self._rates
        dtype = plan.dtype_in or next(filter(None, plan.input_dtypes), None)
        full = rates.vector_bytes / _width(dtype, 4)
        share = ceil(elements / self._vectors)
        return sum(
            ceil(share / (vector_rate(rates, name, dtype) or full))
            for name in _PASSES.get(plan.onnx_type, ("add",))
        )


def _products(plan: Any, values: NodeValues) -> list[tuple[int, int, int, int]]:
    """The node's matrix products: how many of each, and their m, n and k."""
    operator = plan.onnx_type
    shapes: list[Sequence[int]] = [getattr(value, "shape", ()) for value in values.inputs]
    result: Sequence[int] = next((x.shape for x in values.outputs if hasattr(x, "shape")), ())
    if not shapes or not prod(shapes[0]) or not prod(result):
        return []
    first = shapes[0]
    if operator in _MATMULS:
        second = shapes[_MATMULS[operator]]
        n = second[-1] if len(second) > 1 else 1
        # A batch that shares its second operand is one tall product.
        m = prod(result) // n if len(second) <= 2 else (first[-2] if len(first) > 1 else 1)
        return [(prod(result) // (m * n), m, n, first[-1])]
    if operator == "Gemm":
        return [(1, result[0], result[1], prod(first) // result[0])]
    if operator in _CONVOLUTIONS:
        filters, *window = shapes[_CONVOLUTIONS[operator]]
        return [(plan.groups, prod(result) // filters, filters // plan.groups, prod(window))]
    if operator == "ConvTranspose":
        channels, *window = shapes[1]
        return [(plan.groups, prod(first) // channels, prod(window), channels // plan.groups)]
    if operator in _RECURRENT:
        return [(directions, prod(first[:2]), n, k) for directions, n, k in shapes[1:3]]
    return []


def _elements(plan: Any, values: NodeValues) -> int:
    seen = values.outputs if plan.onnx_type in _PICKERS else (*values.inputs, *values.outputs)
    return max((getattr(value, "size", 0) for value in seen), default=0)


def _sizes(values: Sequence[Any], dtypes: Sequence[str | None]) -> Iterator[int]:
    """Each value's bytes in the type that the chip stores it in."""
    for value, dtype in zip(values, dtypes, strict=False):
        is_array = isinstance(value, np.ndarray | np.generic)
        yield value.size * _width(dtype, value.itemsize) if is_array else 0


def _width(dtype: str | None, otherwise: int) -> int:
    if dtype in _HALF_TYPES:
        return 2
    try:
        return np.dtype(dtype).itemsize if dtype else otherwise
    except TypeError:  # a type that only ONNX names
        return otherwise
