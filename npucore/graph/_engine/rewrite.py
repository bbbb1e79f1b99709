"""Surrounds each node with the conversions and roundings that its plan calls for."""

from collections import ChainMap
from collections.abc import Container, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

from onnx import GraphProto, NodeProto

from npucore.graph._engine import operators
from npucore.graph._engine.control import Probe, computes_its_end, guard, lead_out
from npucore.graph._engine.inner import Inner
from npucore.graph._engine.integers import Integers
from npucore.graph._engine.plan import NodePlan, Placement, Planner
from npucore.graph._engine.products import gains_by_swapping, swapped_product
from npucore.graph._engine.rounding import HF32, Emitter
from npucore.graph._engine.source import FLOATS
from npucore.graph._engine.workshop import Workshop
from npucore.support.onnx_walks import subgraphs

_NARROW = ("float16", "bfloat16")


@dataclass
class Step:
    """One node, with the nodes added around it. Those of its `bodies` are in its subgraphs."""

    node: NodeProto
    nodes: list[NodeProto] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    bodies: list["Body"] = field(default_factory=list)
    guarded: bool = False


@dataclass
class Body:
    """A subgraph as steps. The last step has no node of the model: it converts the `outputs`."""

    inputs: list[str]
    steps: list[Step]
    outputs: list[str]


class _Value(NamedTuple):
    """Where a value is now, the narrowest type known to hold it, and whether it is finite."""

    name: str
    fits: str | None
    finite: bool = False


