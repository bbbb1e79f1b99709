"""The float type, place and layouts of each node, as the graph compiler would choose them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import prod
from typing import NamedTuple

from onnx import GraphProto, NodeProto

from npucore.contract.graph import SMALL_TYPES, GraphRules, OpRule, PrecisionMode
from npucore.graph._engine import operators
from npucore.graph._engine.inner import inner_values
from npucore.graph._engine.norms import layer_norms
from npucore.graph._engine.precision import Precision, fused_scope, wishes_of
from npucore.graph._engine.source import FLOATS, Source
from npucore.graph._engine.workshop import Workshop
from npucore.graph._structure import attribute
from npucore.support.onnx_walks import subgraphs

_HOST_ELEMENTS = 8
_NORM = "LayerNorm"
_PLAIN = "ND"
_FOUR_AXES = ("NC1HWC0", "FRACTAL_Z")


class Placement(StrEnum):
    """Where a node's values are computed."""

    AI_CORE = "AI Core"
    AI_CPU = "AI CPU"
    HOST = "host"
    FOLDED = "compiler"
    STRUCTURE = "runtime"


@dataclass(frozen=True, kw_only=True)
class NodePlan:
    """How one node runs. The tuples go by position, with None for what is no tensor.

    `dtype_in` and `dtype_out` are the float types that it works in, if it has any. `groups` are a
    convolution's, and a `nested` node lies in a branch or a loop's body. With `weight_clip`, the
    constants that are narrowed for it are clipped first. An integer product has its codes' type as
    `dtype_in`. `inner` has the types of values inside the node, such as a norm's variance.

    `lacked_type` is one of its declared types that the SoC lacks altogether. `lacked_kernel` is the
    type that the node was told to keep, if its op has no kernel for that.
    """

    op_type: str
    onnx_type: str
    placement: Placement
    dtype_in: str | None
    dtype_out: str | None
    input_dtypes: tuple[str | None, ...]
    output_dtypes: tuple[str | None, ...]
    input_layouts: tuple[str, ...]
    output_layouts: tuple[str, ...]
    hf32: bool
    scope: str | None
    why: str
    groups: int = 1
    nested: bool = False
    weight_clip: bool = False
    inner: Mapping[str, str] = field(default_factory=dict, hash=False)
    lacked_type: str | None = None
    lacked_kernel: str | None = None


class _Choice(NamedTuple):
    """With no `dtype`, each value keeps the type that it was declared with.

    The values in `apart` have types of their own. `codes` is the type of an integer product.
    """

    why: str
    placement: Placement = Placement.AI_CORE
    dtype: str | None = None
    result: str | None = None
    lacked_kernel: str | None = None
    apart: Mapping[str, str] = {}
    codes: str | None = None


def lacked_types(rules: GraphRules) -> frozenset[str]:
    """The types that none of a SoC's kernels take."""
    taken = (rule.dtypes for rule in (rules.default, *rules.ops.values()))
    return frozenset(("bfloat16", *SMALL_TYPES)).difference(rules.small_types, *taken)


