"""`Program`: a graph compiled for one device and precision."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

from onnx import ModelProto

from npucore.contract.errors import UsageError, did_you_mean
from npucore.contract.graph import CustomOp, PrecisionMode
from npucore.device import Device
from npucore.graph._custom import by_type, refuse_nested
from npucore.graph._engine.constants import ConstantOutOfRange, Constants, excess
from npucore.graph._engine.control import Probe
from npucore.graph._engine.plan import NodePlan, Planner
from npucore.graph._engine.precision import Precision, graph_rules, resolve_mode
from npucore.graph._engine.rewrite import Rewrite, Step
from npucore.graph._engine.rounding import FORMATS, self_test
from npucore.graph._engine.source import Source, lift
from npucore.graph._engine.stages import Pipeline, Stage, Workshop
from npucore.graph._graph import Graph

# A trace holds the values of this many nodes at once.
_TRACED_TOGETHER = 16


@dataclass(frozen=True, kw_only=True)
class Overflow:
    """A node took or made a finite value that `dtype` cannot hold. `magnitude` is the largest."""

    node: str
    op_type: str
    dtype: str
    magnitude: float


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The outputs by name, the values that variables are assigned among them."""

    outputs: dict[str, Any]
    overflows: tuple[Overflow, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NodeTrace:
    """What one node of the top graph took and gave, by position. 16-bit floats come as float32.

    `overflows` include those in its subgraphs. `computed` are the outputs before any rounding or
    saturation. `non_finite_within` counts the Infs and NaNs that the nodes of its subgraphs made.
    The float32 reference lists as `overflows` those of these nodes that would overflow float16.
    """

    node: str
    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]
    overflows: tuple[Overflow, ...]
    computed: tuple[Any, ...]
    non_finite_within: Mapping[str, float]

    @property
    def overflowed(self) -> bool:
        """Whether there are `overflows`."""
        return bool(self.overflows)


