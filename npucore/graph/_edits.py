"""The changes that ATC's flags make to a model's inputs and outputs. Each gives a new graph."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy

import onnx
from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from npucore.graph._graph import Graph
from npucore.graph._shapes import entries, find_name
from npucore.graph._structure import AMOUNT, Names, needed_for, rename_values
from npucore.graph._values import Shape, ValueInfo
from npucore.graph._weights import INTEGER_TYPES
from npucore.support.errors import UsageError, did_you_mean
from npucore.support.onnx_walks import all_graphs, all_nodes, value_names

_OUTPUT_TYPES = {
    "FP32": TensorProto.FLOAT,
    "FP16": TensorProto.FLOAT16,
    "DOUBLE": TensorProto.DOUBLE,
    **{name: TensorProto.DataType.Value(name) for name in INTEGER_TYPES},
}


def with_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """Other shapes for some inputs. What the model says of its other shapes may be stale then."""
    model = deepcopy(graph.model)
    for value in model.graph.input:
        if value.name in shapes:
            element_type = value.type.tensor_type.elem_type
            value.type.CopyFrom(helper.make_tensor_type_proto(element_type, shapes[value.name]))
    for depth, inner in enumerate(all_graphs(model.graph)):
        for value in (*inner.value_info, *inner.output, *(inner.input if depth else ())):
            if value.type.HasField("tensor_type") and (depth or value.name not in shapes):
                for dim in value.type.tensor_type.shape.dim:
                    dim.Clear()
    return Graph(model, graph.weights)


def with_outputs(graph: Graph, out_nodes: str) -> Graph:
    """`--out_nodes`. The nodes that the new outputs do not need are dropped."""
    names = dict.fromkeys(_value(graph, entry, "--out_nodes") for entry in entries(out_nodes))
    if not names:
        raise UsageError("--out_nodes names no node")
    model = deepcopy(graph.model)
    nodes, needed = needed_for(names, graph.model.graph.node)
    weights = {name: array for name, array in graph.weights.items() if name in needed}
    typed = graph.model.graph
    with suppress(onnx.shape_inference.InferenceError):  # compiling it will say so
        typed = onnx.shape_inference.infer_shapes(model).graph
    known = {value.name: value for value in (*typed.value_info, *typed.output)}
    top, dropped = graph.model.graph, graph.weights.keys() - weights.keys()
    for field, kept in {
        "node": nodes,
        "input": (value for value in top.input if value.name not in dropped),
        "initializer": (tensor for tensor in top.initializer if tensor.name in needed),
        "value_info": (v for v in top.value_info if v.name in needed and v.name not in names),
        "output": (known.get(name, ValueInfoProto(name=name)) for name in names),
    }.items():
        model.graph.ClearField(field)
        getattr(model.graph, field).extend(kept)
    return Graph(model, weights)


def with_output_types(graph: Graph, output_type: str) -> Graph:
    """`--output_type`: a Cast before each output that has another type."""
    outputs = [info.name for info in graph.outputs]
    wanted: dict[str, int] = {}
    for entry in entries(output_type):
        place, _, type_name = (part.strip() for part in entry.rpartition(":"))
        if (code := _OUTPUT_TYPES.get(type_name.upper())) is None:
            raise UsageError(
                f"cannot honour --output_type {type_name[:80]!r}; it takes "
                f'{", ".join(_OUTPUT_TYPES)}, alone or as in "NODE:0:FP16"'
            )
        for name in [_value(graph, place, "--output_type")] if place else outputs:
            if name not in outputs:
                raise UsageError(f"--output_type: {place!r} is no output; add it to --out_nodes")
            if wanted.setdefault(name, code) != code:
                raise UsageError(f"--output_type gives {name!r} two types")
    model = deepcopy(graph.model)
    made = {name for node in model.graph.node for name in node.output}
    changed = [
        (value, info)
        for value, info in zip(model.graph.output, graph.outputs, strict=True)
        if wanted.get(value.name) not in (None, value.type.tensor_type.elem_type)
    ]
    for value, info in changed:
        if info.kind != "tensor" or info.dtype == object or value.name not in made:
            raise UsageError(f"--output_type: output {info} is no number that a node computes")
        value.type.tensor_type.elem_type = wanted[value.name]
        if "float" in str(info.dtype):
            value.doc_string = AMOUNT
    inner = _set_apart(model.graph, [value.name for value, _ in changed])
    names = Names(node.name for node in all_nodes(model.graph))
    for name, source in inner.items():
        node_name = names.fresh(f"{name}_output_type")
        cast = helper.make_node("Cast", [source], [name], node_name, to=wanted[name])
        model.graph.node.append(cast)
    return Graph(model, graph.weights)


def with_float16_inputs(graph: Graph, chosen: Collection[ValueInfo]) -> Graph:
    """`--input_fp16_nodes`: a Cast to float16 and back, so that the verdict counts its error."""
    for info in chosen:
        if info.dtype is None or "float" not in info.dtype.name or info in graph.outputs:
            raise UsageError(f"--input_fp16_nodes: input {info} cannot become float16")
    model = deepcopy(graph.model)
    wider = {info.name for info in chosen if info.dtype != "float16"}
    values = [value for value in model.graph.input if value.name in wider]
    inner = _set_apart(model.graph, [value.name for value in values])
    names = Names([*value_names(model.graph), *(node.name for node in all_nodes(model.graph))])
    nodes = model.graph.node
    for value in values:
        name, own = value.name, value.type.tensor_type.elem_type
        half, back = names.fresh(f"{name}_input_fp16"), names.fresh(f"{name}_from_fp16")
        nodes.insert(0, helper.make_node("Cast", [half], [inner[name]], back, to=own))
        nodes.insert(0, helper.make_node("Cast", [name], [half], half, to=TensorProto.FLOAT16))
    return Graph(model, graph.weights)


def _value(graph: Graph, entry: str, flag: str) -> str:
    """The value that ATC's `NODE:INDEX`, or a tensor's name, stands for."""
    nodes: dict[str, Sequence[str]] = {node.name: node.output for node in graph.model.graph.node}
    outputs = [info.name for info in graph.outputs]
    name, _, index = (part.strip() for part in entry.rpartition(":"))
    if not (name and index.isdecimal() and len(index) < 10):
        name, index = entry, "0"
    if entry in outputs:
        return entry
    if name in nodes and name != entry:
        if not any(nodes[name][int(index) : int(index) + 1]):
            raise UsageError(f"{flag}: node {name!r} has no output {index}; they count from 0")
        return nodes[name][int(index)]
    values = {value for made in nodes.values() for value in made if value}
    if found := find_name(entry, values):
        return found
    if entry in nodes:
        return nodes[entry][0]
    advice = did_you_mean(name, [*nodes, *outputs])
    raise UsageError(f"{flag}: the model has no node or output {entry[:200]!r}{advice}")


def _set_apart(graph: GraphProto, names: Sequence[str]) -> dict[str, str]:
    """Give these inputs or outputs other names among the nodes."""
    taken = Names(value_names(graph))
    renamed = {name: taken.fresh(f"{name}_inner") for name in names}
    rename_values(graph, renamed)
    return renamed
