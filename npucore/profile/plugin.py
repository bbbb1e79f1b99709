"""Profiling as a plugin: it watches through the hooks, and loads nothing until asked."""

import warnings
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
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
from npucore.support.files import claim_numbered, explained, safe_stem

if TYPE_CHECKING:
    from npucore.profile._steps import Step
    from npucore.profile._trace import TraceFile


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
    """Times a session's runs, for a graph's own trace file and for whatever else is collecting."""

    serves = frozenset({"profiling"})

    def __init__(self, session: SessionView) -> None:
        self._session = session
        # By identity: a removed graph may still have runs queued when its id is used again.
        self._files: dict[int, TraceFile] = {}
        self._step: Step | None = None

    def nodes_wanted(self, build: GraphBuild, step: int) -> Collection[str]:
        node_kernels.set(None)
        graph, self._step = build.graph, None  # the step before may have failed
        options, listening = graph.options.profiling, list(collectors)
        if options is not None and options.output is not None:
            if id(graph) not in self._files:
                self._files[id(graph)] = _new_trace(options.output, graph.name)
            listening.append(self._files[id(graph)].collector)
        if listening:
            from npucore.profile._collector import rates_for
            from npucore.profile._steps import Step

            if rates := rates_for(self._session, listening):
                self._step = Step(build, self._session.soc, rates, listening)
        return build.plan if self._step else ()

    def node_ran(self, build: GraphBuild, step: int, values: NodeValues) -> None:
        if self._step is not None:
            self._step.add(values)

    def graph_ran(self, run: GraphRun) -> None:
        node_kernels.set(None)
        step, self._step = self._step, None
        if step is not None:
            step.finish(run)

    def graph_removed(self, graph: GraphView) -> None:
        if file := self._files.pop(id(graph), None):
            _finish(file)

    def session_closed(self) -> None:
        with ExitStack() as every:
            while self._files:
                every.callback(_finish, self._files.popitem()[1])


def _new_trace(folder: Path, graph: str) -> "TraceFile":
    from npucore.profile._collector import Collector
    from npucore.profile._trace import TraceFile

    form = safe_stem(graph) + ".{}.trace.json"
    with explained(f"cannot write a trace in {folder}"):
        path = claim_numbered(folder, form, lambda path: path.touch(exist_ok=False))
    return TraceFile(Collector(), path)


def _finish(file: "TraceFile") -> None:
    file.finish()
    for note in file.collector.notes:
        warnings.warn(f"{Path(file.path).name}: {note}", RuntimeWarning, stacklevel=2)
