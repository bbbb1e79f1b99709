"""Finds the types of a graph's values."""

from collections.abc import Iterator, Mapping
from copy import deepcopy

import onnx
from onnx import ModelProto, TensorProto, TypeProto, ValueInfoProto, helper

from npucore.contract.graph import CustomOp
from npucore.graph._custom import output_dtypes
from npucore.graph._onnxruntime import open_session
from npucore.support.errors import NotModelledError, NpuError, UsageError
from npucore.support.onnx_walks import all_graphs, all_nodes


def tensor_of(kind: TypeProto) -> TypeProto.Tensor | None:
    """The tensor type itself, or that inside a sequence or optional."""
    match kind.WhichOneof("value"):
        case "tensor_type":
            return kind.tensor_type
        case "sequence_type":
            return tensor_of(kind.sequence_type.elem_type)
        case "optional_type":
            return tensor_of(kind.optional_type.elem_type)
    return None


def infer_types(model: ModelProto, ops: Mapping[str, CustomOp]) -> Mapping[str, TypeProto]:
    """The type of each value that a node reads, and of most others."""
    types = _known_types(model)
    while found := list(_custom_results(model, ops, types)):
        model.graph.value_info.extend(found)
        types |= _known_types(model)
    if unknown := [n for node in model.graph.node for n in node.output if n and n not in types]:
        _ask_onnxruntime(model, unknown, types)
    for node in all_nodes(model.graph):
        for name in node.input:
            if name and name not in types:
                raise NotModelledError(
                    f"the type of {name!r}, which node {node.name} reads, cannot be inferred"
                )
    return types


def _custom_results(
    model: ModelProto, ops: Mapping[str, CustomOp], types: Mapping[str, TypeProto]
) -> Iterator[ValueInfoProto]:
    """The untyped outputs of the custom ops whose inputs all have types."""
    for node in model.graph.node:
        if node.op_type in ops and all(name in types for name in node.input if name):
            code = types[node.input[0]].tensor_type.elem_type if any(node.input[:1]) else 0
            first = helper.tensor_dtype_to_np_dtype(code) if code else None
            dtypes = output_dtypes(ops[node.op_type], node, first)
            for name, dtype in zip(node.output, dtypes, strict=True):
                code = helper.np_dtype_to_tensor_dtype(dtype)
                if name and name not in types:
                    yield helper.make_tensor_value_info(name, code, None)
                elif name and types[name].tensor_type.elem_type != code:
                    raise UsageError(
                        f"the custom op {node.op_type} gives {dtype} for {name!r}, "
                        "which the graph declares otherwise"
                    )


def _known_types(model: ModelProto) -> dict[str, TypeProto]:
    try:
        inferred = onnx.shape_inference.infer_shapes(model)
    except (onnx.shape_inference.InferenceError, ValueError) as error:
        raise UsageError(f"the graph's types do not agree: {error}") from None
    types = {}
    for graph in all_graphs(inferred.graph):
        for value in (*graph.value_info, *graph.output, *graph.input):
            tensor = tensor_of(value.type)
            if tensor.elem_type if tensor else value.type.WhichOneof("value"):
                types[value.name] = value.type
        for given in graph.initializer:
            types[given.name] = helper.make_tensor_type_proto(given.data_type, given.dims)
    return types


def _ask_onnxruntime(model: ModelProto, names: list[str], types: dict[str, TypeProto]) -> None:
    """It knows the operators of its own domains, which onnx does not."""
    question = deepcopy(model)
    del question.graph.output[:]
    question.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    try:
        answers = open_session(question, 1).get_outputs()
    except NpuError:
        if {name for node in all_nodes(model.graph) for name in node.input} & set(names):
            raise
        return
    for answer in answers:
        if answer.type.startswith("tensor("):
            code = TensorProto.DataType.Value(answer.type[len("tensor(") : -1].upper())
            types[answer.name] = helper.make_tensor_type_proto(code, None)
