"""One run of a graph as a timeline: its nodes one after another, as on one stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from npucore.contract.hardware import Soc
from npucore.contract.rates import Rates
from npucore.contract.sessions import GraphRun, NodeValues, ProfilingOptions
from npucore.profile import plugin
from npucore.profile._collector import NodeKernels
from npucore.profile._nodes import VIEWS, NodeCost, NodeModel
from npucore.profile._timeline import Arrow, Budget, Mark, Slice, Timeline, Track
from npucore.profile._totals import STREAM, GraphTimeline

CUBE, VECTOR = Track(STREAM, "AI Core, cube"), Track(STREAM, "AI Core, vector")
AI_CPU, CUSTOM = Track(STREAM, "AI CPU"), Track(STREAM, "custom ops")
CONTROL = Track(STREAM, "control flow")
_CONTROL_FLOW = frozenset({"If", "Loop", "Scan", "SequenceMap"})
# Their products are not told by their operands' shapes alone.
_UNCOUNTED = frozenset({"Attention", "Einsum"})


class Step:
    """Replays a run for its nodes' shapes, and for the timelines of its custom ops' kernels."""

    def __init__(
        self, run: GraphRun, soc: Soc, rates: Rates, room: int, note: Callable[[str], None]
    ) -> None:
        self._run, self._soc, self._note = run, soc, note
        self._options = run.build.graph.options.profiling
        self._model, self._kernels = NodeModel(soc, rates), NodeKernels(rates, room)
        self._nodes = {node.name: node for node in run.build.source_model().graph.node}
        self._now = 0.0
        self._tasks: list[Slice] = []
        self._spans: dict[str, tuple[float, float]] = {}
        self._first_reader: str | None = None
        # The values that a task wrote, and those that are a graph input under any name.
        self._written: set[str] = set()
        self._fed = set(run.inputs)
        self._launches: list[tuple[float, Timeline]] = []

    def timeline(self) -> GraphTimeline:
        token = plugin.node_kernels.set(self._kernels)
        try:
            for values in self._run.trace(None):
                self._add(values)
        finally:
            plugin.node_kernels.reset(token)
        busy: dict[Track, float] = {}
        for task in self._tasks:
            busy[task.track] = busy.get(task.track, 0) + task.stop - task.start
        plan = self._run.build.plan
        timeline = GraphTimeline(
            name=self._run.build.graph.name,
            soc=self._soc.name,
            step=self._run.step,
            duration=self._now,
            slices=(),
            marks=list(self._marks()),
            busy=busy,
            nodes={(t.name, plan[t.name].op_type): t.stop - t.start for t in self._tasks},
        )
        if self._options is not None and not self._options.task_trace:
            return timeline
        return _with_kernels(replace(timeline, slices=self._tasks), self._launches)

    def _add(self, values: NodeValues) -> None:
        name, start = values.node, self._now
        plan, node = self._run.build.plan[name], self._nodes.get(name)
        # A graph pass may have made the node, and then its values' names are unknown.
        inputs, outputs = (node.input, node.output) if node else ((), ())
        if task := self._task(values, plan, inputs):
            track, details = task
            self._tasks.append(Slice(track, name, start, self._now, None, details))
            self._written.update(outputs)
            if self._first_reader is None and self._fed.intersection(inputs):
                self._first_reader = name
        else:
            for known in (self._written, self._fed):
                if known.intersection(inputs):
                    known.update(outputs)
        self._spans[name] = start, self._now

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
        controls = plan.onnx_type in _CONTROL_FLOW
        if plan.onnx_type in VIEWS or not (on_core or on_cpu or controls):
            return None
        cached = {position for position, name in enumerate(inputs) if name in self._written}
        cost = self._model.cost(plan, values, cached, computes=on_core)
        self._now += cost.time
        options = self._options or ProfilingOptions(aicpu=True)
        if not on_core or plan.onnx_type in _UNCOUNTED:
            details["lower_bound"] = True
            which = "AI CPU" if on_cpu else plan.onnx_type
            self._note(
                f"in graph {self._run.build.graph.name!r}, the time of {which} nodes is a lower "
                "bound: it covers the values that they read and write, not their work"
            )
        if on_core:
            return (CUBE if cost.cube else VECTOR), details | _metrics(cost, options.aic_metrics)
        if on_cpu and options.aicpu:
            details |= {"why": plan.why, **_metrics(cost, "Memory")}
        return (AI_CPU if on_cpu else CONTROL), details

    def _marks(self) -> Iterator[Mark]:
        """The vendor's rule: the first task that reads an input, and the last task of all."""
        options = self._options
        if options is None or not options.training_trace or not self._tasks:
            return
        forward = options.fp_point or self._first_reader or self._tasks[0].name
        backward = options.bp_point or self._tasks[-1].name
        # The session has warned of a name that is not here.
        if forward in self._spans:
            yield Mark(f"fp_point: {forward}", self._spans[forward][0])
        if backward in self._spans:
            yield Mark(f"bp_point: {backward}", self._spans[backward][1])


def _with_kernels(
    timeline: GraphTimeline, launches: Sequence[tuple[float, Timeline]]
) -> GraphTimeline:
    """The graph's timeline, with each launch moved to where its node runs."""
    slices, arrows = list(timeline.slices), list[Arrow]()
    waits = dict(timeline.waits)
    budgets: list[Budget] = []
    for at, launch in launches:
        slices += (s._replace(start=at + s.start, stop=at + s.stop) for s in launch.slices)
        arrows += (a._replace(sent=at + a.sent, received=at + a.received) for a in launch.arrows)
        waits |= {place: waits.get(place, 0) + time for place, time in launch.waits.items()}
        budgets += launch.budgets
    dropped = sum(launch.dropped for _, launch in launches)
    return replace(
        timeline, slices=slices, arrows=arrows, waits=waits, budgets=budgets, dropped=dropped
    )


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
