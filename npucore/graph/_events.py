"""Passes a session's events to the plugins that listen, and to the writer of debug files."""

import json
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import asdict

from npucore.contract.sessions import (
    GraphBuild,
    GraphRun,
    GraphView,
    NodeValues,
    SessionListener,
    SessionView,
)
from npucore.graph._messages import warn
from npucore.support.files import atomic_write, make_folder, safe_stem


class Events(SessionListener):
    """All listeners as one. They hear one event at a time, and none after the session's end."""

    def __init__(self, session: SessionView) -> None:
        self.lock = threading.RLock()
        plugins: list[SessionListener] = session.hooks.npucore_session_listener(session=session)
        self._listeners = [_DebugFiles(session), *plugins]
        self._served = {feature for listener in self._listeners for feature in listener.serves}
        self._wanted: list[tuple[SessionListener, set[str]]] = []

    def graph_added(self, graph: GraphView) -> None:
        self._tell(lambda listener: listener.graph_added(graph))
        for feature in ("dump", "profiling"):
            if getattr(graph.options, feature) is not None and feature not in self._served:
                warn(f"no installed plugin acts on the {feature} options, so they write nothing")

    def graph_built(self, build: GraphBuild) -> None:
        self._tell(lambda listener: listener.graph_built(build))

    def nodes_wanted(self, build: GraphBuild, step: int) -> Collection[str]:
        with self.lock:
            self._wanted = [(each, set(each.nodes_wanted(build, step))) for each in self._listeners]
            return {node for _, nodes in self._wanted for node in nodes}

    def node_ran(self, build: GraphBuild, step: int, values: NodeValues) -> None:
        with self.lock:
            for listener, nodes in self._wanted:
                if values.node in nodes:
                    listener.node_ran(build, step, values)

    def graph_ran(self, run: GraphRun) -> None:
        self._tell(lambda listener: listener.graph_ran(run))

    def graph_removed(self, graph: GraphView) -> None:
        self._tell(lambda listener: listener.graph_removed(graph))

    def session_closed(self) -> None:
        with self.lock, ExitStack() as every:
            for listener in self._listeners:
                every.callback(listener.session_closed)
            self._listeners = []

    def _tell(self, event: Callable[[SessionListener], None]) -> None:
        with self.lock:
            for listener in self._listeners:
                event(listener)


def file_stem(session_id: int, graph: GraphView) -> str:
    """The start of the name of each file that a session writes for the graph."""
    return f"{safe_stem(graph.name)}_{session_id}_{graph.graph_id}"


class _DebugFiles(SessionListener):
    """Writes the files that `ge.opDebugLevel` keeps."""

    def __init__(self, session: SessionView) -> None:
        self._session = session

    def graph_built(self, build: GraphBuild) -> None:
        options = build.graph.options
        if not options.op_debug_level:
            return
        plan = {
            "graph": build.graph.name,
            "soc": self._session.soc.name,
            "saturation_mode": int(self._session.saturation_mode),
            "nodes": {name: asdict(node) for name, node in build.plan.items()},
        }
        files = {
            "plan.json": json.dumps(plan, indent=2, default=str).encode(),
            "onnx": build.rewritten_model().SerializeToString(),
        }
        if options.op_debug_level == 2:
            files["source.onnx"] = build.source_model().SerializeToString()
        folder = options.debug_dir / "kernel_meta"
        make_folder(folder)
        stem = file_stem(self._session.session_id, build.graph)
        for suffix, content in files.items():
            with atomic_write(folder / f"{stem}.{suffix}") as file:
                file.write(content)
