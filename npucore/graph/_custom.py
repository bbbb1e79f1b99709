"""Nodes that are the user's own kernels, and the running of a model in stages around them."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from npucore.contract.errors import NotModelledError, UsageError
from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph._graph import attributes_of
from npucore.graph._structure import all_nodes, names_read, subgraphs

# NaN in every float type, so an output that the kernel leaves unwritten shows.
UNWRITTEN_BYTE = 0xFF


class Runner(Protocol):
    """What is used of an onnxruntime session."""

    def run(self, names: Sequence[str], feeds: Mapping[str, Any], /) -> list[Any]: ...


def by_type(*groups: Iterable[CustomOp]) -> dict[str, CustomOp]:
    """Index custom ops. One in a later group takes the place of one in an earlier group."""
    merged = {}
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
        for node in (node for inner in subgraphs(holder) for node in all_nodes(inner)):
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
    op: CustomOp, node: NodeProto, inputs: Sequence[NDArray[Any] | None], device: Device
) -> list[NDArray[Any]]:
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
        with device:
            returned = _call(op, "run", [*copies, *outputs], attributes)
        if returned is not None:
            raise UsageError(f"`run` of the custom op {op.type} must fill its outputs, not return")
    except Exception as error:
        error.add_note(f"in node {node.name!r}, the custom op {op.type}")
        raise
    return outputs


def _output_shapes(
    op: CustomOp, node: NodeProto, inputs: Sequence[NDArray[Any] | None], attributes: dict[str, Any]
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


class StagedRunner:
    """Runs a model that has custom nodes. `open_runner` is given each stretch between them."""

    def __init__(
        self,
        model: ModelProto,
        ops: Mapping[str, CustomOp],
        device: Device,
        open_runner: Callable[[ModelProto], Runner],
    ) -> None:
        refuse_nested(model.graph, ops)
        self._model, self._ops, self._device, self._open = model, ops, device, open_runner
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._declared = {value.name: value for value in model.graph.input}
        self._runners: dict[int, Runner] = {}
        self._stages: list[list[NodeProto]] = []
        for node in model.graph.node:
            if not self._stages or node.op_type in ops or self._stages[-1][0].op_type in ops:
                self._stages.append([])
            self._stages[-1].append(node)
        # What each stage takes from earlier ones, and what is still wanted once it has run.
        self._reads: list[set[str]] = []
        self._live: list[set[str]] = []
        live = {output.name for output in model.graph.output}
        for nodes in reversed(self._stages):
            made = {name for node in nodes for name in node.output}
            self._reads.append(set().union(*map(names_read, nodes)) - made)
            self._live.append(live)
            live = live - made | self._reads[-1]
        self._reads.reverse()
        self._live.reverse()

    def run(self, names: Sequence[str] | None, feeds: Mapping[str, Any], /) -> list[Any]:
        """The values of the named outputs, or of all."""
        values = dict(feeds)

        def value(name: str) -> Any:
            return values[name] if name in values else numpy_helper.to_array(self._constants[name])

        for index, nodes in enumerate(self._stages):
            if op := self._ops.get(nodes[0].op_type):
                inputs = [value(name) if name else None for name in nodes[0].input]
                outputs = run_node(op, nodes[0], inputs, self._device)
                values.update(zip(nodes[0].output, outputs, strict=True))
            elif made := [n for node in nodes for n in node.output if n in self._live[index]]:
                fed = {name: values[name] for name in self._reads[index] if name in values}
                if index not in self._runners:
                    self._runners[index] = self._open(self._stage_model(index, fed, made))
                values.update(zip(made, self._runners[index].run(made, fed), strict=True))
            values = {name: array for name, array in values.items() if name in self._live[index]}
        return [value(name) for name in names or [out.name for out in self._model.graph.output]]

    def _stage_model(self, index: int, fed: dict[str, Any], made: list[str]) -> ModelProto:
        inputs = []
        for name, array in fed.items():
            if name in self._declared:
                inputs.append(self._declared[name])
            elif isinstance(array, np.ndarray):
                element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
                inputs.append(helper.make_tensor_value_info(name, element_type, None))
            else:
                raise NotModelledError(f"{name!r} is no tensor, and cannot pass a custom op")
        graph = helper.make_graph(
            self._stages[index],
            f"stage {index}",
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in made],
            [self._constants[n] for n in sorted(self._reads[index]) if n in self._constants],
        )
        return helper.make_model(
            graph, ir_version=self._model.ir_version, opset_imports=self._model.opset_import
        )
