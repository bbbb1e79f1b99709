"""What all the programs of one graph share, such as its constants in each float type."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, helper

from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph._custom import by_type, refuse_nested
from npucore.graph._engine.precision import graph_rules
from npucore.graph._engine.quantized import Groups
from npucore.graph._engine.rounding import FORMATS, round_array
from npucore.graph._engine.source import Source, lift
from npucore.graph._model import Model
from npucore.graph._onnxruntime import open_session
from npucore.numerics.dtypes import Array

_SHARED_SESSIONS = 128


class Workshop:
    """A graph on one device, before any precision is chosen."""

    def __init__(
        self, graph: Model, device: Device, custom_ops: Iterable[CustomOp], threads: int | None
    ) -> None:
        self.device, self.threads = device, threads
        hooks, soc = device.chip.hooks, device.soc
        self.custom_ops = by_type(*reversed(hooks.npucore_custom_ops(soc=soc)), custom_ops)
        passes = [each for group in reversed(hooks.npucore_graph_passes(soc=soc)) for each in group]
        self.source = Source(graph, passes, self.custom_ops)
        refuse_nested(self.source.model.graph, self.custom_ops)
        self.groups = Groups(self.source)
        self.rules = graph_rules(device)
        self.saturated = device.chip.rules.saturation[device.saturation_mode]
        self.constants = Constants(self.source, self.saturated)
        self.shared_session = lru_cache(_SHARED_SESSIONS)(partial(open_session, shared=True))

    def custom_op(self, node: NodeProto) -> CustomOp | None:
        """What runs the node, if not onnxruntime. The engine's own nodes are never replaced."""
        return self.custom_ops.get(node.op_type) if node.name in self.source.nodes else None


@dataclass(frozen=True, kw_only=True)
class ConstantOutOfRange:
    """A constant with `count` finite elements that `dtype` cannot hold. `value` is the largest.

    `node` is the first node that takes it in that type.
    """

    name: str
    node: str
    dtype: str
    value: float
    count: int


class Constants:
    """The weights and converted literals of one graph, by the names that rewritten graphs use."""

    def __init__(self, source: Source, saturated: frozenset[str]) -> None:
        self._source = source
        self._saturated = saturated
        self._names: dict[tuple[int, str, bool], str] = {}
        self._recipes: dict[str, tuple[Array, str | None, bool]] = {}
        self._transposes: dict[str, str] = {}
        self._arrays: dict[str, Array] = {}
        self._excesses: dict[tuple[int, str], tuple[float, int]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._recipes or name in self._source.weights

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            if name in self._recipes:
                literal, dtype, clip = self._recipes[name]
                self._arrays[name] = (
                    round_array(literal, dtype, saturate=dtype in self._saturated, clip=clip)
                    if dtype
                    else np.ascontiguousarray(lift(literal))
                )
            else:
                self._arrays[name] = lift(self._source.weights[name])
        return self._arrays[name]

    def carrier(self, name: str) -> TypeProto:
        """The type in which a value enters a session. Scan needs the shapes of constants."""
        if name not in self._recipes:
            return self._source.carrier(name)
        return helper.make_tensor_type_proto(TensorProto.FLOAT, self._recipes[name][0].shape)

    def converted(self, name: str, dtype: str, *, clip: bool = False) -> str:
        """The name of a literal's copy in a narrower type."""
        literal = self._source.literals[name]
        if (key := (id(literal), dtype, clip)) not in self._names:
            copy = self._source.fresh(name)
            self._recipes[copy] = literal, dtype, clip
            self._names[key] = copy
        return self._names[key]

    def transposed(self, name: str) -> str:
        """The name of a matrix's transpose. The matrix itself need never be made."""
        if name not in self._transposes:
            weights = self._source.weights
            literal, dtype, clip = self._recipes.get(name) or (weights[name], None, False)
            copy = self._source.fresh(name)
            self._recipes[copy] = literal.T, dtype, clip
            self._transposes.setdefault(name, copy)
        return self._transposes[name]

    def shown(self, name: str) -> Array:
        """A constant in any memory order, which spares a copy where its transpose is in use."""
        return self[self._transposes[name]].T if name in self._transposes else self[name]

    def excess(self, name: str, dtype: str) -> tuple[float, int]:
        """The `excess` of a literal."""
        literal = self._source.literals[name]
        if (key := (id(literal), dtype)) not in self._excesses:
            self._excesses[key] = excess(literal, dtype)
        return self._excesses[key]


def excess(values: Array, dtype: str) -> tuple[float, int]:
    """The largest finite element that overflows the type, and how many do."""
    values, limit = lift(values), FORMATS[dtype].overflow
    if not values.size or (-limit < values.min() and values.max() < limit):
        return 0.0, 0
    beyond = values[np.isfinite(values) & (np.abs(values) >= limit)]
    return (float(beyond[np.abs(beyond).argmax()]) if beyond.size else 0.0), beyond.size
