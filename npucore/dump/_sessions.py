"""The listener that dumps a session's graphs. It loads the writers only if one is wanted."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from npucore.contract.dump_config import DumpConfig, DumpEntry
from npucore.contract.sessions import (
    DumpOptions,
    GraphBuild,
    GraphRun,
    GraphView,
    NodeValues,
    SessionListener,
    SessionView,
)
from npucore.dump._selection import MAX_REMARKS, Selection, remark
from npucore.support.errors import NpuError

if TYPE_CHECKING:
    from npucore.dump._graphs import GraphDumps


class SessionDumps(SessionListener):
    """Dumps each graph as its own options say, or else as the device was told to."""

    serves = frozenset({"dump"})

    def __init__(self, session: SessionView) -> None:
        self._session = session
        self._config = session.dump or DumpConfig()
        self._models: set[str | None] = {None}
        # By identity: a removed graph may still have runs queued when its id is used again.
        self._graphs: dict[int, GraphDumps] = {}
        self._failure: Exception | None = None

    def graph_built(self, build: GraphBuild) -> None:
        options = build.graph.options.dump
        if options is not None and options.overflow == "atomic_overflow":
            remark("a graph's nodes have no atomic adds here, so atomic_overflow dumps nothing")
            return
        config = self._config if options is None else _from_options(options, self._config)
        if not config.entries and not config.overflow:
            return
        if options is None:
            self._models.add(build.graph.name)
        # The session itself warns of unknown names in a graph's own options.
        selection = Selection(
            config, build.graph.name, build.plan, remarks_on_unknown=options is None
        )
        for text in selection.remarks[:MAX_REMARKS]:
            remark(f"in the dump of graph {build.graph.name!r}, {text}")
        if selection.nodes or selection.watched:
            from npucore.dump._graphs import GraphDumps

            self._graphs[id(build.graph)] = GraphDumps(config, selection, build, self._session)

    def nodes_wanted(self, build: GraphBuild, step: int) -> Collection[str]:
        self._failure = None
        if dumps := self._graphs.get(id(build.graph)):
            with self._deferring():
                return dumps.begin(step)
        return ()

    def node_ran(self, build: GraphBuild, step: int, values: NodeValues) -> None:
        if self._failure is None:
            with self._deferring():
                self._graphs[id(build.graph)].write(values)

    def graph_ran(self, run: GraphRun) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        """A full disk fails the step only at its end, so that the step's findings are made."""
        try:
            yield
        except (NpuError, OSError) as error:
            self._failure = error

    def graph_removed(self, graph: GraphView) -> None:
        self._graphs.pop(id(graph), None)

    def session_closed(self) -> None:
        built = sorted(name for name in self._models if name is not None)
        entries = self._config.entries
        if built and entries and not any(entry.model in self._models for entry in entries):
            names = ", ".join(map(repr, built[:MAX_REMARKS]))
            remark(f"no model_name in dump_list names a graph of this session, which ran {names}")


def _from_options(options: DumpOptions, run: DumpConfig) -> DumpConfig:
    config = DumpConfig(path=options.path, started=run.started, run_id=run.run_id)
    if options.overflow is not None:
        return replace(config, overflow=True, mode="all")
    entries = (DumpEntry(layers=options.layers),)
    return replace(
        config, entries=entries, mode=options.mode, data=options.data, steps=options.steps
    )