class Rewrite:
    """A graph's nodes as steps. The `exact` nodes round nothing; a `probed` one finds overflows.

    The `unbounded` node keeps as few digits as its types do, but has float32's range.
    """

    def __init__(
        self,
        shop: Workshop,
        plan: Planner,
        exact: Container[str],
        unbounded: str | None,
        probed: bool,
    ) -> None:
        self._source = source = shop.source
        self._constants, self._saturated = shop.constants, shop.saturated
        self._plans, self._folded = plan.plans, plan.constants
        self._exact, self._unbounded, self._probed = exact, unbounded, probed
        self._emitter = Emitter(source.opset, source.fresh, source.initializers)
        self._integers = Integers(shop, self._emitter, lambda name: self._value(name).name)
        self._values: dict[str, _Value] = {}
        self._conversions: ChainMap[tuple[str, str], _Value] = ChainMap()
        self._probes: list[Probe] = []
        self.narrowed_constants: dict[tuple[str, str], str] = {}
        # Where each output of the graph is, in its declared type.
        self.results = {name: name for name in source.results}
        self.steps = [self._step(node) for node in source.model.graph.node]
        self.nodes = [node for step in self.steps for node in step.nodes]
        self.probes = [probe for step in self.steps for probe in step.probes]

    def _step(self, node: NodeProto) -> Step:
        step = Step(node, guarded=computes_its_end(node, self._source, self._folded))
        with self._into(step.nodes, step.probes):
            step.inputs = self._rewrite_node(step)
            step.outputs = [self._value(name).name for name in node.output]
            for name in filter(self._source.results.__contains__, node.output):
                self.results[name] = self._as_declared(name, node.name)
        return step

    @contextmanager
    def _into(self, nodes: list[NodeProto], probes: list[Probe]) -> Iterator[None]:
        outer = self._emitter.nodes, self._probes
        self._emitter.nodes, self._probes = nodes, probes
        yield
        self._emitter.nodes, self._probes = outer

    def _rewrite_node(self, step: Step) -> list[str]:
        original, bodies = step.node, step.bodies
        plan = self._plans[original.name]
        operator = operators.standard_type(original)
        taken = [self._input(original, plan, position) for position in range(len(original.input))]
        node = deepcopy(original)
        node.input[:] = [value.name for value in taken]
        if operator in operators.CONTROL_FLOW:
            bodies += (self._rewrite_graph(graph, node.name) for graph in subgraphs(node))
            inner = [[probe for step in body.steps for probe in step.probes] for body in bodies]
            if step.guarded:
                guard(node, self._emitter)
            self._probes += lead_out(node, inner, self._emitter)
            for name in node.output[len(original.output) :] if operator == "SequenceMap" else ():
                self._source.declare_sequence(name)
        else:
            first = len(self._emitter.nodes)
            self._compute(original, node, plan)
            for added in self._emitter.nodes[first:]:
                if added.name != node.name:  # so that an error in it names the user's node
                    added.name = self._source.fresh(node.name)
        if original.name in self._exact:
            made = (name for name in original.output if self._source.dtype(name) in FLOATS)
            self._values.update((name, _Value(name, "float32")) for name in made)
        elif plan.placement is not Placement.STRUCTURE:
            settings = operators.settings_of(node)
            data = [v for i, v in enumerate(taken) if v.fits and i not in settings]
            for name, dtype in zip(original.output, plan.output_dtypes, strict=True):
                if dtype in FLOATS and name not in self._source.literals:
                    self._values[name] = self._output(original, plan, name, dtype, data)
        return [value.name for value in taken]

    def _compute(self, original: NodeProto, node: NodeProto, plan: NodePlan) -> None:
        """Emit `node`, which is the original with converted inputs, or what stands for it."""
        # Integers are exact, so the reference has them too. Float32 would break some ties wrongly.
        if plan.placement is Placement.AI_CORE and self._integers.replace(original):
            return
        if plan.inner and node.name not in self._exact:
            self._spell_out(node, plan)
        elif operators.standard_type(node) == "BatchNormalization" and len(node.output) > 1:
            # In training, onnxruntime writes the new statistics over the arrays that it was given.
            node.input[3:] = [self._emitter.emit("Concat", old, axis=0) for old in node.input[3:]]
            self._emitter.nodes.append(node)
        elif gains_by_swapping(original, self._source) and node.input[1] in self._constants:
            columns = self._source.literals[original.input[1]].shape[1]
            swapped_product(node, self._constants.transposed(node.input[1]), columns, self._emitter)
        else:
            self._emitter.nodes.append(node)

    def _spell_out(self, node: NodeProto, plan: NodePlan) -> None:
        def rounded(value: str, dtype: str) -> str:
            return self._round(value, value, dtype, node.name, constant=False).name

        def overflowed(probe: str) -> None:
            if self._probed:
                self._probes.append(Probe(probe, node.name, "float32"))

        Inner(self._emitter, plan.inner, rounded, overflowed).spell_out(node)

    def _rewrite_graph(self, graph: GraphProto, owner: str) -> Body:
        self._conversions = self._conversions.new_child()
        makers = {name: node.name for node in graph.node for name in node.output}
        steps = [self._step(self._source.nodes[node.name]) for node in graph.node]
        steps.append(closing := Step(NodeProto()))
        with self._into(closing.nodes, closing.probes):
            for result in graph.output:
                name = self._as_declared(result.name, makers.get(result.name, owner))
                if name != result.name:
                    result.name = self._emitter.emit("Identity", name)
        self._conversions = self._conversions.parents
        del graph.node[:]
        graph.node.extend(node for step in steps for node in step.nodes)
        return Body([each.name for each in graph.input], steps, [o.name for o in graph.output])

    def _input(self, node: NodeProto, plan: NodePlan, position: int) -> _Value:
        name, dtype = node.input[position], plan.input_dtypes[position]
        if (
            dtype not in FLOATS
            or position in operators.settings_of(node)
            or operators.standard_type(node) in operators.CASTS
            or (plan.scope and self._stays_in(plan.scope, name))
        ):
            return self._value(name)
        return self._convert(name, HF32 if plan.hf32 and position < 2 else dtype, node.name)

    def _output(
        self, node: NodeProto, plan: NodePlan, name: str, dtype: str, data: list[_Value]
    ) -> _Value:
        operator = operators.standard_type(node)
        if source := self._constant_cast_by(node):
            at = self._clipped(name, source, dtype, node.name)
            if at != name:
                constant = name if name in self._folded else source  # a CastLike is not folded
                return self._round(constant, at, dtype, node.name, constant=True)
        finite = bool(data) and all(value.finite for value in data)
        copies = operator in operators.MOVES or operator in operators.CASTS
        saturates = dtype in self._saturated and plan.placement is Placement.AI_CORE
        if data and (copies or (operator in operators.EXACT and (finite or not saturates))):
            kinds = {value.fits for value in data}
            if dtype == "float32" or kinds == {dtype}:
                return _Value(name, kinds.pop() if len(kinds) == 1 else dtype, finite)
        if plan.scope and self._scopes_reading(name) == {plan.scope}:
            return _Value(name, "float32")
        if dtype == "float32" and not saturates:
            return _Value(name, dtype)
        bounded = finite and all(value.fits == "float16" for value in data)
        may_be_nan = not (bounded and operator in operators.NAN_FREE)
        folded = name in self._folded or operator == "ConstantOfShape"
        return self._round(name, name, dtype, node.name, constant=folded, may_be_nan=may_be_nan)

    def _convert(self, name: str, dtype: str, node: str) -> _Value:
        value = self._value(name)
        if (
            node in self._exact
            or dtype in ("float32", value.fits)
            or (dtype == HF32 and value.fits in _NARROW)
        ):
            return value
        if node == self._unbounded:
            return self._round(name, value.name, dtype, node, constant=False)
        if name in self._source.literals:
            if dtype != HF32:
                self.narrowed_constants.setdefault((name, dtype), node)
            copy = self._constants.converted(name, dtype, clip=self._clips(name, dtype, node))
            return _Value(copy, dtype, dtype in self._saturated)
        if (name, dtype) not in self._conversions:
            constant = name in self._folded
            at = self._clipped(value.name, name, dtype, node) if constant else value.name
            self._conversions[name, dtype] = self._round(name, at, dtype, node, constant=constant)
        return self._conversions[name, dtype]

    def _constant_cast_by(self, node: NodeProto) -> str | None:
        """The value that gives its type to the constant that a Cast or a Fill converts, if any."""
        operator = operators.standard_type(node)
        if operator in operators.CASTS and node.input[0] in self._folded:
            return str(node.input[0])
        return node.output[0] if operator == "ConstantOfShape" else None

    def _clips(self, constant: str, dtype: str, node: str) -> bool:
        wider = {"float64": FLOATS, "float32": _NARROW}.get(self._source.dtype(constant) or "", ())
        return self._plans[node].weight_clip and dtype in wider and node != self._unbounded

    def _clipped(self, at: str, constant: str, dtype: str, node: str) -> str:
        return self._emitter.clip_weight(at, dtype) if self._clips(constant, dtype, node) else at

    def _round(
        self, name: str, at: str, dtype: str, node: str, *, constant: bool, may_be_nan: bool = True
    ) -> _Value:
        if node == self._unbounded:
            return _Value(self._emitter.shorten(at, dtype), dtype)
        if dtype in _NARROW and constant:
            self.narrowed_constants.setdefault((name, dtype), node)
        elif dtype in _NARROW and self._probed:
            self._probes.append(Probe(self._emitter.probe(at, dtype), node, dtype, at))
        saturates = dtype in self._saturated
        # Where nothing saturates, a later node may still hide the Inf, as a cast to integers does.
        if self._probed and (saturates or self._is_result_of_a_pole(at, node)):
            self._probes.append(Probe(self._emitter.probe_non_finite(at), node, None, at))
        if saturates:
            at = self._emitter.saturate(at, dtype, may_be_nan=may_be_nan)
        return _Value(self._emitter.round(at, dtype), dtype, saturates)

    def _is_result_of_a_pole(self, value: str, name: str) -> bool:
        node = self._source.nodes[name]
        return value in node.output and operators.standard_type(node) in operators.POLES

    def _as_declared(self, name: str, node: str) -> str:
        dtype = self._source.dtype(name)
        return self._convert(name, dtype, node).name if dtype in FLOATS else name

    def _value(self, name: str) -> _Value:
        if name in self._values:
            return self._values[name]
        dtype = self._source.dtype(name)
        return _Value(name, dtype if dtype in FLOATS else None)

    def _stays_in(self, scope: str, name: str) -> bool:
        """Whether a fused op holds the value inside itself, as a temporary or an attribute."""
        if name in self._source.literals:
            return self._source.literals[name].size == 1
        maker = self._source.makers.get(name)
        return maker is not None and self._scope_of(maker.name) == scope

    def _scopes_reading(self, name: str) -> set[str | None]:
        return set(map(self._scope_of, self._source.readers.get(name, ())))

    def _scope_of(self, node: str | None) -> str | None:
        return self._plans[node].scope if node and node in self._plans else None
