"""`Graph`: a model that is ready to be added to a session."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from npucore.graph._load import normalize, read_model
from npucore.graph._structure import subgraphs
from npucore.graph._values import ValueInfo, checked_feed
from npucore.support.errors import UsageError, did_you_mean
from npucore.support.files import PathName

Feeds = Mapping[str, ArrayLike] | Sequence[ArrayLike]


@dataclass(frozen=True, kw_only=True)
class Node:
    """One operator. `type` is ONNX's name for it, and `children` are its subgraphs' nodes."""

    name: str
    type: str
    domain: str = ""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    attributes: Mapping[str, Any]
    children: tuple["Node", ...] = ()


class Graph:
    """An ONNX graph that does not change, whose nodes all have names of their own.

    Make one with `load`, `from_onnx`, `from_tensorflow` or a `GraphBuilder`.

    `model` and `weights` are internal. The model's inputs are `inputs`, the variables and the
    weights; its outputs are `outputs`, then any other values that `assignments` names.
    """

    def __init__(
        self,
        model: ModelProto,
        weights: Mapping[str, NDArray[Any]],
        *,
        variables: Mapping[str, NDArray[Any]] | None = None,
        assignments: Mapping[str, str] | None = None,
        output_count: int | None = None,
    ) -> None:
        self.model = model
        self.weights = MappingProxyType(dict(weights))
        self.variables = MappingProxyType(dict(variables or {}))
        self.assignments = MappingProxyType(dict(assignments or {}))
        self.name = model.graph.name
        self.inputs = tuple(
            ValueInfo._from_onnx(value)
            for value in model.graph.input
            if value.name not in self.weights and value.name not in self.variables
        )
        self.outputs = tuple(map(ValueInfo._from_onnx, model.graph.output[:output_count]))

    @classmethod
    def load(cls, path: PathName) -> Self:
        """Read an ONNX file, and any external data from the same folder."""
        try:
            return cls(*normalize(read_model(Path(path)), Path(path)))
        except UsageError as error:
            raise UsageError(f"cannot load the model {os.fspath(path)}: {error}") from None

    @classmethod
    def from_onnx(cls, model: ModelProto) -> Self:
        """Copy an `onnx.ModelProto`."""
        if not isinstance(model, ModelProto):
            raise UsageError(
                f"from_onnx takes an onnx.ModelProto, not {type(model).__name__}; "
                "Graph.load reads a file"
            )
        copy = ModelProto()
        copy.CopyFrom(model)
        try:
            return cls(*normalize(copy, None))
        except UsageError as error:
            raise UsageError(f"cannot use the model: {error}") from None

    @classmethod
    def from_tensorflow(
        cls,
        path: PathName,
        *,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        signature: str | None = None,
        ranks: Mapping[str, int] | None = None,
    ) -> Self:
        """Convert a SavedModel's `signature`, or a frozen GraphDef from `inputs` to `outputs`.

        `ranks` gives the number of dimensions of inputs whose shape the model leaves unknown.
        """
        from npucore.graph._tensorflow import convert

        try:
            model = convert(Path(path), inputs, outputs, signature, ranks or {})
            return cls(*normalize(model, None))
        except UsageError as error:
            raise UsageError(f"cannot convert the model {os.fspath(path)}: {error}") from None

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """A Data node for each input and a Variable node for each variable, then the operators."""
        data = (
            Node(
                name=info.name,
                type="Data",
                outputs=(info.name,),
                attributes=MappingProxyType({"index": index, "_host_tensor": True}),
            )
            for index, info in enumerate(self.inputs)
        )
        variables = (
            Node(name=name, type="Variable", outputs=(name,), attributes=MappingProxyType({}))
            for name in self.variables
        )
        return (*data, *variables, *map(_describe, self.model.graph.node))

    @property
    def node_count(self) -> int:
        """The length of `nodes`."""
        return len(self.inputs) + len(self.variables) + len(self.model.graph.node)

    @property
    def input_count(self) -> int:
        """The length of `inputs`."""
        return len(self.inputs)

    @property
    def output_count(self) -> int:
        """The length of `outputs`."""
        return len(self.outputs)

    def check_feeds(self, feeds: Feeds) -> dict[str, NDArray[Any]]:
        """The arrays for a run, from values given by name or in the order of `inputs`."""
        names = [info.name for info in self.inputs]
        takes = f"the model takes {', '.join(map(str, self.inputs)) or 'no input'}"
        if isinstance(feeds, list | tuple):
            if len(feeds) != len(names):
                raise UsageError(f"{len(feeds)} inputs were given, and {takes}")
            feeds = dict(zip(names, feeds, strict=True))
        if not isinstance(feeds, Mapping):
            raise UsageError(f"give the inputs as a dict or a list, not {type(feeds).__name__}")
        for name in feeds:
            if name in self.variables:
                raise UsageError(f"{name!r} is a variable, which the session holds, not an input")
            if name not in names:
                advice = did_you_mean(str(name), names) or f"; {takes}"
                raise UsageError(f"there is no input {name!r}{advice}")
        for info in self.inputs:
            if info.name not in feeds and info.kind != "optional":
                raise UsageError(f"input {info} is missing")
        return {i.name: checked_feed(i, feeds[i.name]) for i in self.inputs if i.name in feeds}

    def _check_with_variables(self, feeds: Feeds) -> dict[str, Any]:
        """`check_feeds`, for feeds that may also give values for variables."""
        if not isinstance(feeds, Mapping):
            return self.check_feeds(feeds)
        variables = {name: feeds[name] for name in self.variables if name in feeds}
        inputs = {name: value for name, value in feeds.items() if name not in variables}
        return {**self.check_feeds(inputs), **variables}

    def random_feeds(
        self, seed: int = 0, dims: Mapping[str, int] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Values that suit the way in which the graph uses each input, such as ids and masks.

        `dims` sizes the named dimensions. The graph may run in float32, to try them. A value that
        is only a guess gives a `GraphWarning`.
        """
        from npucore.graph._random import random_feeds

        return random_feeds(self, seed, dims or {})

    def __repr__(self) -> str:
        counts = f"{self.node_count} nodes, {self.input_count} in, {self.output_count} out"
        return f"<Graph {self.name!r}: {counts}>"


def _describe(node: NodeProto) -> Node:
    return Node(
        name=node.name,
        type=node.op_type,
        domain=node.domain,
        inputs=tuple(node.input),
        outputs=tuple(node.output),
        attributes=attributes_of(node),
        children=tuple(_describe(child) for graph in subgraphs(node) for child in graph.node),
    )


def attributes_of(node: NodeProto) -> Mapping[str, Any]:
    """A node's attributes as numbers, text, arrays and tuples. Subgraphs are left out."""
    hidden = (AttributeProto.UNDEFINED, AttributeProto.GRAPH, AttributeProto.GRAPHS)
    shown = (attribute for attribute in node.attribute if attribute.type not in hidden)
    return MappingProxyType({a.name: _plain(helper.get_attribute_value(a)) for a in shown})


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value
