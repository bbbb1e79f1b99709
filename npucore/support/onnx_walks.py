"""Walks over an ONNX graph and the graphs nested in it. This does not load onnx."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from npucore.support.errors import UsageError

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

MAX_NESTING = 16


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    """The graphs that a node such as If or Loop holds."""
    for attribute in node.attribute:
        if attribute.type == attribute.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def all_graphs(graph: GraphProto, depth: int = 0) -> Iterator[GraphProto]:
    """A graph, then those nested in it."""
    if depth > MAX_NESTING:
        raise UsageError(f"its subgraphs are nested more than {MAX_NESTING} deep")
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner, depth + 1)


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    """The nodes of a graph, then those of its subgraphs."""
    return (node for inner in all_graphs(graph) for node in inner.node)


def given_names(graph: GraphProto) -> set[str]:
    """The values that a graph has before any of its nodes runs."""
    names = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    return names | {tensor.values.name for tensor in graph.sparse_initializer}


def value_names(graph: GraphProto) -> Iterator[str]:
    """Every value defined in a graph or its subgraphs, once for each graph that defines it."""
    for inner in all_graphs(graph):
        yield from given_names(inner)
        yield from (name for node in inner.node for name in node.output if name)


def names_read(node: NodeProto) -> set[str]:
    """The values that a node reads, itself or from within its subgraphs."""
    names = set(filter(None, node.input))
    for inner in subgraphs(node):
        own = given_names(inner).union(*(child.output for child in inner.node))
        names |= {out.name for out in inner.output}.union(*map(names_read, inner.node)) - own
    return names
