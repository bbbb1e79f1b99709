"""Runs a rewritten graph: in one session if it can, and otherwise a stretch of nodes at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, groupby
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from npucore.contract.graph import CustomOp
from npucore.graph._custom import run_node
from npucore.graph._engine.control import LIMIT, Patience, stopped_loop
from npucore.graph._engine.replay import Replay, draws_noise
from npucore.graph._engine.source import lift
from npucore.graph._engine.workshop import Workshop
from npucore.graph._onnxruntime import RunError, explained, feedable, open_session
from npucore.graph._structure import needed_for
from npucore.support.errors import UsageError
from npucore.support.onnx_walks import names_read, subgraphs


@dataclass
class Run:
    """The state of one run. A random node goes on from where it was, as in a loop."""

    values: dict[str, Any]
    replay: Replay
    patience: Patience = field(default_factory=Patience)
    random_sessions: dict["Stage", Any] = field(default_factory=dict)
    custom_inputs: dict[str, list[Any]] = field(default_factory=dict)


class Stage:
    """Nodes for one onnxruntime session, or a single custom op. It gives the `wanted` values.

    The session of a `shared` stage also serves every other that differs only in names.
    """

    def __init__(
        self,
        shop: Workshop,
        nodes: Sequence[NodeProto],
        wanted: Collection[str],
        shared: bool = False,
    ) -> None:
        self._shop, self._nodes, initializers = shop, nodes, shop.source.initializers
        made = [name for node in nodes for name in node.output if name]
        self.results = [name for name in made if name in wanted]
        self.reads = sorted(set().union(*map(names_read, nodes)).difference(made))
        self._embedded = {name: initializers[name] for name in self.reads if name in initializers}
        self._fed = [name for name in self.reads if name not in self._embedded]
        # onnxruntime cannot hand these to NumPy, so they leave it as int8.
        self._int4 = {
            n: shop.source.fresh(n) for n in self.results if shop.source.dtype(n) == "int4"
        }
        self._custom = shop.custom_op(nodes[0]) if nodes else None
        self._random = len(nodes) == 1 and draws_noise(nodes[0])
        self._shared = shared and not any(any(subgraphs(node)) for node in nodes)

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
        for result in graph.output:
            if wide := self._int4.get(result.name):
                cast = helper.make_node("Cast", [result.name], [wide], to=TensorProto.INT8)
                graph.node.append(cast)
                result.name, result.type.tensor_type.elem_type = wide, TensorProto.INT8
        return helper.make_model(
            graph, ir_version=source.model.ir_version, opset_imports=source.model.opset_import
        )

    @cached_property
    def session(self) -> Any:
        """The compiled nodes; None if onnxruntime has nothing to do."""
        if not self.results or self._custom:
            return None
        return open_session(self.model, self._shop.threads)

    def run(self, run: Run) -> None:
        """Add the results to what earlier stages have made."""
        constants, values = self._shop.constants, run.values
        fed = {n: constants[n] if n in constants else values.get(n) for n in self._fed}
        if self._custom:
            results = self._run_custom(self._custom, fed, run)
            values.update(zip(self._nodes[0].output, results, strict=True))
        elif self.results:
            compute = self._compute_with_limit if LIMIT in fed else self._compute
            values.update(zip(self.results, compute(fed, run), strict=True))
            values.update({name: values[name].astype("int4") for name in self._int4})

    def _compute_with_limit(self, fed: dict[str, Any], run: Run) -> list[Any]:
        while True:
            try:
                return self._compute(fed | {LIMIT: np.array(run.patience.limit, np.float32)}, run)
            except RunError as error:
                if (loop := stopped_loop(error)) is None:
                    raise
            run.patience.extend(loop)
            run.random_sessions.pop(self, None)

    def _compute(self, fed: dict[str, Any], run: Run) -> list[Any]:
        if self._random:
            if self not in run.random_sessions:
                run.replay.seed_nodes((model := self.model).graph)
                run.random_sessions[self] = open_session(model, self._shop.threads)
            return _call(run.random_sessions[self], fed)
        if self._shared:
            model_bytes, names, threads = self._anonymous
            try:
                session = self._shop.shared_session(model_bytes, threads)
                return _call(session, {names[name]: value for name, value in fed.items()})
            except UsageError:
                pass  # It fails again below, where the message has the model's own names.
        return _call(self.session, fed)

    @cached_property
    def _anonymous(self) -> tuple[bytes, Mapping[str, str], int | None]:
        """The model with numbers for names, those numbers, and the threads that it can use."""
        model, numbers = self.model, count()
        names: dict[str, str] = defaultdict(lambda: str(next(numbers)), {"": ""})
        for node in (graph := model.graph).node:
            node.name = node.doc_string = ""
            node.ClearField("metadata_props")
            for values in (node.input, node.output):
                values[:] = [names[name] for name in values]
        for entry in (*graph.input, *graph.output, *graph.initializer):
            entry.name = names[entry.name]
        for entries in (graph.input, graph.initializer):
            entries.sort(key=lambda entry: int(entry.name))
        floats = any(each.type.tensor_type.elem_type == TensorProto.FLOAT for each in graph.input)
        return model.SerializeToString(), names, self._shop.threads if floats else 1

    def _run_custom(self, op: CustomOp, fed: dict[str, Any], run: Run) -> list[Any]:
        node, source, kept = self._nodes[0], self._shop.source, run.replay.custom_results
        fed |= {name: numpy_helper.to_array(tensor) for name, tensor in self._embedded.items()}
        if kept is not None:
            run.custom_inputs[node.name] = [fed.get(name) for name in node.input]
            if node.name in kept:
                return kept[node.name]
        inputs = [
            source.lower(original, fed[name]) if name else None
            for original, name in zip(source.nodes[node.name].input, node.input, strict=True)
        ]
        results = [lift(each) for each in run_node(op, node, inputs, self._shop.device)]
        if kept is not None:
            kept[node.name] = results
        return results


def _call(session: Any, fed: Mapping[str, Any]) -> list[Any]:
    with explained("failed to run", RunError):
        given = {name: feedable(value) for name, value in fed.items() if value is not None}
        results: list[Any] = session.run(None, given)
        return results


class Pipeline:
    """Stages for consecutive nodes, which give the `wanted` values.

    Of the nodes that the engine added, those that lead to none of these are left out.
    """

    def __init__(
        self,
        shop: Workshop,
        nodes: Sequence[NodeProto],
        wanted: Iterable[str],
        shared: bool = False,
    ) -> None:
        stages, live = [], set(wanted)
        needed, _ = needed_for(live, nodes, always=shop.source.nodes)
        for stretch in reversed(_stretches(shop, needed)):
            stage = Stage(shop, stretch, live, shared)
            stages.append((stage, set(stage.reads) - live))
            live.difference_update(stage.results)
            live.update(stage.reads)
        self._stages = [(stage, last_read - live) for stage, last_read in reversed(stages)]

    def compile(self) -> None:
        """Open every session now."""
        for stage, _ in self._stages:
            _ = stage.session

    def run(self, run: Run) -> None:
        """Add the wanted values. Another that it makes is dropped after its last reader."""
        for stage, last_read in self._stages:
            stage.run(run)
            for name in last_read:
                run.values.pop(name, None)


def find(shop: Workshop, run: Run, name: str) -> Any:
    """A constant, or a value of the run. What is absent is None."""
    if name in shop.constants:
        return shop.constants.shown(name)
    if name in shop.source.initializers:
        return numpy_helper.to_array(shop.source.initializers[name])
    return run.values.get(name)


def _stretches(shop: Workshop, nodes: Iterable[NodeProto]) -> list[list[NodeProto]]:
    """A custom op stands alone, and so does a random node, which is compiled with its seed."""

    def alone(node: NodeProto) -> str | None:
        return node.name if shop.custom_op(node) or draws_noise(node) else None

    return [list(stretch) for _, stretch in groupby(nodes, alone)]
