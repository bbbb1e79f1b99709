"""Takes If, Loop, Scan and SequenceMap through their subgraphs, for a trace that looks inside."""

from collections.abc import Callable, Generator, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np
from onnx import NodeProto

from npucore.graph._engine.source import Source
from npucore.graph._onnxruntime import RunError
from npucore.graph._structure import attributes_of

Shown = TypeVar("Shown")
# Runs the subgraph at this position, for this iteration if it repeats, on these inputs.
RunBody = Callable[[int, int | None, Sequence[Any]], Generator[Shown, None, list[Any]]]
# The node's outputs. None leaves it to onnxruntime: nothing inside runs, or the inputs are wrong.
Outputs = Generator[Shown, None, list[Any] | None]


def iterate(
    node: NodeProto, inputs: Sequence[Any], run: RunBody[Shown], source: Source
) -> Outputs[Shown]:
    """Run a node's subgraphs as the node would, and pass on what they show."""
    if node.op_type == "If":
        return _branch(node, inputs[0], run)
    if node.op_type == "Loop":
        return _loop(node, inputs, run, source)
    return _scan(node, inputs, run) if node.op_type == "Scan" else _map(inputs, run)


def _branch(node: NodeProto, condition: Any, run: RunBody[Shown]) -> Outputs[Shown]:
    if condition.size != 1:
        return None
    branches = [each.name for each in node.attribute if each.HasField("g")]
    return (yield from run(branches.index("then_branch" if condition else "else_branch"), None, ()))


def _loop(
    node: NodeProto, inputs: Sequence[Any], run: RunBody[Shown], source: Source
) -> Outputs[Shown]:
    trips, given, state = *[*inputs, None, None][:2], inputs[2:]
    body = next(each.g for each in node.attribute if each.name == "body")
    # The body declares whether its counter and its condition are scalars or have one axis.
    counter_shape, flag_shape = ((1,) * bool(source.rank(each.name)) for each in body.input[:2])
    if any(each is not None and each.size != 1 for each in (trips, given)):
        return None
    going = np.full(flag_shape, given is None or given.item())
    rows = []
    for index in count() if trips is None else range(trips.item()):
        if not going.flat[0]:
            break
        counter = np.full(counter_shape, index, np.int64)
        going, *results = yield from run(0, index, [counter, going, *state])
        state = results[: len(state)]
        rows.append(results[len(state) :])
    return [*state, *map(_stack, zip(*rows, strict=True))] if rows else None


def _scan(node: NodeProto, inputs: Sequence[Any], run: RunBody[Shown]) -> Outputs[Shown]:
    attributes = attributes_of(node)
    states = len(inputs) - attributes["num_scan_inputs"]

    def way(side: str, position: int) -> tuple[int, int]:
        """The axis, and the stride along it."""
        axes, backwards = (attributes.get(f"scan_{side}_{key}") for key in ("axes", "directions"))
        return axes[position] if axes else 0, -1 if backwards and backwards[position] else 1

    scanned = []
    for position, array in enumerate(inputs[states:]):
        axis, stride = way("input", position)
        if not -array.ndim <= axis < array.ndim:
            return None
        scanned.append(np.moveaxis(array, axis, 0)[::stride])
    if len({len(array) for array in scanned}) != 1 or not len(scanned[0]):
        return None
    state, rows = inputs[:states], []
    for index in range(len(scanned[0])):
        slices = [array[index, ...].copy() for array in scanned]
        results = yield from run(0, index, [*state, *slices])
        state = results[:states]
        rows.append(results[states:])
    stacked = []
    for position, column in enumerate(zip(*rows, strict=True)):
        axis, stride = way("output", position)
        stacked.append(_stack(column[::stride], axis))
    return [*state, *stacked]


def _map(inputs: Sequence[Any], run: RunBody[Shown]) -> Outputs[Shown]:
    if len({len(each) for each in inputs if isinstance(each, list)}) != 1 or not inputs[0]:
        return None
    rows = []
    for index in range(len(inputs[0])):
        members = [each[index] if isinstance(each, list) else each for each in inputs]
        rows.append((yield from run(0, index, members)))
    return [list(column) for column in zip(*rows, strict=True)]


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    try:
        return np.stack(arrays, axis)
    except ValueError as error:
        raise RunError(f"the graph failed to run: a loop's scan output varies: {error}") from None
