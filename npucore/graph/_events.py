"""Passes a session's events to the plugins that listen."""

import threading
from collections.abc import Collection
from contextlib import ExitStack

from npucore.contract.sessions import (
    GraphBuild,
    GraphRun,
    GraphView,
    NodeValues,
    SessionListener,
    SessionView,
)
from npucore.graph import _debug
from npucore.graph._messages import warn


class Events(SessionListener):
    """All listeners as one. They hear one event at a time, and none after the session's end."""

    def __init__(self, session: SessionView) -> None:
        self.lock = threading.RLock()
        self._listeners: list[SessionListener] = session.hooks.npucore_session_listener.call_extra(
            [_debug.npucore_session_listener], {"session": session}
        )
        self._served = {feature for listener in self._listeners for feature in listener.serves}
        self._wanted: list[tuple[SessionListener, set[str]]] = []

    def graph_added(self, graph: GraphView) -> None:
        with self.lock:
            for listener in self._listeners:
                listener.graph_added(graph)
        for feature, asked in (
            ("dump", graph.options.dump),
            ("profiling", graph.options.profiling),
        ):
            if asked is not None and feature not in self._served:
                warn(f"no installed plugin acts on the {feature} options, so they write nothing")

    def graph_built(self, build: GraphBuild) -> None:
        with self.lock:
            for listener in self._listeners:
                listener.graph_built(build)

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
        with self.lock:
            for listener in self._listeners:
                listener.graph_ran(run)

    def graph_removed(self, graph: GraphView) -> None:
        with self.lock:
            for listener in self._listeners:
                listener.graph_removed(graph)

    def session_closed(self) -> None:
        with self.lock, ExitStack() as every:
            for listener in self._listeners:
                every.callback(listener.session_closed)
            self._listeners = []
