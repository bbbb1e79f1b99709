"""Finds the node in which float32 itself makes the Inf or NaN that reaches an output."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import numpy as np
from onnx import NodeProto

from npucore.graph._engine import NodeTrace
from npucore.graph._engine.operators import ELEMENTWISE, POLES, standard_type
from npucore.graph._pair import Case, Pair
from npucore.numerics.metrics import is_finite, tensors_in
from npucore.support.onnx_walks import all_graphs, names_read, subgraphs


def origins(pair: Pair, case: Case, outputs: Iterable[str]) -> dict[str, list[str]]:
    """The `outputs` of each such node. One that only passes on what an input holds has none."""
    program, feeds = pair.reference, case.load()
    checked = program.graph.variables | program.graph._check_with_variables(feeds)
    # For each value that is not finite, the node to name. It is None for an input's.
    made_by: dict[str, str | None] = {n: None for n, v in checked.items() if not is_finite(v)}
    handed = {each.name for graph in all_graphs(program.source.model.graph) for each in graph.input}
    handed -= program.source.weights.keys()
    for step in program.trace(feeds, program.plan, case.replay):
        node = program.source.nodes[step.node]
        results = [result.name for graph in subgraphs(node) for result in graph.output]
        reads = [*results, *node.input, *sorted(names_read(node))]
        causes = [made_by[name] for name in reads if name in made_by]
        taken = zip(node.input, step.inputs, strict=True)
        # What a loop hands to its body is traced when the loop itself is shown.
        carried = any(name in handed and not is_finite(value) for name, value in taken)
        cause = next(filter(None, causes), None if causes or carried else step.node)
        if cause is None and not results and _makes_non_finite(node, step):
            cause = step.node
        for name, value in zip(node.output, step.outputs, strict=True):
            if not is_finite(value):
                made_by[name] = made_by.get(name) or cause
    found = defaultdict(list)
    for name in outputs:
        if node_name := made_by.get(name):
            found[node_name].append(name)
    return found


def _makes_non_finite(node: NodeProto, step: NodeTrace) -> bool:
    """Whether a node that takes an Inf or NaN also makes one of its own."""
    if standard_type(node) in POLES & ELEMENTWISE and not is_finite(step.outputs[0]):
        usable = reduce(np.logical_and, map(np.isfinite, step.inputs))
        if (usable & ~np.isfinite(step.outputs[0])).any():
            return True

    def has_nan(values: Iterable[object]) -> bool:
        return any(np.isnan(tensor).any() for tensor in tensors_in(list(values)))

    return has_nan(step.outputs) and not has_nan(step.inputs)
