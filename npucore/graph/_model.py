"""A graph as the engine reads it: nodes, inputs, outputs, weights and variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto

from npucore.graph._structure import attributes_of
from npucore.graph._values import ValueInfo, checked_feed
from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError, did_you_mean
from npucore.support.onnx_walks import subgraphs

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


class Model:
    """The data of a `Graph`, which adds the ways to load one and to make inputs for it.

    `model` and `weights` are internal. The model's inputs are `inputs`, the variables and the
    weights; its outputs are `outputs`, then any other values that `assignments` names.
    """

    def __init__(
        self,
        model: ModelProto,
        weights: Mapping[str, Array],
        *,
        variables: Mapping[str, Array] | None = None,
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

    def check_feeds(self, feeds: Feeds) -> dict[str, Array]:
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
