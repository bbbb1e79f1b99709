"""Profiling as a plugin: it watches through the hooks, and loads nothing until asked."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from npucore.contract.launch import LaunchView
from npucore.contract.observer import Observer
from npucore.contract.sessions import (
    GraphBuild,
    GraphRun,
    GraphView,
    NodeValues,
    SessionListener,
    SessionView,
)
from npucore.hookspecs import hookimpl
from npucore.profile._active import collectors, node_kernels

if TYPE_CHECKING:
    from npucore.profile._graphs import SessionProfiler


@hookimpl
def npucore_observer(launch: LaunchView) -> Observer | None:
    # A custom op's launch is part of its graph's timeline, and must not count twice.
    if (node := launch.options.node) is not None:
        kernels = node_kernels.get()
        return None if kernels is None else kernels.timer(launch, node)
    if not collectors:
        return None
    from npucore.profile._collector import timer_for

    return timer_for(launch, tuple(collectors))


@hookimpl
def npucore_session_listener(session: SessionView) -> SessionListener:
    return _Listener(session)


class _Listener(SessionListener):
    """Stands in for the profiler of a session until one of its runs is to be timed."""

    serves = frozenset({"profiling"})

    def __init__(self, session: SessionView) -> None:
        self._session = session
        self._profiler: SessionProfiler | None = None

    def nodes_wanted(self, build: GraphBuild, step: int) -> Collection[str]:
        node_kernels.set(None)
        if self._profiler is None:
            if build.graph.options.profiling is None and not collectors:
                return ()
            from npucore.profile._graphs import SessionProfiler

            self._profiler = SessionProfiler(self._session)
        return build.plan if self._profiler.begin(build, tuple(collectors)) else ()

    def node_ran(self, build: GraphBuild, step: int, values: NodeValues) -> None:
        if self._profiler is not None:
            self._profiler.add(values)

    def graph_ran(self, run: GraphRun) -> None:
        node_kernels.set(None)
        if self._profiler is not None:
            self._profiler.end(run)

    def graph_removed(self, graph: GraphView) -> None:
        if self._profiler is not None:
            self._profiler.finish(graph)

    def session_closed(self) -> None:
        if self._profiler is not None:
            self._profiler.finish_all()
