"""One run of a graph as a timeline: its nodes one after another, as on one stream."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from npucore.contract.findings import Site
from npucore.contract.hardware import Soc
from npucore.contract.rates import Rates
from npucore.contract.sessions import GraphBuild, GraphRun, NodeValues, ProfilingOptions
from npucore.profile._active import node_kernels
from npucore.profile._collector import Collector, NodeKernels
from npucore.profile._nodes import VIEWS, NodeCost, NodeModel
from npucore.profile._timeline import Arrow, Budget, Mark, Slice, Timeline, Track
from npucore.profile._totals import STREAM
from npucore.support.onnx_walks import all_nodes

CUBE, VECTOR = Track(STREAM, "AI Core, cube"), Track(STREAM, "AI Core, vector")
AI_CPU, CUSTOM = Track(STREAM, "AI CPU"), Track(STREAM, "custom ops")
CONTROL = Track(STREAM, "control flow")
_CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})
# Their operands' shapes alone do not give their products.
_UNCOUNTED = frozenset({"Attention", "Einsum"})


class Step:
    """Takes a run's nodes as they come, with the timelines of its custom ops' kernels."""

    def __init__(
        self, build: GraphBuild, soc: Soc, rates: Rates, collectors: Sequence[Collector]
    ) -> None:
        self._build, self._soc, self._collectors = build, soc, collectors
        self._room = max(collector.room for collector in collectors)
        self._options = build.graph.options.profiling
        self._model, self._kernels = NodeModel(soc, rates), NodeKernels(rates, self._room)
        self._nodes = {node.name: node for node in all_nodes(build.source_model().graph)}
        self._now = self._outer_start = 0.0
        # A long loop has more tasks than there is room for. The totals cover them all.
        self._tasks: list[Slice] = []
        self._dropped = 0
        self._busy: defaultdict[Track, float] = defaultdict(float)
        self._times: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._spans: dict[str, tuple[float, float]] = {}
        self._last_task = ""
        # The values that a task wrote, under any name.
        self._written: set[str] = set()
        self._launches: list[tuple[float, Timeline]] = []
        node_kernels.set(self._kernels)

    def finish(self, run: GraphRun) -> None:
        """Hand the timeline to the collectors, with each launch moved to where its node runs."""
        shows_tasks = self._options is None or self._options.task_trace
        slices, dropped = (self._tasks, self._dropped) if shows_tasks else ([], 0)
        arrows: list[Arrow] = []
        budgets: list[Budget] = []
        waits: defaultdict[tuple[Site, str], float] = defaultdict(float)
        for at, launch in self._launches if shows_tasks else ():
            slices += (s._replace(start=at + s.start, stop=at + s.stop) for s in launch.slices)
            arrows += (
                a._replace(sent=at + a.sent, received=at + a.received) for a in launch.arrows
            )
            for place, time in launch.waits.items():
                waits[place] += time
            budgets += launch.budgets
            dropped += launch.dropped
        timeline = Timeline(
            name=self._build.graph.name,
            soc=self._soc.name,
            step=run.step,
            duration=self._now,
            slices=slices,
            arrows=arrows,
            marks=list(self._marks(run)),
            busy=self._busy,
            nodes=self._times,
            waits=waits,
            budgets=budgets,
            dropped=dropped,
        )
        for collector in self._collectors:
            collector.add(timeline)

    def add(self, values: NodeValues) -> None:
        node_kernels.set(self._kernels)  # a custom op may have run a session of its own
        name, start = values.node, self._now
        plan, node = self._build.plan[name], self._nodes.get(name)
        # A graph pass may have made the node, and then its values' names are unknown.
        inputs, outputs = (node.input, node.output) if node else ((), ())
        if task := self._task(values, plan, inputs):
            track, details = task
            if values.iteration:
                details["iteration"] = "/".join(map(str, values.iteration))
            if len(self._tasks) < self._room:
                self._tasks.append(Slice(track, name, start, self._now, None, details))
            else:
                self._dropped += 1
            self._busy[track] += self._now - start
            self._times[name, plan.op_type] += self._now - start
            self._written.update(outputs)
            self._last_task = name
        elif self._written.intersection(inputs):
            self._written.update(outputs)
        if plan.nested:
            self._spans.setdefault(name, (start, self._now))
        else:  # an If or a loop spans the nodes inside it
            self._spans[name], self._outer_start = (self._outer_start, self._now), self._now

    def _task(
        self, values: NodeValues, plan: Any, inputs: Sequence[str]
    ) -> tuple[Track, dict[str, object]] | None:
        """Advance the clock over a node. Gives its track and details, if it starts a task."""
        details: dict[str, object] = {
            "op_type": plan.op_type,
            "inputs": _described(values.inputs, plan.input_dtypes),
            "outputs": _described(values.outputs, plan.output_dtypes),
        }
        if launches := self._kernels.launched.pop(values.node, None):
            for launch in launches:
                self._launches.append((self._now, launch))
                self._now += launch.duration
            return CUSTOM, details | {"kernels": ", ".join(each.name for each in launches)}
        on_core, on_cpu = plan.placement == "AI Core", plan.placement == "AI CPU"
        if plan.onnx_type in _CONTROL_FLOW:  # the nodes inside have done its work
            self._now += self._model.latency
            return CONTROL, details
        if plan.onnx_type in VIEWS or not (on_core or on_cpu):
            return None
        cached = {position for position, name in enumerate(inputs) if name in self._written}
        cost = self._model.cost(plan, values, cached, computes=on_core)
        self._now += cost.time
        options = self._options or ProfilingOptions(aicpu=True)
        if not on_core or plan.onnx_type in _UNCOUNTED:
            details["lower_bound"] = True
            which = "AI CPU" if on_cpu else plan.onnx_type
            for collector in self._collectors:
                collector.note(
                    f"in graph {self._build.graph.name!r}, the time of {which} nodes is a lower "
                    "bound: it covers the values that they read and write, not their work"
                )
        if on_core:
            return (CUBE if cost.cube else VECTOR), details | _metrics(cost, options.aic_metrics)
        if options.aicpu:
            details |= {"why": plan.why, **_metrics(cost, "Memory")}
        return AI_CPU, details

    def _marks(self, run: GraphRun) -> Iterator[Mark]:
        """The vendor's rule: the first task that reads an input, and the last task of all."""
        options = self._options
        if options is None or not options.training_trace or not self._last_task:
            return
        forward = options.fp_point or self._first_reader(set(run.inputs))
        backward = options.bp_point or self._last_task
        # The session has warned of a name that is no node of the top graph.
        plan, given = self._build.plan, filter(None, (options.fp_point, options.bp_point))
        idle = {name for name in given if name not in plan or plan[name].nested}
        if forward not in idle:
            yield Mark(f"fp_point: {forward}", self._spans[forward][0])
        if backward not in idle:
            yield Mark(f"bp_point: {backward}", self._spans[backward][1])

    def _first_reader(self, fed: set[str]) -> str:
        """The first task that reads one of these values under any name, or else the first task."""
        tasks = dict.fromkeys(name for name, _ in self._times)
        for name in self._spans:
            if (node := self._nodes.get(name)) and fed.intersection(node.input):
                if name in tasks:
                    return name
                fed.update(node.output)
        return next(iter(tasks))


def _metrics(cost: NodeCost, group: str) -> dict[str, object]:
    if group == "PipeUtilization":
        parts = {"cube": cost.cube, "vector": cost.vector, "memory": cost.memory}
        return {f"{name}_ratio": round(time / (cost.time or 1), 4) for name, time in parts.items()}
    if group == "ArithmeticUtilization":
        return {"multiply_adds": cost.multiply_adds, "vector_elements": cost.elements}
    if group == "Memory":
        return {"bytes_read": cost.bytes_read, "bytes_written": cost.bytes_written}
    return {}


def _described(values: Sequence[Any], dtypes: Sequence[str | None]) -> str:
    pairs = zip(values, dtypes, strict=False)
    return ", ".join(
        f"{dtype or value.dtype}{list(value.shape)}" if hasattr(value, "shape") else "-"
        for value, dtype in pairs
    )
