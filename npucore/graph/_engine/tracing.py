"""Runs a rewritten graph so that chosen nodes show their values, one node at a time."""

import math
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from npucore.graph._engine.control import LARGEST_COUNT, Probe
from npucore.graph._engine.iterations import iterate
from npucore.graph._engine.plan import NodePlan
from npucore.graph._engine.results import NodeTrace, Overflow
from npucore.graph._engine.rewrite import Step
from npucore.graph._engine.rounding import FORMATS
from npucore.graph._engine.stages import Pipeline, Run, find
from npucore.graph._engine.workshop import Workshop, excess
from npucore.support.onnx_walks import names_read, subgraphs

Traces = Generator[NodeTrace, None, None]


class Readings:
    """The largest reading of each probe that was positive."""

    def __init__(self) -> None:
        self._peaks: dict[tuple[str, str | None], float] = {}

    def add(self, probe: Probe, reading: float) -> None:
        if reading > self._peaks.get(key := (probe.node, probe.dtype), 0):
            self._peaks[key] = reading

    @property
    def non_finite(self) -> tuple[str, ...]:
        return tuple(node for node, dtype in self._peaks if dtype is None)

    def overflows(self, plans: Mapping[str, NodePlan]) -> tuple[Overflow, ...]:
        found: dict[str, Overflow] = {}
        for (node, dtype), peak in self._peaks.items():
            if dtype and (node not in found or peak > found[node].magnitude):
                op_type = plans[node].op_type
                found[node] = Overflow(node=node, op_type=op_type, dtype=dtype, magnitude=peak)
        return tuple(found.values())


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What all the blocks of one trace share."""

    shop: Workshop
    plans: Mapping[str, NodePlan]
    shown: Collection[str]

    def find(self, run: Run, names: Iterable[str]) -> tuple[Any, ...]:
        return tuple(find(self.shop, run, name) for name in names)

    def opens(self, step: Step) -> bool:
        """Whether a node in the step's subgraphs is shown, or onnxruntime needs the whole graph."""
        if step.node.op_type == "Scan":
            (body,) = subgraphs(step.node)
            if any(self.shop.source.rank(result.name) is None for result in body.output):
                return True
        inner = (each for body in step.bodies for each in body.steps)
        return any(each.node.name in self.shown or self.opens(each) for each in inner)


@dataclass(frozen=True)
class Position:
    """Where in the loops and branches a block runs."""

    iteration: tuple[int, ...] = ()
    order: tuple[float, ...] = ()


class Block:
    """The steps of a graph or a subgraph. A value of its own is dropped after its last reader."""

    def __init__(
        self, setting: Setting, steps: Sequence[Step], inputs: Iterable[str], outputs: Iterable[str]
    ) -> None:
        def alone(numbered: tuple[int, Step]) -> int | None:
            number, step = numbered
            return number if step.node.name in setting.shown or setting.opens(step) else None

        groups = [(key, [s for _, s in group]) for key, group in groupby(enumerate(steps), alone)]
        own, live = set(inputs) | _made(steps), set(outputs)
        self._parts: list[tuple[_Part, set[str]]] = []
        for number, members in reversed(groups):
            made = _made(members)
            part = _Part(setting, members, number, live & made)
            self._parts.append((part, ((part.reads | made) & own) - live))
            live |= part.reads
        self._parts.reverse()

    def run(self, run: Run, readings: Readings, position: Position) -> Traces:
        for part, dead in self._parts:
            shown = yield from part.run(run, readings, position)
            for name in dead:
                run.values.pop(name, None)
            while shown:  # so that this frame does not hold the values through the next part
                yield shown.pop()