class Program:
    """A graph with a device's arithmetic, or with no `precision` the plain float32 reference.

    The device's saturation mode is read once, here. Runs are safe from several threads.
    `unmatched` are the keep-list entries and fusion passes that apply to no node.
    """

    def __init__(
        self,
        graph: Graph,
        device: Device,
        precision: Precision | None,
        *,
        custom_ops: Iterable[CustomOp] = (),
        threads: int | None = None,
    ) -> None:
        self_test()
        self.graph, self.device = graph, device
        hooks, soc = device.chip.hooks, device.soc
        ops = by_type(*reversed(hooks.npucore_custom_ops(soc=soc)), custom_ops)
        passes = [each for group in reversed(hooks.npucore_graph_passes(soc=soc)) for each in group]
        source = Source(graph, passes, ops)
        refuse_nested(source.model.graph, ops)
        self._rules = graph_rules(device)
        self._saturated = device.chip.rules.saturation[device.saturation_mode]
        constants = Constants(source, self._saturated)
        self._shop = Workshop(
            source=source, constants=constants, custom_ops=ops, device=device, threads=threads
        )
        self._adopt(precision)

    def with_precision(self, precision: Precision | None) -> Self:
        """Another program of the same graph, which shares this one's converted weights."""
        other = copy(self)
        other._adopt(precision)
        return other

    def _adopt(self, precision: Precision | None) -> None:
        self.precision = precision
        self.mode: PrecisionMode | None = (
            resolve_mode(precision, self.device) if precision else None
        )
        shop = self._shop
        planner = Planner(
            shop.source, self._rules, precision or Precision(), self.mode, shop.custom_ops
        )
        self.plan: Mapping[str, NodePlan] = MappingProxyType(planner.plans)
        self.unmatched = planner.unmatched
        self._folded = planner.constants
        self._rewrites: dict[tuple[bool, bool], Rewrite] = {}
        self._pipelines: dict[bool, Pipeline] = {}
        self._out_of_range: tuple[ConstantOutOfRange, ...] | None = None

    def compile(self, *, detect_overflow: bool = False) -> None:
        """Do now what the first run would, so that a graph that cannot run is refused here."""
        self._pipeline(detect_overflow).compile()

    def run(self, feeds: Mapping[str, Any], *, detect_overflow: bool = False) -> RunResult:
        """Run the graph. `feeds` may give values for variables, in place of their initial ones."""
        source, rewrite = self._shop.source, self._rewrite(detect_overflow)
        (values,) = self._pipeline(detect_overflow).run(self._lifted(feeds))
        outputs = {}
        for name in source.results:
            value = values[stored := rewrite.results.get(name, name)]
            if stored in self._shop.constants or name not in rewrite.results:
                value = copy(value)  # the caller must not get hold of a weight or a feed
            outputs[name] = source.lower(name, value) if self.mode else value
        probes = [probe for step in rewrite.steps for probe in step.probes]
        return RunResult(outputs=outputs, overflows=self._overflows(probes, values))

    def trace(
        self, feeds: Mapping[str, Any], nodes: Iterable[str] | None = None
    ) -> Iterator[NodeTrace]:
        """Run the graph a few nodes at a time, and show each of the top graph's `nodes`."""
        rewrite = self._rewrite(probed=True, counted=True)
        shown = set(self.plan if nodes is None else nodes)
        for name in sorted(shown - self.plan.keys()):
            raise UsageError(f"the graph has no node {name!r}{did_you_mean(name, self.plan)}")
        batches: list[tuple[list[Step], list[Step]]] = [([], [])]
        for step in rewrite.steps:
            if len(batches[-1][1]) == _TRACED_TOGETHER:
                batches.append(([], []))
            batches[-1][0].append(step)
            if step.node.name in shown:
                batches[-1][1].append(step)
        parts = [
            ([node for step in steps for node in step.nodes], _watched(watched))
            for steps, watched in batches
        ]
        pipeline = Pipeline(self._shop, parts, rewrite.initializers)
        results = pipeline.run(self._lifted(feeds), once=True)
        return (
            self._node_trace(step, values)
            for (_, watched), values in zip(batches, results, strict=True)
            for step in watched
        )

    @property
    def constants_out_of_range(self) -> tuple[ConstantOutOfRange, ...]:
        """The constants with finite values that a node's float type cannot hold, in node order."""
        if self._out_of_range is None:
            self._out_of_range = tuple(self._find_out_of_range())
        return self._out_of_range

    @property
    def rewritten_model(self) -> ModelProto:
        """The model that onnxruntime runs. Weights and converted constants are its inputs."""
        rewrite = self._rewrite(probed=False)
        nodes = [node for step in rewrite.steps for node in step.nodes]
        initializers = self._shop.source.initializers | rewrite.initializers
        return Stage(self._shop, nodes, initializers, set(rewrite.results.values())).model

    def _rewrite(self, probed: bool, *, counted: bool = False) -> Rewrite:
        if (key := (probed, counted)) not in self._rewrites:
            rewrite = Rewrite(
                self._shop.source,
                self._shop.constants,
                self.plan,
                folded=self._folded,
                saturated=self._saturated,
                exact=self.mode is None,
                probed=probed,
                counted=counted,
            )
            self._rewrites.setdefault(key, rewrite)
        return self._rewrites[key]

    def _pipeline(self, probed: bool) -> Pipeline:
        if probed not in self._pipelines:
            rewrite = self._rewrite(probed)
            nodes = [node for step in rewrite.steps for node in step.nodes]
            wanted = {rewrite.results.get(name, name) for name in self._shop.source.results}
            wanted.update(probe.value for step in rewrite.steps for probe in step.probes)
            self._pipelines[probed] = Pipeline(self._shop, [(nodes, wanted)], rewrite.initializers)
        return self._pipelines[probed]

    def _lifted(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        given = self.graph.variables | self.graph._check_with_variables(feeds)
        return {name: lift(value) for name, value in given.items()}

    def _overflows(
        self, probes: Sequence[Probe], values: Mapping[str, Any]
    ) -> tuple[Overflow, ...]:
        found: dict[str, Overflow] = {}
        for probe in probes:
            known = found[probe.node].magnitude if probe.node in found else 0
            if probe.dtype and (magnitude := float(values[probe.value])) > known:
                found[probe.node] = Overflow(
                    node=probe.node,
                    op_type=self.plan[probe.node].op_type,
                    dtype=probe.dtype,
                    magnitude=magnitude,
                )
        return tuple(found.values())

    def _node_trace(self, step: Step, values: Mapping[str, Any]) -> NodeTrace:
        return NodeTrace(
            node=step.node.name,
            inputs=tuple(map(values.get, step.inputs)),
            outputs=tuple(map(values.get, step.outputs)),
            overflows=self._overflows(step.probes, values),
            computed=tuple(map(values.get, step.node.output)),
            non_finite_within={p.node: float(values[p.value]) for p in step.probes if not p.dtype},
        )

    def _find_out_of_range(self) -> Iterator[ConstantOutOfRange]:
        source = self._shop.source
        rewrite = next(iter(self._rewrites.values()), None) or self._rewrite(probed=False)
        narrowed = rewrite.narrowed_constants
        computed = self._fold({name for name, _ in narrowed if name not in source.literals})
        excesses = {
            (name, dtype): excess(value, dtype)
            for name, value in computed
            for dtype in FORMATS
            if (name, dtype) in narrowed
        }
        for (name, dtype), node in narrowed.items():
            value, count = excesses.get((name, dtype)) or self._shop.constants.excess(name, dtype)
            if count:
                yield ConstantOutOfRange(
                    name=name, node=node, dtype=dtype, value=value, count=count
                )

    def _fold(self, names: set[str]) -> Iterator[tuple[str, Any]]:
        """Compute constants that are not literals. A Fill of open shape stands for its value."""
        source = self._shop.source
        yield from ((name, source.fills[name]) for name in names & source.fills.keys())
        names = names - source.fills.keys()
        needed, nodes = set(names), []
        for node in reversed(list(source.nodes.values())):
            if needed.intersection(node.output):
                needed.update(filter(None, node.input))
                nodes.append(node)
        nodes.reverse()
        batches = [
            nodes[at : at + _TRACED_TOGETHER] for at in range(0, len(nodes), _TRACED_TOGETHER)
        ]
        parts = [(batch, names & {n for node in batch for n in node.output}) for batch in batches]
        for values in Pipeline(self._shop, parts, {}).run({}, once=True):
            yield from values.items()


def _watched(steps: Iterable[Step]) -> set[str]:
    names: set[str] = set()
    for step in steps:
        names.update(step.inputs, step.outputs, step.node.output, (p.value for p in step.probes))
    return names - {""}
