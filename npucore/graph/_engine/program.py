"""`Program`: a graph compiled for one device and precision."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, Self

from onnx import ModelProto

from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph._engine.control import FIRST_LIMIT, EndlessLoopError, Patience
from npucore.graph._engine.plan import NodePlan, Planner
from npucore.graph._engine.precision import Precision, resolve_mode
from npucore.graph._engine.replay import Replay
from npucore.graph._engine.results import NodeTrace, RunResult
from npucore.graph._engine.rewrite import Rewrite
from npucore.graph._engine.rounding import FORMATS, self_test
from npucore.graph._engine.source import lift
from npucore.graph._engine.stages import Pipeline, Run, Stage, find
from npucore.graph._engine.tracing import Block, Position, Readings, Setting
from npucore.graph._engine.workshop import ConstantOutOfRange, Workshop, excess
from npucore.graph._model import Model
from npucore.graph._onnxruntime import RunError, release_shared_memory
from npucore.graph._structure import needed_for
from npucore.support.errors import UsageError, did_you_mean

# This many constants are computed, and held, at once.
_FOLDED_TOGETHER = 16


class Trace(Iterator[NodeTrace]):
    """A run that stops at each node that it shows. At its end it has a `result`."""

    result: RunResult

    def __init__(self, run: Generator[NodeTrace, None, RunResult]) -> None:
        self._run = run

    def __next__(self) -> NodeTrace:
        try:
            return next(self._run)
        except StopIteration as end:
            if end.value is not None:
                self.result = end.value
            raise


class Program:
    """A graph with a device's arithmetic, or with no `precision` the plain float32 reference.

    The device's saturation mode is read once, here. Runs are safe from several threads.
    `unmatched` are the keep-list entries and fusion passes that apply to no node. `source` is the
    graph after the plugins' passes, whose nodes `plan` and the traces name. `saturates` tells
    whether the device clamps any float type.
    """

    def __init__(
        self,
        graph: Model,
        device: Device,
        precision: Precision | None,
        *,
        custom_ops: Iterable[CustomOp] = (),
        threads: int | None = None,
    ) -> None:
        self_test()
        self.graph, self.device = graph, device
        self._shop = Workshop(graph, device, custom_ops, threads)
        self.source, self.saturates = self._shop.source, bool(self._shop.saturated)
        self._adopt(precision)

    def with_precision(self, precision: Precision | None) -> Self:
        """Another program of the same graph, which shares this one's converted weights."""
        other = copy(self)
        other._adopt(precision)
        return other

    def with_exact(self, nodes: Collection[str], *, unbounded: str | None = None) -> Self:
        """This program, but with these nodes as in the float32 reference.

        The node `unbounded` loses digits as before, but neither overflows nor underflows.
        """
        other = copy(self)
        other._start(nodes, unbounded)
        return other

    def _adopt(self, precision: Precision | None) -> None:
        self.precision = precision
        self.mode = resolve_mode(precision, self.device) if precision else None
        self._planner = Planner(self._shop, precision or Precision(), self.mode)
        self.plan: Mapping[str, NodePlan] = MappingProxyType(self._planner.plans)
        self.unmatched = self._planner.unmatched
        self._start(() if self.mode else self.plan)

    def _start(self, exact: Collection[str], unbounded: str | None = None) -> None:
        self._exact, self._unbounded = exact, unbounded
        self._rewrites: dict[bool, Rewrite] = {}
        self._pipelines: dict[bool, Pipeline] = {}
        self._last_block: tuple[set[str], Block] | None = None
        self._out_of_range: tuple[ConstantOutOfRange, ...] | None = None

    def compile(self, *, detect_overflow: bool = False) -> None:
        """Do now what the first run would, so that a graph that cannot run is refused here."""
        self._pipeline(detect_overflow).compile()

    def run(
        self,
        feeds: Mapping[str, Any],
        replay: Replay | None = None,
        *,
        detect_overflow: bool = False,
    ) -> RunResult:
        """Run the graph. `feeds` may give values for variables, in place of their initial ones."""
        rewrite, run = self._rewrite(detect_overflow), self._begin(feeds, replay)
        self._pipeline(detect_overflow).run(run)
        readings = Readings()
        for probe in rewrite.probes:
            readings.add(probe, float(run.values[probe.value]))
        return self._result(rewrite, run, readings)

    def trace(
        self,
        feeds: Mapping[str, Any],
        nodes: Iterable[str] | None = None,
        replay: Replay | None = None,
    ) -> Trace:
        """Run the graph, and show each of `nodes`, by default those of the top graph.

        A node in a subgraph is shown each time that it runs, and before the node that holds it.
        """
        rewrite = self._rewrite(probed=True)
        shown = {step.node.name for step in rewrite.steps} if nodes is None else set(nodes)
        for name in sorted(shown - self.plan.keys()):
            raise UsageError(f"the graph has no node {name!r}{did_you_mean(name, self.plan)}")
        if (known := self._last_block) is None or known[0] != shown:
            setting = Setting(shop=self._shop, plans=self.plan, shown=shown)
            block = Block(setting, rewrite.steps, (), rewrite.results.values())
            known = self._last_block = shown, block
        return Trace(self._traced(known[1], rewrite, self._begin(feeds, replay)))

    def _traced(
        self, block: Block, rewrite: Rewrite, run: Run
    ) -> Generator[NodeTrace, None, RunResult]:
        readings = Readings()
        try:
            yield from block.run(run, readings, Position())
        finally:
            release_shared_memory()
        return self._result(rewrite, run, readings)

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
        return Stage(self._shop, rewrite.nodes, set(rewrite.results.values())).model

    def _rewrite(self, probed: bool) -> Rewrite:
        probed = probed and self.mode is not None
        if probed not in self._rewrites:
            rewrite = Rewrite(self._shop, self._planner, self._exact, self._unbounded, probed)
            self._rewrites.setdefault(probed, rewrite)
        return self._rewrites[probed]

    def _pipeline(self, probed: bool) -> Pipeline:
        if probed not in self._pipelines:
            rewrite = self._rewrite(probed)
            wanted = [*rewrite.results.values(), *(probe.value for probe in rewrite.probes)]
            self._pipelines[probed] = Pipeline(self._shop, rewrite.nodes, wanted)
        return self._pipelines[probed]

    def _begin(self, feeds: Mapping[str, Any], replay: Replay | None) -> Run:
        given = self.graph.variables | self.graph._check_with_variables(feeds)
        run = Run({name: lift(value) for name, value in given.items()}, replay or Replay())
        if self.mode:
            suffice = partial(self._float32_ends, feeds, run.replay)
            run.patience = Patience(FIRST_LIMIT, suffice)
        return run

    def _float32_ends(self, feeds: Mapping[str, Any], replay: Replay, limit: float) -> bool:
        # What a custom op gives in this run must not stand for the chip's.
        replay = replace(replay, custom_results=copy(replay.custom_results))
        reference = self.with_precision(None)
        run = reference._begin(feeds, replay)
        run.patience = Patience(limit)
        try:
            reference._pipeline(probed=False).run(run)
        except EndlessLoopError:
            return False
        return True

    def _result(self, rewrite: Rewrite, run: Run, readings: Readings) -> RunResult:
        outputs, is_altered = {}, self._exact or self._unbounded
        for name, stored in rewrite.results.items():
            value = find(self._shop, run, stored)
            if stored in self._shop.constants or name not in self.source.makers:
                value = copy(value)  # the caller must not get hold of a weight or a feed
            outputs[name] = value if is_altered else self.source.lower(name, value)
        return RunResult(
            outputs=outputs,
            overflows=readings.overflows(self.plan),
            non_finite=readings.non_finite,
            custom_inputs=run.custom_inputs,
        )

    def _find_out_of_range(self) -> Iterator[ConstantOutOfRange]:
        source = self.source
        rewrite = next(iter(self._rewrites.values()), None) or self._rewrite(probed=True)
        narrowed = rewrite.narrowed_constants
        computed = self._fold({name for name, _ in narrowed if name not in source.literals})
        excesses = {
            (name, dtype): excess(value, dtype)
            for name, value in computed
            for dtype in FORMATS
            if (name, dtype) in narrowed
        }
        for (name, dtype), node in narrowed.items():
            if name in source.literals:
                excesses[name, dtype] = self._shop.constants.excess(name, dtype)
            value, count = excesses.get((name, dtype), (0, 0))
            if count and not self._only_bounds(name, value):
                yield ConstantOutOfRange(
                    name=name, node=node, dtype=dtype, value=value, count=count
                )

    def _only_bounds(self, name: str, value: float) -> bool:
        """Whether the constant is only the side of a Clip that it leaves open."""
        nodes, side = self.source.nodes, 2 if value > 0 else 1
        readers = [nodes.get(each or "") for each in self.source.readers.get(name, [None])]
        return all(n and n.op_type == "Clip" and name in n.input[side : side + 1] for n in readers)

    def _fold(self, names: set[str]) -> Iterator[tuple[str, Any]]:
        """Compute constants that are not literals. A Fill of open shape stands for its value."""
        source = self.source
        yield from ((name, source.fills[name]) for name in names & source.fills.keys())
        names = names - source.fills.keys()
        nodes, needed = needed_for(names, list(source.nodes.values()))
        run = Run({}, Replay())
        last_read = {name: at for at, node in enumerate(nodes) for name in node.input}
        for start in range(0, len(nodes), _FOLDED_TOGETHER):
            batch = nodes[start : (end := start + _FOLDED_TOGETHER)]
            made = {name for node in batch for name in node.output}
            with suppress(RunError):  # It may lie in a branch that no run takes.
                Pipeline(self._shop, batch, made & needed).run(run)
            yield from ((name, run.values[name]) for name in made & names & run.values.keys())
            run.values = {n: v for n, v in run.values.items() if last_read.get(n, 0) >= end}