class _Part:
    """Steps that are not shown, or else one step, which has its `number` in the block."""

    def __init__(
        self, setting: Setting, steps: Sequence[Step], number: int | None, wanted: set[str]
    ) -> None:
        self._setting, self._step, self._number = setting, steps[0], number
        self._nodes = [node for step in steps for node in step.nodes]
        probes = [probe for step in steps for probe in step.probes]
        if number is None:
            probes = [probe._replace(subject=None) for probe in probes]
        else:
            # Its tensors are at hand anyway, and NumPy clears them faster than the probes would.
            wanted = wanted | {*self._step.inputs, *self._step.outputs} - {""}
        self._probes = probes
        self._wanted = wanted | {probe.subject or probe.value for probe in self._probes}
        self.reads = self._wanted.union(*map(names_read, self._nodes))
        self._bodies = [
            Block(setting, body.steps, body.inputs, body.outputs)
            for body in (self._step.bodies if setting.opens(self._step) else ())
        ]

    @cached_property
    def _whole(self) -> Pipeline:
        return Pipeline(self._setting.shop, self._nodes, self._wanted, shared=True)

    @cached_property
    def _around(self) -> tuple[Pipeline, Pipeline]:
        """The conversions before a node with subgraphs, and those after it."""
        at = [node.name for node in self._nodes].index(self._step.node.name)
        wanted = self._wanted - {probe.value for probe in self._probes}
        before = Pipeline(self._setting.shop, self._nodes[:at], wanted, shared=True)
        return before, Pipeline(self._setting.shop, self._nodes[at + 1 :], wanted, shared=True)

    def run(
        self, run: Run, readings: Readings, position: Position
    ) -> Generator[NodeTrace, None, list[NodeTrace]]:
        """Yield the nodes inside, and return the step itself if it is shown."""
        setting, step, probes = self._setting, self._step, self._probes
        if self._bodies and (yield from self._run_inside(run, readings, position)):
            probes = [probe for probe in probes if probe.subject]
        else:
            self._whole.run(run)
        own = Readings()
        for probe, reading in self._read(probes, run):
            own.add(probe, reading)
            readings.add(probe, reading)
        if self._number is None or step.node.name not in setting.shown:
            return []
        trace = NodeTrace(
            node=step.node.name,
            inputs=setting.find(run, step.inputs),
            outputs=setting.find(run, step.outputs),
            overflows=own.overflows(setting.plans),
            non_finite=own.non_finite,
            iteration=position.iteration,
            order=(*position.order, self._number, math.inf),
        )
        return [trace]

    def _run_inside(
        self, run: Run, readings: Readings, position: Position
    ) -> Generator[NodeTrace, None, bool]:
        setting, step, (before, after) = self._setting, self._step, self._around

        def run_body(
            which: int, index: int | None, inputs: Sequence[Any]
        ) -> Generator[NodeTrace, None, list[Any]]:
            body = step.bodies[which]
            if is_open and (index or 0) >= run.patience.limit:
                run.patience.extend(step.node.name)
            run.values.update(zip(body.inputs, inputs, strict=True))
            inside = Position(
                position.iteration if index is None else (*position.iteration, index),
                (*position.order, self._number or 0, which if index is None else index),
            )
            yield from self._bodies[which].run(run, readings, inside)
            return list(setting.find(run, body.outputs))

        before.run(run)
        inputs = setting.find(run, step.inputs)
        count = inputs[0] if inputs else None
        is_open = step.guarded and (count is None or (count > LARGEST_COUNT).all())
        outputs = yield from iterate(step.node, inputs, run_body, setting.shop.source)
        if outputs is None:
            return False
        run.values.update(pair for pair in zip(step.node.output, outputs, strict=False) if pair[0])
        after.run(run)
        return True

    def _read(self, probes: Iterable[Probe], run: Run) -> Iterator[tuple[Probe, float]]:
        bounds: dict[str, float] = {}
        for probe in probes:
            (value,) = self._setting.find(run, [probe.subject or probe.value])
            if not probe.subject:
                yield probe, float(value)
                continue
            if probe.subject not in bounds:
                bounds[probe.subject] = _bound(value)
            if not probe.dtype:
                yield probe, float(not math.isfinite(bounds[probe.subject]))
            elif not bounds[probe.subject] < FORMATS[probe.dtype].overflow:
                yield probe, abs(excess(value, probe.dtype)[0])


def _bound(tensor: Any) -> float:
    """A small number that no magnitude exceeds, or else the largest magnitude, or NaN."""
    with np.errstate(all="ignore"):
        norm = math.sqrt(np.vdot(tensor, tensor))  # one pass, which clears most tensors
    if norm < FORMATS["float16"].largest / 2:
        return norm
    return float(max(tensor.max(), -tensor.min()))


def _made(steps: Iterable[Step]) -> set[str]:
    return {name for step in steps for node in step.nodes for name in node.output}
