"""Leads the overflow probes of subgraphs out through If, Loop, Scan and SequenceMap."""

from typing import NamedTuple

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from npucore.graph._engine.rounding import Emitter
from npucore.support.onnx_walks import subgraphs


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
