"""Which nodes of a graph read each node's outputs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any

from npucore.dump._header import OUTSIDE, Links
from npucore.support.onnx_walks import names_read, subgraphs


def links_in(graph: Any, nodes: Set[str], tasks: Mapping[str, int]) -> dict[str, Links]:
    """The links of each node, or of none if a graph pass has made `nodes` differ from these."""
    links = dict(_links(graph, tasks, OUTSIDE))
    return links if links.keys() == nodes else {}


def _links(graph: Any, tasks: Mapping[str, int], holder: int) -> Iterator[tuple[str, Links]]:
    readers: dict[str, set[int]] = defaultdict(set)
    for value in graph.output:
        readers[value.name].add(holder)
    for node in graph.node:
        for name in names_read(node) if node.name in tasks else ():  # others read only shapes
            readers[name].add(tasks[node.name])
    for node in graph.node:
        task = tasks.get(node.name, OUTSIDE)
        by_output = tuple(tuple(sorted(readers[name])) if name else () for name in node.output)
        yield node.name, Links(task, holder, by_output)
        for inner in subgraphs(node):
            yield from _links(inner, tasks, task)