class Planner:
    """Plans a graph's nodes in order, since a gray node follows its producer."""

    def __init__(self, shop: Workshop, precision: Precision, mode: PrecisionMode | None) -> None:
        source, rules = shop.source, shop.rules
        self._source, self._rules, self._groups = source, rules, shop.groups
        self._precision, self._mode, self._custom_types = precision, mode, shop.custom_ops
        self._hf32 = rules.hf32 if mode else {}
        if precision.hf32:
            self._hf32 = dict(zip(("Conv", "MatMul"), precision.hf32, strict=True))
        graph = source.model.graph
        self._types = {
            node.name: operators.ascend_type(node, [source.rank(name) for name in node.input])
            for node in source.nodes.values()
        }
        self._norms = layer_norms(source) if mode and rules.fuses_layer_norms else {}
        self._lacked = lacked_types(rules) if mode else frozenset()
        types = {
            name: (node.op_type, self._types[name], *[_NORM] * (name in self._norms))
            for name, node in source.nodes.items()
        }
        kept, unmatched = precision.keep.select(types)
        self._kept = {*kept, *source.kept}
        self._top = {node.name for node in graph.node}
        self._produced_as: dict[str, str | None] = {}
        self._stored_as: dict[str, str | None] = {}
        self._layouts = _Layouts(source)
        self._shapes: set[str] = set()
        self._fusions_used: set[str] = set()
        self.constants = {*source.weights, *source.initializers}
        self.plans: dict[str, NodePlan] = {}
        self._plan_graph(graph)
        idle = (fusion for fusion in precision.fusions if fusion not in self._fusions_used)
        self.unmatched = (*unmatched, *idle)

    def _plan_graph(self, graph: GraphProto) -> None:
        for node in graph.node:
            self.plans[node.name] = self._plan_node(node)
            if operators.standard_type(node) in operators.CONTROL_FLOW:
                for inner in subgraphs(node):
                    self._plan_graph(inner)

    def _plan_node(self, node: NodeProto) -> NodePlan:
        source, operator = self._source, operators.standard_type(node)
        op_type = self._types[node.name]
        rule, data = self._rules.op(op_type), self._data(node)
        results = [name for name in node.output if source.dtype(name) in FLOATS]
        choice = self._fixed_choice(node) or self._norm_choice(node) or self._own_choice(node)
        if self._mode and choice.placement is not Placement.STRUCTURE:
            choice = self._within_group(node, choice)
        on_core = choice.placement is Placement.AI_CORE

        def stored(name: str, chosen: str | None) -> str | None:
            declared = source.dtype(name)
            if declared not in FLOATS:
                return declared
            return (chosen or declared) if self._mode else "float32"

        def taken(position: int, name: str) -> str | None:
            if position in operators.settings_of(node) or operator in operators.CASTS:
                return self._stored_as.get(name)
            wide = on_core and position in rule.float32_inputs
            return "float32" if wide else choice.apart.get(name, choice.dtype)

        inputs = tuple(stored(name, taken(at, name)) for at, name in enumerate(node.input))
        given = choice.result or choice.dtype
        outputs = tuple(stored(name, choice.apart.get(name, given)) for name in node.output)
        self._stored_as.update(zip(node.output, outputs, strict=True))
        if choice.placement is not Placement.FOLDED:
            self._produced_as.update(zip(node.output, outputs, strict=True))
        if operator in operators.CASTS and data and outputs == ("float32",):
            self._produced_as[node.output[0]] = self._produced_as.get(data[0]) or inputs[0]

        dtype_in = choice.codes or (inputs[list(node.input).index(data[0])] if data else None)
        dtype_out = self._stored_as[results[0]] if results else None
        fused = fused_scope(node.name, self._precision.fusions) if on_core else None
        if fused:
            self._fusions_used.add(fused.fusion)
        spelt_out = self._mode and on_core and not fused and not choice.codes
        family = operators.HF32_FAMILY.get(operator, "")
        input_layouts, output_layouts = self._layouts.of(node, rule if on_core else None)
        return NodePlan(
            op_type=op_type,
            onnx_type=node.op_type,
            placement=choice.placement,
            dtype_in=dtype_in,
            dtype_out=dtype_out,
            input_dtypes=inputs,
            output_dtypes=outputs,
            input_layouts=input_layouts,
            output_layouts=output_layouts,
            hf32=on_core and dtype_in == "float32" and self._hf32.get(family, False),
            scope=fused.scope if fused else None,
            why=choice.why,
            groups=attribute(node, "group", 1),
            nested=node.name not in self._top,
            weight_clip=self._precision.weight_clip and self._mode is not None,
            inner=inner_values(node, op_type, dtype_out, self._rules) if spelt_out else {},
            lacked_type=self._lacked_type(node, choice.placement),
            lacked_kernel=choice.lacked_kernel,
        )

    def _data(self, node: NodeProto) -> list[str]:
        """The float inputs that are no settings."""
        return [name for name in operators.data_of(node) if self._source.dtype(name) in FLOATS]

    def _own_choice(self, node: NodeProto) -> _Choice:
        op_type = self._types[node.name]
        rule = self._rules.op(op_type)
        if node.name in self._groups.products:  # it needs no float kernel, only a result's type
            rule = replace(rule, dtypes=self._rules.default.dtypes)
        return self._choose(node, op_type, rule, kept=node.name in self._kept)

    def _norm_choice(self, node: NodeProto) -> _Choice | None:
        """One choice for all the nodes of a fused norm, which is kept if any of them is."""
        if (norm := self._norms.get(node.name)) is None:
            return None
        first, kept = norm.nodes[0], any(member.name in self._kept for member in norm.nodes)
        choice = self._choose(first, _NORM, self._rules.op(_NORM), kept=kept)
        dtype = choice.dtype or self._source.dtype(first.input[0]) or ""
        inner = self._rules.inner.get(_NORM, {}).get(dtype, {})
        apart = {name: inner.get(norm.statistics.get(name, ""), "float32") for name in norm.inside}
        return choice._replace(why=f"it is fused into a {_NORM}: {choice.why}", apart=apart)

    def _within_group(self, node: NodeProto, choice: _Choice) -> _Choice:
        """The choice without the roundings that a quantized product leaves out."""
        groups = self._groups
        wide = [name for name in node.output if name in groups.unrounded]
        if node.name in groups.wide:
            wide += node.input
        if not wide:
            return choice
        choice = choice._replace(apart={**choice.apart, **dict.fromkeys(wide, "float32")})
        if choice.placement is not Placement.AI_CORE or node.name not in groups.wide:
            return choice
        if (operands := groups.products.get(node.name)) is None:
            return choice._replace(why="it is a step of a quantized product")
        why = "" if node.output[0] in wide else f"; for its result, {choice.why}"
        codes = self._source.dtype(operands[0].dequantize.input[0])
        return choice._replace(why=f"it multiplies codes{why}", codes=codes)

    def _lacked_type(self, node: NodeProto, placement: Placement) -> str | None:
        # The host casts bfloat16 constants, whatever the SoC.
        harmless = {"bfloat16"} if placement is Placement.FOLDED else set()
        declared = map(self._source.dtype, (*node.input, *node.output))
        return min(self._lacked.intersection(declared) - harmless, default=None)

    def _fixed_choice(self, node: NodeProto) -> _Choice | None:
        """The choice for a node that no precision mode touches."""
        operator = operators.standard_type(node)
        if node.op_type in self._custom_types:
            return _Choice("a custom op takes its declared types", Placement.STRUCTURE)
        if operator in operators.CONTROL_FLOW | operators.CONTAINERS:
            return _Choice("it only passes values on", Placement.STRUCTURE)
        variable = [name for name in node.input if name and name not in self.constants]
        if operator and operator not in operators.RANDOM and not any(subgraphs(node)):
            if not variable:
                self.constants.update(node.output)
                return _Choice("it depends on constants alone", Placement.FOLDED)
            if operator in operators.SHAPE_READERS or (
                operator not in operators.GROWERS
                and self._shapes.issuperset(variable)
                and all(self._is_small(name) for name in node.input if name in self.constants)
            ):
                self._shapes.update(node.output)
                return _Choice("it is shape arithmetic", Placement.HOST)
        dtypes = map(self._source.dtype, (*operators.data_of(node), *node.output))
        if operator not in operators.MOVES and "float64" in dtypes:
            return _Choice("the AI Core has no float64 arithmetic", Placement.AI_CPU)
        if operator not in operators.CASTS:
            return None
        if lacked := self._lacked_type(node, Placement.AI_CORE):
            return _Choice(f"the AI Core has no {lacked}", Placement.AI_CPU)
        return _Choice("a cast keeps its types")

    def _is_small(self, name: str) -> bool:
        kind = self._source.declared.get(name)
        dims = kind.tensor_type.shape.dim if kind else ()
        return prod(dim.dim_value for dim in dims) <= _HOST_ELEMENTS

    def _choose(self, node: NodeProto, op_type: str, rule: OpRule, *, kept: bool) -> _Choice:
        data = self._data(node)
        declared = map(self._source.dtype, (*data, *node.output))
        origin = next((dtype for dtype in declared if dtype in FLOATS), None)
        if origin is None:
            return _Choice("it has no float to lower")
        if self._mode is None:
            return _Choice("the float32 reference")
        as_declared = self._mode is PrecisionMode.MUST_KEEP_ORIGIN_DTYPE
        if kept and not as_declared:
            why, wishes = "it keeps its dtype", [origin, "float16"]
        elif self._mode is PrecisionMode.FORCE_FP32 and rule.cube and rule.widens:
            return _Choice(f"{self._mode} on the cube", dtype="float16", result="float32")
        else:
            produced = next(filter(None, map(self._produced_as.get, data)), None)
            why, wishes = wishes_of(
                self._mode, origin, cube=rule.cube, colour=self._colour(op_type), produced=produced
            )
        if origin in wishes and origin != "float32":  # the compiler may always widen
            wishes.insert(wishes.index(origin) + 1, "float32")
        dtype = next((wish for wish in wishes if wish in rule.dtypes), None)
        if dtype != wishes[0]:
            why += f", but {op_type} has no {wishes[0]} kernel"
        lacked = origin if (kept or as_declared) and dtype not in (origin, "float32") else None
        if dtype is None:
            return _Choice(why, Placement.AI_CPU, lacked_kernel=lacked)
        forced = self._mode in (PrecisionMode.FORCE_FP16, PrecisionMode.FORCE_FP32) and not kept
        chosen = dtype if forced or dtype != origin else None
        return _Choice(why, dtype=chosen, lacked_kernel=lacked)

    def _colour(self, op_type: str) -> str:
        lists = {"white": self._rules.white_list, "black": self._rules.black_list}
        built_in = next((colour for colour, types in lists.items() if op_type in types), "gray")
        return self._precision.mix_list.colour(op_type, built_in)


