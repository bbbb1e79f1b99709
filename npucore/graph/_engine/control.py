"""Rewrites If, Loop, Scan and SequenceMap: leads overflow probes out, and stops endless loops.

A Loop may end in float32 and not on the chip, as when its counter sticks at 2048. onnxruntime has
no way to count iterations, so the loop's body fails when it reaches a limit. If float32 needs
nearly as many, the limit rises and that stage starts again.
"""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from npucore.graph._engine.operators import standard_type
from npucore.graph._engine.rounding import Emitter
from npucore.graph._engine.source import Source
from npucore.graph._onnxruntime import RunError
from npucore.support.onnx_walks import subgraphs

# The value that holds the limit during a run.
LIMIT = "iterations~limit"
FIRST_LIMIT = 10_000
# A loop with a higher count has none in effect: exporters give a while loop the largest integer.
LARGEST_COUNT = 1_000_000
_FACTOR = 4
_GUARD = re.compile(r"<guard of (.*) ends>")


class Probe(NamedTuple):
    """A scalar `value` that is positive if `node` overflowed `dtype`.

    With no `dtype`, it is positive if the node met an Inf or NaN. `subject` is the tensor
    that it measures, unless that lies in a subgraph.
    """

    value: str
    node: str
    dtype: str | None
    subject: str | None = None


def lead_out(node: NodeProto, inner: list[list[Probe]], emitter: Emitter) -> list[Probe]:
    """Emit the node with a further output for each probe of each of its subgraphs."""
    graphs, fresh = list(subgraphs(node)), emitter.fresh
    outer = []
    for owner, probes in zip(graphs, inner, strict=True):
        for probe in probes:
            outer.append(probe._replace(value=fresh("probe"), subject=None))
            if node.op_type in ("Loop", "Scan"):
                _carry(node, owner, probe.value, outer[-1].value, emitter)
                continue
            node.output.append(outer[-1].value)
            for graph in graphs:
                given = probe.value if graph is owner else emitter.scalar(0)
                graph.output.append(_add(graph, "Identity", [given], fresh("probe")))
    emitter.nodes.append(node)
    if node.op_type != "SequenceMap":
        return outer
    reduced = []
    for probe in outer:
        never_empty = emitter.emit("SequenceInsert", probe.value, emitter.scalar(0))
        joined = emitter.emit("ConcatFromSequence", never_empty, axis=0, new_axis=1)
        reduced.append(probe._replace(value=emitter.emit("ReduceMax", joined, keepdims=0)))
    return reduced


def _carry(node: NodeProto, body: GraphProto, value: str, result: str, emitter: Emitter) -> None:
    """Keep the running maximum as the first state variable."""
    # A Loop's inputs start with a count and a condition, and its body's outputs with a condition.
    first_input, first_output = (2, 1) if node.op_type == "Loop" else (0, 0)
    before, after = _scalar(emitter.fresh("probe")), emitter.fresh("probe")
    node.input.extend([""] * (first_input - len(node.input)))
    node.input.insert(first_input, emitter.scalar(0))
    node.output.insert(0, result)
    body.input.insert(first_input, before)
    body.output.insert(first_output, _add(body, "Max", [before.name, value], after))


def _add(graph: GraphProto, operator: str, inputs: list[str], name: str) -> ValueInfoProto:
    graph.node.append(helper.make_node(operator, inputs, [name], name))
    return _scalar(name)


def _scalar(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [])


class EndlessLoopError(RunError):
    """A loop went past the limit."""


@dataclass
class Patience:
    """The `limit` of one run. `suffice` tells whether float32 ends within so many iterations."""

    limit: float = math.inf
    suffice: Callable[[float], bool] = lambda limit: True

    def extend(self, loop: str) -> None:
        """Raise the limit, unless the loop is endless."""
        if self.suffice(share := self.limit / _FACTOR):
            raise EndlessLoopError(
                f"the Loop {loop!r} does not end with the chip's arithmetic: it was stopped after "
                f"{self.limit:.0f} iterations, and float32 needs at most {share:.0f}"
            )
        self.limit *= _FACTOR


def stopped_loop(error: RunError) -> str | None:
    """The loop whose guard is the cause of onnxruntime's error."""
    return found[1] if (found := _GUARD.search(str(error))) else None


def computes_its_end(node: NodeProto, source: Source, constants: Collection[str]) -> bool:
    """Whether this is a Loop whose body decides when it stops."""
    if standard_type(node) != "Loop":
        return False
    name = next(subgraphs(node)).output[0].name
    while (maker := source.makers.get(name)) and standard_type(maker) == "Identity":
        name = maker.input[0]
    return maker is not None and name not in constants


def guard(loop: NodeProto, emitter: Emitter) -> None:
    """Make the loop's body read outside an array once it reaches the limit."""
    emit, limit, body = emitter.emit, LIMIT, next(subgraphs(loop))
    outside, emitter.nodes = emitter.nodes, []
    if any(loop.input[:1]):
        count = emit("Cast", loop.input[0], to=TensorProto.FLOAT)
        is_open = emit("Greater", count, emitter.scalar(LARGEST_COUNT))
        limit = emit("Where", is_open, limit, emitter.scalar(math.inf))
    share = emit("Div", emit("Cast", body.input[0].name, to=TensorProto.FLOAT), limit)
    inputs = [emitter.indices(0), emit("Cast", share, to=TensorProto.INT64)]
    name = f"<guard of {loop.name} ends>"
    body.node.extend(emitter.nodes)
    body.node.append(helper.make_node("Gather", inputs, [emitter.fresh("")], name))
    emitter.nodes = outside
