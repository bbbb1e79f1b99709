"""Nodes that are the user's own kernels."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto

from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph._structure import attributes_of, inner_nodes
from npucore.numerics.dtypes import Array
from npucore.support.errors import NotModelledError, UsageError

# NaN in every float type, so an output that the kernel leaves unwritten shows.
UNWRITTEN_BYTE = 0xFF


def by_type(*groups: Iterable[CustomOp]) -> dict[str, CustomOp]:
    """Index custom ops. One in a later group takes the place of one in an earlier group."""
    merged: dict[str, CustomOp] = {}
    for group in groups:
        ops: dict[str, CustomOp] = {}
        for op in group:
            if not isinstance(op, CustomOp):
                raise UsageError(f"a custom op must be a CustomOp, not {op!r:.60}")
            if ops.setdefault(op.type, op) != op:
                raise UsageError(f"two custom ops have the type {op.type}")
        merged |= ops
    return merged


def refuse_nested(graph: GraphProto, ops: Mapping[str, CustomOp]) -> None:
    """onnxruntime runs If and Loop as a whole, and cannot call back into Python."""
    for holder in graph.node:
        for node in inner_nodes(holder):
            if node.op_type in ops:
                raise NotModelledError(
                    f"node {node.name!r} is the custom op {node.op_type} inside the "
                    f"{holder.op_type} node {holder.name!r}; custom ops run only in the top graph"
                )


def output_dtypes(
    op: CustomOp, node: NodeProto, first_input: np.dtype[Any] | None
) -> list[np.dtype[Any]]:
    """The type of each of a node's outputs."""
    if op.dtypes is None:
        if first_input is None:
            raise UsageError(f"the custom op {op.type} needs `dtypes`: no first input gives them")
        return [first_input] * len(node.output)
    if len(op.dtypes) != len(node.output):
        raise UsageError(
            f"the custom op {op.type} lists {len(op.dtypes)} dtypes for {len(node.output)} outputs"
        )
    try:
        return [np.dtype(dtype) for dtype in op.dtypes]
    except TypeError as error:
        raise UsageError(f"`dtypes` of the custom op {op.type}: {error}") from None


def run_node(
    op: CustomOp, node: NodeProto, inputs: Sequence[Array | None], device: Device
) -> list[Array]:
    """Call a custom op with `device` as the current one."""
    attributes = {key: value for key, value in attributes_of(node).items() if key[:1] != "_"}
    first = inputs[0] if inputs else None
    try:
        dtypes = output_dtypes(op, node, None if first is None else first.dtype)
        shapes = _output_shapes(op, node, inputs, attributes)
        outputs = [np.empty(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
        for output in outputs:
            output.reshape(-1).view(np.uint8).fill(UNWRITTEN_BYTE)
        # A kernel may write to its inputs, which other nodes and later runs read too.
        copies = [None if array is None else np.array(array, order="C") for array in inputs]
        with device.snapshot(node.name):
            returned = _call(op, "run", [*copies, *outputs], attributes)
        if returned is not None:
            raise UsageError(f"`run` of the custom op {op.type} must fill its outputs, not return")
    except Exception as error:
        error.add_note(f"in node {node.name!r}, the custom op {op.type}")
        raise
    return outputs


def _output_shapes(
    op: CustomOp, node: NodeProto, inputs: Sequence[Array | None], attributes: dict[str, Any]
) -> list[tuple[int, ...]]:
    if op.shapes is None:
        if not inputs or inputs[0] is None:
            raise UsageError(f"the custom op {op.type} needs `shapes`: no first input gives them")
        return [inputs[0].shape] * len(node.output)
    given = _call(op, "shapes", [None if x is None else x.shape for x in inputs], attributes)
    if not (
        isinstance(given, list | tuple)
        and len(given) == len(node.output)
        and all(isinstance(shape, list | tuple) for shape in given)
        and all(isinstance(n, int | np.integer) and n >= 0 for shape in given for n in shape)
    ):
        raise UsageError(
            f"`shapes` of the custom op {op.type} must list {len(node.output)} shapes, "
            f"one for each output, and gave {given!r:.80}"
        )
    return [tuple(shape) for shape in given]


def _call(op: CustomOp, part: str, arguments: list[Any], attributes: dict[str, Any]) -> Any:
    function = getattr(op, part)
    try:
        inspect.signature(function).bind(*arguments, **attributes)
    except TypeError as error:
        raise UsageError(
            f"`{part}` of the custom op {op.type} must take {len(arguments)} arguments and the "
            f"attributes {sorted(attributes)}: {error}"
        ) from None
    return function(*arguments, **attributes)