class _Layouts:
    """Lays out a graph's nodes in order, since an elementwise op follows its inputs."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._layouts: dict[str, str] = {}

    def of(self, node: NodeProto, rule: OpRule | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Those of the inputs and of the outputs. A node off the AI Core has no `rule`."""

        def fitted(names: Collection[str], layouts: tuple[str, ...]) -> tuple[str, ...]:
            padded = (*layouts, *[_PLAIN] * len(names))
            return tuple(map(self._fitting, names, padded))

        inputs, outputs = (rule.inputs, rule.outputs) if rule else ((), ())
        operator = operators.standard_type(node)
        if rule and not inputs and operator in operators.ELEMENTWISE:
            given = [self._layouts.get(name, _PLAIN) for name in node.input]
            followed = next((layout for layout in given if layout != _PLAIN), _PLAIN)
            inputs, outputs = (followed,) * len(node.input), (followed,) * len(node.output)
        laid_out = fitted(node.output, outputs)
        self._layouts.update(zip(node.output, laid_out, strict=True))
        return fitted(node.input, inputs), laid_out

    def _fitting(self, name: str, layout: str) -> str:
        rank = self._source.rank(name)
        if not name or (rank is not None and (rank != 4 if layout in _FOUR_AXES else rank < 2)):
            return _PLAIN
        return layout
