"""Finds the layer norms that an exporter wrote as separate nodes, and that the compiler fuses.

Before opset 17, ONNX had no such operator. The fused op squares in float32, so the Pow between the
nodes does not overflow on a card.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, numpy_helper

from npucore.graph._engine.operators import standard_type
from npucore.graph._engine.source import Source
from npucore.graph._structure import attribute

_LARGEST_EPSILON = np.float32(0.1)


class Norm(NamedTuple):
    """The nodes of one norm, in order. `inside` are the values that only the fused op holds."""

    nodes: tuple[NodeProto, ...]
    inside: frozenset[str]
    statistics: Mapping[str, str]


class _NoMatchError(Exception):
    pass


def layer_norms(source: Source) -> dict[str, Norm]:
    """The norm to which each such node belongs."""
    found: dict[str, Norm] = {}
    for node in source.nodes.values():
        if standard_type(node) == "ReduceMean":
            try:
                norm = _Matcher(source).from_mean(node)
            except _NoMatchError:
                continue
            found.update((member.name, norm) for member in norm.nodes)
    return found


def _require(condition: object) -> None:
    if not condition:
        raise _NoMatchError


class _Matcher:
    def __init__(self, source: Source) -> None:
        self._source = source

    def from_mean(self, mean: NodeProto) -> Norm:
        x, axes = mean.input[0], self._axes(mean)
        centre = self._next(mean, "Sub")
        _require(centre.input[0] == x)
        first, second = self._readers(centre, 2)
        branch, divide = (second, first) if first.op_type == "Div" else (first, second)
        casts = [branch] if standard_type(branch) == "Cast" else []
        _require(all(self._source.dtype(cast.output[0]) == "float32" for cast in casts))
        square = self._next(branch, "Pow") if casts else branch
        _require(standard_type(square) == "Pow" and self._scalar(square.input[1]) == 2)
        variance = self._next(square, "ReduceMean")
        _require(self._axes(variance) == axes)
        pad = self._next(variance, "Add")
        _require(self._scalar(epsilon := _other(pad, variance)) <= _LARGEST_EPSILON)
        root = self._next(pad, "Sqrt")
        _require(self._next(root, "Div") is divide and divide.input[1] == root.output[0])
        nodes = (mean, centre, *casts, square, variance, pad, root, divide)
        try:
            nodes += self._scale_and_shift(divide, len(axes))
        except _NoMatchError:
            # The compiler then makes up ones and zeros, for which it needs the shape.
            dims = self._source.declared[x].tensor_type.shape.dim
            _require(dims and all(dim.dim_value > 0 for dim in dims))
        inside = {epsilon, square.input[1], *(node.output[0] for node in nodes[:-1])}
        statistics = {mean.output[0]: "mean", variance.output[0]: "variance"}
        return Norm(nodes, frozenset(inside), statistics)

    def _scale_and_shift(self, divide: NodeProto, rank: int) -> tuple[NodeProto, NodeProto]:
        scale = self._next(divide, "Mul")
        shift = self._next(scale, "Add")
        for name in (_other(scale, divide), _other(shift, scale)):
            _require(name in self._source.literals and self._source.literals[name].ndim == rank)
        return scale, shift

    def _readers(self, node: NodeProto, count: int) -> list[NodeProto]:
        names = self._source.readers.get(node.output[0], set())
        _require(len(names) == count and None not in names)
        return [self._source.nodes[name] for name in names if name]

    def _next(self, node: NodeProto, operator: str) -> NodeProto:
        (reader,) = self._readers(node, 1)
        _require(standard_type(reader) == operator)
        return reader

    def _scalar(self, name: str) -> float:
        value = self._source.literals.get(name, np.empty(0))
        _require(value.size == 1 and value.ndim <= 1)
        return float(value.item())

    def _axes(self, mean: NodeProto) -> list[int]:
        """They must be the last ones. From opset 18 they are an input."""
        source = self._source
        axes = attribute(mean, "axes", [])
        for name in filter(None, mean.input[1:]):
            maker = source.makers.get(name, NodeProto())
            tensor = source.initializers.get(name) or attribute(maker, "value", None)
            axes = numpy_helper.to_array(tensor).ravel() if tensor else source.weights.get(name, [])
        rank = source.rank(mean.input[0]) or 0
        from_end = [int(axis - rank if axis > 0 else axis) for axis in axes]
        _require(from_end and from_end == list(range(-len(axes), 0)))
        _require(attribute(mean, "keepdims", 1))
        return from_end


def _other(node: NodeProto, before: NodeProto) -> str:
    """The operand of a node that does not come from the node before it."""
    return str(node.input[node.input[0] == before.output[0]])
