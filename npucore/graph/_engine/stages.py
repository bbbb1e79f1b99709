"""Runs a rewritten graph: in one session if it can, and otherwise a stretch of nodes at a time."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from npucore.contract.graph import CustomOp
from npucore.device import Device
from npucore.graph._custom import run_node
from npucore.graph._engine.constants import Constants
from npucore.graph._engine.sessions import explained, open_session
from npucore.graph._engine.source import Source, lift
from npucore.graph._structure import names_read


@dataclass(frozen=True, kw_only=True)
class Workshop:
    """What every stage of a graph runs with."""

    source: Source
    constants: Constants
    custom_ops: Mapping[str, CustomOp]
    device: Device
    threads: int | None

    def custom_op(self, node: NodeProto) -> CustomOp | None:
        """What runs the node, if not onnxruntime. The engine's own nodes are never replaced."""
        return self.custom_ops.get(node.op_type) if node.name in self.source.nodes else None


class Stage:
    """Nodes for one onnxruntime session, or a single custom op. It gives the `wanted` values."""

    def __init__(
        self,
        shop: Workshop,
        nodes: Sequence[NodeProto],
        initializers: Mapping[str, TensorProto],
        wanted: Collection[str],
    ) -> None:
        self._shop, self._nodes = shop, nodes
        made = [name for node in nodes for name in node.output if name]
        self.results = [name for name in made if name in wanted]
        self.reads = sorted(set().union(*map(names_read, nodes)).difference(made))
        self._embedded = {name: initializers[name] for name in self.reads if name in initializers}
        self._fed = [name for name in self.reads if name not in self._embedded]

    @property
    def model(self) -> ModelProto:
        """The nodes as a model, whose weights are inputs."""
        source, carrier = self._shop.source, self._shop.constants.carrier
        graph = helper.make_graph(
            self._nodes,
            source.model.graph.name or "graph",
            [helper.make_value_info(name, carrier(name)) for name in self._fed],
            [helper.make_value_info(name, carrier(name)) for name in self.results],
            list(self._embedded.values()),
        )
        return helper.make_model(
            graph, ir_version=source.model.ir_version, opset_imports=source.model.opset_import
        )

    @cached_property
    def session(self) -> Any:
        """The compiled nodes; None if onnxruntime has nothing to do."""
        if not self.results or self._shop.custom_op(self._nodes[0]):
            return None
        return open_session(self.model, self._shop.threads)

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Compute the results from what earlier stages have made."""
        shop = self._shop
        fed = {
            name: shop.constants[name] if name in shop.constants else values.get(name)
            for name in self._fed
        }
        if op := shop.custom_op(self._nodes[0]):
            node = self._nodes[0]
            fed |= {name: numpy_helper.to_array(t) for name, t in self._embedded.items()}
            declared = shop.source.nodes[node.name].input
            inputs = [
                shop.source.lower(original, fed[name]) if name else None
                for original, name in zip(declared, node.input, strict=True)
            ]
            outputs = run_node(op, node, inputs, shop.device)
            return dict(zip(node.output, map(lift, outputs), strict=True))
        if (session := self.session) is None:
            return {}
        with explained("failed to run"):
            given = {name: value for name, value in fed.items() if value is not None}
            return dict(zip(self.results, session.run(None, given), strict=True))


class Pipeline:
    """Stages for consecutive parts of a graph. Each part is its nodes and what is wanted of it."""

    def __init__(
        self,
        shop: Workshop,
        parts: Sequence[tuple[Sequence[NodeProto], Collection[str]]],
        added: Mapping[str, TensorProto],
    ) -> None:
        self._shop = shop
        self._initializers = ChainMap(dict(added), shop.source.initializers)
        self._parts: list[tuple[list[Stage], Collection[str], set[str]]] = []
        live: set[str] = set()
        for nodes, wanted in reversed(parts):
            later, stages = set(live), []
            live.update(wanted)
            for stretch in reversed(list(self._stretches(nodes))):
                stages.append(Stage(shop, stretch, self._initializers, live))
                live.difference_update(stages[-1].results)
                live.update(stages[-1].reads)
            self._parts.append((stages[::-1], wanted, later))
        self._parts.reverse()

    def compile(self) -> None:
        """Open every session now."""
        for stages, _, _ in self._parts:
            for stage in stages:
                _ = stage.session

    def run(self, feeds: Mapping[str, Any], *, once: bool = False) -> Iterator[dict[str, Any]]:
        """What is wanted of each part. A value is dropped when no later part reads it.

        A session holds on to its memory, so one that runs only `once` is closed after that.
        """
        values = dict(feeds)
        for stages, wanted, later in self._parts:
            for stage in stages:
                values |= stage.run(values)
                if once:
                    vars(stage).pop("session", None)
            yield {name: self._find(name, values) for name in wanted}
            values = {name: value for name, value in values.items() if name in later}

    def _find(self, name: str, values: Mapping[str, Any]) -> Any:
        if name in self._shop.constants:
            return self._shop.constants.shown(name)
        if name in self._initializers:
            return numpy_helper.to_array(self._initializers[name])
        return values.get(name)

    def _stretches(self, nodes: Iterable[NodeProto]) -> Iterator[list[NodeProto]]:
        for _, stretch in groupby(nodes, lambda node: self._shop.custom_op(node) and node.name):
            yield list(stretch)
