"""A graph made ready for rewriting: passes applied, every value typed, all floats in float32.

onnxruntime drops the casts next to a float16 op and computes in float32 without rounding. So
float16 and bfloat16 values are carried in float32, and their declared types are kept aside.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from npucore.contract.graph import CustomOp, GraphPass
from npucore.graph._engine.inference import infer_types, tensor_of
from npucore.graph._engine.operators import standard_type
from npucore.graph._model import Model
from npucore.graph._tensorflow import refuse_unconverted
from npucore.numerics.dtypes import Array
from npucore.support.errors import BackendError, NotModelledError
from npucore.support.onnx_walks import all_graphs, all_nodes, subgraphs

FLOATS = ("float16", "bfloat16", "float32")
_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "softmax_precision")
# The first opset with the operators that saturation needs.
_OLDEST_OPSET = 9


class Source:
    """Value names are unique across subgraphs. `initializers` gains those that rewrites add."""

    def __init__(
        self, graph: Model, passes: Iterable[GraphPass], ops: Mapping[str, CustomOp]
    ) -> None:
        self.fed = [*(value.name for value in graph.inputs), *graph.variables]
        self.results = dict.fromkeys(value.name for value in graph.model.graph.output)
        model = deepcopy(graph.model)
        for graph_pass in passes:
            _apply(graph_pass, model)
        refuse_unconverted(model.graph, ops)
        self.model = _upgraded(model)
        self._taken = {name for inner in all_graphs(self.model.graph) for name in _defined(inner)}
        self._numbers = count()
        self._name_nodes()
        self._separate(self.model.graph, ChainMap(), set(_defined(self.model.graph)))
        self.nodes = {node.name: node for node in all_nodes(self.model.graph)}
        self.kept = {name for name, node in self.nodes.items() if _take_keep_mark(node)}
        self.declared = dict(infer_types(self.model, ops))
        self._dtypes = {
            name: helper.tensor_dtype_to_np_dtype(code).name
            for name, kind in self.declared.items()
            if (code := kind.tensor_type.elem_type)
        }
        self.opset = _opset(self.model)
        self.weights = {n: w for n, w in graph.weights.items() if n not in self.fed}
        self.literals: dict[str, Array] = {}
        self.fills: dict[str, Array] = {}
        self.initializers = {
            tensor.name: tensor
            for inner in all_graphs(self.model.graph)
            for tensor in inner.initializer
            if tensor.name not in self.fed
        }
        self._collect_literals()
        self._rank_scan_results()
        self._lift()

    @cached_property
    def makers(self) -> Mapping[str, NodeProto]:
        """The node that gives each value."""
        return {name: node for node in self.nodes.values() for name in node.output}

    @cached_property
    def readers(self) -> Mapping[str, set[str | None]]:
        """The names of the nodes that take each value, and None if a graph gives it out."""
        readers: dict[str, set[str | None]] = defaultdict(set)
        for graph in all_graphs(self.model.graph):
            for value in graph.output:
                readers[value.name].add(None)
            for node in graph.node:
                for name in node.input:
                    readers[name].add(node.name)
        return dict(readers)

    def fresh(self, stem: str) -> str:
        """A name that no value or node has."""
        while (name := f"{stem}~{next(self._numbers)}") in self._taken:
            pass
        return name

    def declare_sequence(self, name: str) -> None:
        """Say that a value which the engine adds is a sequence of float32 tensors."""
        self.declared[name] = helper.make_sequence_type_proto(self.carrier(name))

    def dtype(self, name: str) -> str | None:
        """The declared dtype of a tensor; None for anything else."""
        return self._dtypes.get(name)

    def rank(self, name: str) -> int | None:
        """The number of axes, if that is known before a run."""
        if name in self.declared and self.declared[name].tensor_type.HasField("shape"):
            return len(self.declared[name].tensor_type.shape.dim)
        return None

    def carrier(self, name: str) -> TypeProto:
        """The type in which a value travels. Those that the engine adds are float32 tensors."""
        if name not in self.declared:
            return helper.make_tensor_type_proto(TensorProto.FLOAT, None)
        kind = deepcopy(self.declared[name])
        _lift_type(kind)
        # Only the shapes of inputs have been checked; models often declare others wrongly.
        if name not in self.fed and name not in self.weights and (tensor := tensor_of(kind)):
            tensor.ClearField("shape")
        # Exporters give one name to sizes that differ, and onnxruntime would share their buffers.
        for dim in kind.tensor_type.shape.dim:
            if dim.dim_param:
                dim.Clear()
        return kind

    def lower(self, name: str, value: Any) -> Any:
        """A carried value in its declared type."""
        tensor = tensor_of(self.declared[name])
        if value is None or tensor is None or tensor.elem_type not in _NARROW:
            return value
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return [v.astype(dtype) for v in value] if isinstance(value, list) else value.astype(dtype)

    def _name_nodes(self) -> None:
        seen = {""}
        for node in all_nodes(self.model.graph):
            if node.name in seen:
                node.name = self.fresh(node.name or node.op_type)
            seen.add(node.name)
        self._taken |= seen

    def _separate(self, graph: GraphProto, names: ChainMap[str, str], seen: set[str]) -> None:
        """Rename the values of subgraphs whose names are in use elsewhere."""
        for node in graph.node:
            for values in (node.input, node.output):
                if any(name in names for name in values):
                    values[:] = [names.get(name, name) for name in values]
            for inner in subgraphs(node):
                own = set(_defined(inner))
                renamed = {name: self.fresh(name) for name in sorted(own & seen)}
                seen |= own
                self._separate(inner, names.new_child(renamed), seen)
        for entry in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            entry.name = names.get(entry.name, entry.name)

    def _collect_literals(self) -> None:
        found = self.literals
        found.update((n, w) for n, w in self.weights.items() if self.dtype(n) in FLOATS)
        for name, tensor in self.initializers.items():
            if self.dtype(name) in FLOATS:
                found[name] = numpy_helper.to_array(tensor)
        for node in self.nodes.values():
            if standard_type(node) == "Identity" and node.input[0] in found:
                found[node.output[0]] = found[node.input[0]]
            elif standard_type(node) == "ConstantOfShape":
                given = [numpy_helper.to_array(attribute.t) for attribute in node.attribute]
                self.fills[node.output[0]] = given[0] if given else np.zeros(1, np.float32)
            elif standard_type(node) == "Constant" and self.dtype(node.output[0]) in FLOATS:
                value = helper.get_attribute_value(node.attribute[0])
                if isinstance(value, TensorProto):
                    found[node.output[0]] = numpy_helper.to_array(value)
                elif isinstance(value, float | list):
                    found[node.output[0]] = np.array(value, np.float32)

    def _rank_scan_results(self) -> None:
        """onnxruntime needs them, and cannot infer them where a Scan is compiled by itself."""
        for node in self.nodes.values():
            for body in subgraphs(node) if standard_type(node) == "Scan" else ():
                for value in body.output:
                    rank = self.rank(value.name)
                    if rank is not None and not value.type.tensor_type.HasField("shape"):
                        code = self.declared[value.name].tensor_type.elem_type
                        value.type.CopyFrom(helper.make_tensor_type_proto(code, [None] * rank))

    def _lift(self) -> None:
        for graph in all_graphs(self.model.graph):
            del graph.value_info[:]
            for value in (*graph.input, *graph.output):
                _lift_type(value.type)
            for tensor in graph.initializer:
                _lift_tensor(tensor)
            for node in graph.node:
                self._lift_node(node)

    def _lift_node(self, node: NodeProto) -> None:
        if standard_type(node) == "BitCast" and any(
            self.dtype(name) in ("float16", "bfloat16") for name in (*node.input, *node.output)
        ):
            raise NotModelledError(f"node {node.name} is a BitCast to or from a 16-bit float")
        for attribute in node.attribute:
            if attribute.type == attribute.TENSOR:
                _lift_tensor(attribute.t)
            elif attribute.type == attribute.SPARSE_TENSOR:
                _lift_tensor(attribute.sparse_tensor.values)
            elif attribute.type == attribute.TYPE_PROTO:
                _lift_type(attribute.tp)
            elif standard_type(node) and attribute.name in _TYPE_ATTRIBUTES:
                attribute.i = TensorProto.FLOAT if attribute.i in _NARROW else attribute.i


def lift(value: Any) -> Any:
    """An array, or a list of them, with 16-bit floats widened."""
    if isinstance(value, list):
        return [lift(item) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.name in ("float16", "bfloat16"):
        return value.astype(np.float32)
    return value


def _apply(graph_pass: GraphPass, model: ModelProto) -> None:
    def interface() -> list[list[str]]:
        return [[value.name for value in side] for side in (model.graph.input, model.graph.output)]

    before = interface()
    try:
        graph_pass.run(model)
    except Exception as error:  # a plugin may raise anything
        raise BackendError(f"graph pass {graph_pass.name} failed: {error!r}") from error
    if interface() != before:
        raise BackendError(f"graph pass {graph_pass.name} changed the graph's inputs or outputs")


def _upgraded(model: ModelProto) -> ModelProto:
    """The model in an opset that can express rounding."""
    if not _opset(model):
        model.opset_import.append(helper.make_opsetid("", 13))
    if _opset(model) >= _OLDEST_OPSET:
        return model
    for node in all_nodes(model.graph):
        if standard_type(node) == "Scan":  # onnx's converter would drop its batch axis
            raise NotModelledError(f"node {node.name} is a Scan of opset 8; export a later opset")
    try:
        return onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    except (RuntimeError, onnx.checker.ValidationError, onnx.version_converter.ConvertError) as e:
        raise NotModelledError(f"the model's opset cannot be converted: {e}") from None


def _opset(model: ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)


def _defined(graph: GraphProto) -> Iterator[str]:
    yield from (value.name for value in graph.input)
    yield from (tensor.name for tensor in graph.initializer)
    yield from (name for node in graph.node for name in node.output if name)


def _take_keep_mark(node: NodeProto) -> bool:
    """Read `_keep_dtype`, and remove the graph compiler's attributes, which onnxruntime refuses."""
    kept = any(attribute.name == "_keep_dtype" and attribute.i for attribute in node.attribute)
    for index in reversed(range(len(node.attribute))):
        if node.attribute[index].name.startswith("_"):
            del node.attribute[index]
    return kept


def _lift_type(kind: TypeProto) -> None:
    if (tensor := tensor_of(kind)) and tensor.elem_type in _NARROW:
        tensor.elem_type = TensorProto.FLOAT


def _lift_tensor(tensor: TensorProto) -> None:
    if tensor.data_type in _NARROW:
        tensor.CopyFrom(numpy_helper.from_array(lift(numpy_helper.to_array(tensor)), tensor.name))
