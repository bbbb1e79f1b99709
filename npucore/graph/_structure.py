"""The names, attributes and order of an ONNX graph's nodes."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from types import MappingProxyType
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper, numpy_helper

from npucore.support.errors import UsageError
from npucore.support.onnx_walks import all_nodes, given_names, names_read, subgraphs

# The doc string of an output whose integers are a float's whole part, and not ids or classes.
AMOUNT = "npucore: amount"
# The doc string of a node whose name is not the model's own.
_RENAMED = "named by npucore"


class Names:
    """Hands out names that differ from those taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._last: dict[str, int] = defaultdict(int)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._last[stem] += 1
            name = f"{stem}_{self._last[stem]}"
        self._taken.add(name)
        return name


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """The value of one of the node's attributes."""
    given = (helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return next(given, default)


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


def inner_nodes(node: NodeProto) -> Iterator[NodeProto]:
    """The nodes in a node's subgraphs, at any depth."""
    return (each for graph in subgraphs(node) for each in all_nodes(graph))


def needed_for(
    wanted: Iterable[str], nodes: Sequence[NodeProto], always: Container[str] = ()
) -> tuple[list[NodeProto], set[str]]:
    """The nodes that lead to the `wanted` values or are `always` kept, and the values in use."""
    kept, values = [], set(wanted)
    for node in reversed(nodes):
        if node.name in always or not values.isdisjoint(node.output):
            kept.append(node)
            values |= names_read(node)
    return kept[::-1], values


def rename_uses(graph: GraphProto, renamed: dict[str, str]) -> None:
    """Make nodes read other values, except where a subgraph has its own of that name."""
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        for inner in subgraphs(node):
            own = given_names(inner)
            rename_uses(inner, {old: new for old, new in renamed.items() if old not in own})


def rename_values(graph: GraphProto, renamed: dict[str, str]) -> None:
    """Rename values wherever a node makes or reads them, but not as inputs or outputs."""
    rename_uses(graph, renamed)
    for node in graph.node:
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for value in graph.value_info:
        value.name = renamed.get(value.name, value.name)


def name_nodes(graph: GraphProto) -> None:
    """Give each node a name that is unique and fits on a line. The first to have one keeps it."""
    nodes = list(all_nodes(graph))
    names = Names(node.name for node in nodes)
    seen = set()
    for index, node in enumerate(nodes):
        stem = " ".join(node.name.strip().splitlines())
        if not stem or stem != node.name or stem in seen:
            node.name = names.fresh(stem or f"{node.op_type}_{index}")
            node.doc_string = _RENAMED
        seen.add(node.name)


def invented_names(graph: GraphProto) -> set[str]:
    """The names that `name_nodes` gave."""
    return {node.name for node in all_nodes(graph) if node.doc_string == _RENAMED}


def sort_nodes(graph: GraphProto, outer: tuple[Set[str], ...] = ()) -> set[str]:
    """Put producers before consumers, and return what the graph reads from those around it."""
    given = given_names(graph)
    producers: dict[str, int] = {}
    for index, node in enumerate(graph.node):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise UsageError(f"node {node.name!r} makes {name!r}, which is already defined")
            producers[name] = index
    captured = set()

    def resolve(name: str, reader: str) -> None:
        if name not in producers and name not in given:
            if not any(name in scope for scope in outer):
                raise UsageError(f"{reader} {name!r}, which nothing defines")
            captured.add(name)

    waits_for = []
    for node in graph.node:
        reads = set(filter(None, node.input))
        for inner in subgraphs(node):
            reads |= sort_nodes(inner, (*outer, given, producers.keys()))
        for name in sorted(reads):
            resolve(name, f"node {node.name!r} reads")
        waits_for.append({producers[name] for name in reads if name in producers})
    for output in graph.output:
        resolve(output.name, "the outputs include")
    if any(max(waits, default=-1) >= index for index, waits in enumerate(waits_for)):
        _reorder(graph, waits_for)
    return captured


def _reorder(graph: GraphProto, waits_for: list[set[int]]) -> None:
    consumers = defaultdict(list)
    for index, waits in enumerate(waits_for):
        for producer in waits:
            consumers[producer].append(index)
    ready = [index for index, waits in enumerate(waits_for) if not waits]
    rank: dict[str, int] = {}
    while ready:
        index = heapq.heappop(ready)
        rank[graph.node[index].name] = len(rank)
        for consumer in consumers[index]:
            waits_for[consumer].remove(index)
            if not waits_for[consumer]:
                heapq.heappush(ready, consumer)
    for node in graph.node:
        if node.name not in rank:
            raise UsageError(f"node {node.name!r} waits on a cycle of nodes")
    graph.node.sort(key=lambda node: rank[node.name])
