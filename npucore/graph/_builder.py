"""Builds a graph from Python, with the variables that an ONNX file cannot hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TypeProto, helper, numpy_helper

from npucore.contract.graph import CustomOp
from npucore.graph._custom import output_dtypes
from npucore.graph._graph import Graph
from npucore.graph._load import first_line, newest_opset, normalize
from npucore.graph._structure import Names
from npucore.graph._values import Shape, ValueInfo, allows, as_array
from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError, did_you_mean

DEFAULT_OPSET = 18
CUSTOM_DOMAIN = "custom"

_ONNX_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)
_Operator = Callable[["Value", "Operand"], "Value"]


def _operators(op_type: str) -> tuple[_Operator, _Operator]:
    """The methods for a value on the left of an operator, and for one on its right."""
    return (
        lambda self, other: self._builder.op(op_type, self, other),
        lambda self, other: self._builder.op(op_type, other, self),
    )


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph that is being built. `+`, `-`, `*`, `/` and `@` add nodes."""

    name: str
    _builder: "GraphBuilder" = field(repr=False)
    _type: TypeProto = field(repr=False)

    # Makes NumPy leave `array * value` to this class.
    __array_ufunc__ = None

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The element type, if it is known."""
        return ValueInfo._from_onnx(self._to_onnx()).dtype

    @property
    def shape(self) -> Shape | None:
        """The shape, as far as it is known."""
        return ValueInfo._from_onnx(self._to_onnx()).shape

    __add__, __radd__ = _operators("Add")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __truediv__, __rtruediv__ = _operators("Div")
    __matmul__, __rmatmul__ = _operators("MatMul")

    def __neg__(self) -> "Value":
        result: Value = self._builder.op("Neg", self)
        return result

    def _to_onnx(self) -> onnx.ValueInfoProto:
        return helper.make_value_info(self.name, self._type)


Operand = Value | ArrayLike | None


class GraphBuilder:
    """Collects inputs, variables and ONNX operators, checking each as it is added."""

    def __init__(self, name: str = "graph", *, opset: int = DEFAULT_OPSET) -> None:
        if not isinstance(opset, int) or not 7 <= opset <= newest_opset():
            raise UsageError(f"the opset must be from 7 to {newest_opset()}, not {opset!r}")
        self._name = name
        self._opsets = [helper.make_opsetid("", opset), helper.make_opsetid(CUSTOM_DOMAIN, 1)]
        self._names = Names()
        self._node_names = Names()
        self._inputs: list[Value] = []
        self._outputs: list[Value] = []
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._variables: dict[str, Array] = {}
        self._assignments: dict[str, Value] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> Value:
        """Declare an input. A dimension is a size, a name, or None for any size."""
        try:
            element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            sizes = [int(size) if isinstance(size, np.integer) else size for size in shape]
            kind = helper.make_tensor_type_proto(element_type, sizes)
        except (TypeError, ValueError, KeyError) as error:
            raise UsageError(f"{name!r} has a wrong dtype or shape: {first_line(error)}") from None
        self._inputs.append(Value(self._claim(name), self, kind))
        return self._inputs[-1]

    def variable(self, name: str, initial: ArrayLike) -> Value:
        """Declare a tensor that a session keeps between runs, and shares by name between graphs."""
        array = _array(initial, None, f"variable {name!r}").copy()
        array.flags.writeable = False
        value = self.input(name, array.dtype, array.shape)
        self._variables[name] = array
        return value

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Add a constant. Python's floats become float32 and its integers int64."""
        array = _array(value, None if dtype is None else np.dtype(dtype), "a constant")
        name = self._names.fresh("constant:0")
        self._constants[name] = tensor = numpy_helper.from_array(array, name)
        return Value(name, self, helper.make_tensor_type_proto(tensor.data_type, array.shape))

    def op(
        self,
        op_type: str,
        /,
        *inputs: Operand,
        name: str | None = None,
        outputs: int = 1,
        keep_dtype: bool = False,
        **attributes: Any,
    ) -> Any:
        """Add an ONNX operator. Returns a `Value`, or a tuple if `outputs` is more than 1.

        A Python number takes the type that the operator wants, and None skips an optional input.
        """
        try:
            schema = onnx.defs.get_schema(op_type, self._opsets[0].version)
        except onnx.defs.SchemaError:
            known = {schema.name for schema in onnx.defs.get_all_schemas()} - {op_type}
            advice = did_you_mean(op_type, known) or "; add your own with `custom`"
            message = f"opset {self._opsets[0].version} has no operator {op_type!r}{advice}"
            raise UsageError(message) from None
        values = [self._operand(x, _dtype_for(schema, i, inputs)) for i, x in enumerate(inputs)]
        node = self._node(op_type, values, outputs, attributes)
        types = {value.name: value._type for value in values if value} | {"": TypeProto()}
        data = {name: self._constants[name] for name in types if name in self._constants}
        try:
            made = onnx.shape_inference.infer_node_outputs(
                schema, node, types, data, opset_imports=self._opsets
            )
        except (*_ONNX_ERRORS, ValueError) as error:
            raise UsageError(f"cannot add {name or op_type}: {first_line(error)}") from None
        if keep_dtype:
            node.attribute.append(helper.make_attribute("_keep_dtype", 1))
        return self._add(node, name, made)

    def custom(
        self,
        op: CustomOp,
        /,
        *inputs: Operand,
        name: str | None = None,
        outputs: int = 1,
        **attributes: Any,
    ) -> Any:
        """Add a node that `op` runs. Returns a `Value`, or a tuple if `outputs` is more than 1."""
        if not isinstance(op, CustomOp):
            raise UsageError(f"`custom` takes a CustomOp, not {op!r}")
        values = [self._operand(x, None) for x in inputs]
        node = self._node(op.type, values, outputs, attributes)
        node.domain = CUSTOM_DOMAIN
        first = values[0] if values else None
        shape = first.shape if first and op.shapes is None else None
        dtypes = output_dtypes(op, node, first.dtype if first else None)
        types = {
            output: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
            for output, dtype in zip(node.output, dtypes, strict=True)
        }
        return self._add(node, name, types)

    def assign(self, variable: Value, value: Operand) -> None:
        """Give a variable its next value when a run ends. Within the run it keeps the old one."""
        if not isinstance(variable, Value) or self._value(variable).name not in self._variables:
            raise UsageError(f"only a variable can be assigned, not {variable!r}")
        if variable.name in self._assignments:
            raise UsageError(f"variable {variable.name!r} is assigned twice")
        old, new = self._variables[variable.name], self._value(value, variable.dtype)
        shape = old.shape if new.shape is None else new.shape
        if (new.dtype is not None and new.dtype != old.dtype) or not allows(shape, old.shape):
            raise UsageError(
                f"variable {variable.name!r} is {old.dtype} {list(old.shape)}, "
                f"and cannot be assigned {new.dtype} {list(shape)}"
            )
        name = self._names.fresh(f"{variable.name}:next")
        self._assignments[variable.name] = self._alias(new, name)

    def output(self, name: str, value: Operand) -> None:
        """Make a value an output of the graph."""
        source = self._value(value)
        self._outputs.append(self._alias(source, self._claim(name)))

    def build(self) -> Graph:
        """The graph so far."""
        if not self._outputs and not self._assignments:
            raise UsageError(f"graph {self._name!r} has no output and assigns no variable")
        read = {name for node in self._nodes for name in node.input}
        graph = helper.make_graph(
            self._nodes,
            self._name,
            [value._to_onnx() for value in self._inputs],
            [value._to_onnx() for value in (*self._outputs, *self._assignments.values())],
            [tensor for name, tensor in self._constants.items() if name in read],
        )
        model = helper.make_model_gen_version(graph, opset_imports=self._opsets[:1])
        if any(node.domain for node in self._nodes):
            model.opset_import.extend(self._opsets[1:])
        return Graph(
            *normalize(model, None),
            variables=self._variables,
            assignments={variable: value.name for variable, value in self._assignments.items()},
            output_count=len(self._outputs),
        )

    def _claim(self, name: str) -> str:
        if not isinstance(name, str) or not name:
            raise UsageError(f"a name must be a string that is not empty, not {name!r}")
        if self._names.fresh(name) != name:
            raise UsageError(f"the name {name!r} is taken")
        return name

    def _value(self, operand: Operand, dtype: np.dtype[Any] | None = None) -> Value:
        if operand is None:
            raise UsageError("a value is needed, not None")
        if not isinstance(operand, Value):
            return self.constant(operand, None if hasattr(operand, "dtype") else dtype)
        if operand._builder is not self:
            raise UsageError(f"{operand.name!r} belongs to another builder")
        return operand

    def _operand(self, operand: Operand, dtype: np.dtype[Any] | None) -> Value | None:
        return None if operand is None else self._value(operand, dtype)

    def _node(
        self, op_type: str, inputs: list[Value | None], outputs: int, attributes: dict[str, Any]
    ) -> NodeProto:
        if not isinstance(outputs, int) or outputs < 1:
            raise UsageError(f"`outputs` of {op_type} is a count from 1, not {outputs!r}")
        plain = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in attributes.items()
        }
        made = [self._names.fresh(f"{op_type}:0") for _ in range(outputs)]
        try:
            return helper.make_node(op_type, [x.name if x else "" for x in inputs], made, **plain)
        except (TypeError, ValueError) as error:
            raise UsageError(f"an attribute of {op_type} is wrong: {first_line(error)}") from None

    def _add(self, node: NodeProto, name: str | None, types: dict[str, TypeProto]) -> Any:
        if name and self._node_names.fresh(name) != name:
            raise UsageError(f"the node name {name!r} is taken")
        node.name = name or ""
        self._nodes.append(node)
        made = tuple(Value(output, self, types.get(output, TypeProto())) for output in node.output)
        return made[0] if len(made) == 1 else made

    def _alias(self, value: Value, name: str) -> Value:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        return Value(name, self, value._type)


def _array(value: ArrayLike, dtype: np.dtype[Any] | None, what: str) -> Array:
    array = as_array(value, dtype, what)
    if dtype is None and not hasattr(value, "dtype") and array.dtype == np.float64:
        return as_array(value, np.dtype(np.float32), what)
    if array.dtype.kind in "OSUMm":
        raise UsageError(f"{what} must hold numbers, not {value!r:.60}")
    return array


def _dtype_for(
    schema: onnx.defs.OpSchema, position: int, inputs: Sequence[Operand]
) -> np.dtype[Any] | None:
    """The type of a value that the operator wants to be the same as the input at `position`."""
    formal = [parameter.type_str for parameter in schema.inputs] or [""]
    formal += formal[-1:] * len(inputs)
    for other, constraint in zip(inputs, formal, strict=False):
        if isinstance(other, Value) and constraint == formal[position]:
            return other.dtype
    return None
