"""`Session`: graphs under ids, their shared variables, and their runs."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from types import MappingProxyType
from typing import Self

from npucore.contract.graph import CustomOp
from npucore.contract.hardware import SaturationMode
from npucore.contract.sessions import GraphRun, GraphView, SessionView
from npucore.device import current_device
from npucore.device.scopes import current_scope
from npucore.graph._compile import Compiled, precision_for
from npucore.graph._custom import by_type
from npucore.graph._events import Events, file_stem
from npucore.graph._graph import Graph
from npucore.graph._messages import note_error, noting_errors, warn
from npucore.graph._model import Feeds
from npucore.graph._options import EXCEPTION_DUMP, TUNING_PATH, OptionMap, Settings
from npucore.graph._queue import RunQueue
from npucore.graph._runtime import active_runtime
from npucore.graph._values import Arrays
from npucore.graph._variables import Variables
from npucore.numerics.dtypes import Array
from npucore.support.errors import NpuError, Status, UsageError

Callback = Callable[[int, Arrays], object]

SUCCESS = 0
MAX_GRAPH_ID = 2**32 - 1


@dataclass(eq=False)
class _Entry:
    graph: Graph
    settings: Settings
    view: GraphView
    compiled: Compiled | None = None
    changed_variable: str | None = None
    steps: int = 0
    # The session's table holds it once, and so does each run that has not ended.
    holders: int = 1


class Session:
    """Runs graphs, one at a time, and holds their variables. Safe to use from many threads.

    It runs on the device of the enclosing `with Device` block, or else on the runtime's, and keeps
    the saturation mode that the device has now. `options` override the runtime's.
    """

    def __init__(
        self, options: OptionMap | None = None, *, custom_ops: Iterable[CustomOp] = ()
    ) -> None:
        with noting_errors():
            self._runtime = runtime = active_runtime()
            self._settings = runtime._settings.overridden(options)
            scope = current_scope()
            device = current_device() if scope.is_block else runtime.device
            self._device = device.snapshot()
            dump = self._settings.with_exception_dump(device.options.dump)
            self._device.options = replace(device.options, dump=dump)
            precision_for(self._settings, self._device)
            self._custom_ops = tuple(by_type(custom_ops).values())
            self.session_id = next(runtime._session_ids)
            self._entries: dict[int, _Entry] = {}
            self._built: set[_Entry] = set()
            self._variables = Variables()
            self._queue = RunQueue(f"npucore-session-{self.session_id}")
            # `_table` is held only briefly, and `_running` for a whole run.
            self._table = threading.Lock()
            self._running = threading.RLock()
            self._closing = self._closed = False
            view = SessionView(
                session_id=self.session_id,
                soc=device.soc,
                device_id=scope.device_id if scope.is_block else runtime._device_id,
                saturation_mode=self.saturation_mode,
                options=self._settings.for_plugins,
                hooks=device.chip.hooks,
                dump=dump,
            )
            self._events = Events(view)
            runtime._adopt(self._queue, self.close)

    def __repr__(self) -> str:
        return f"<Session {self.session_id} on {self._device.soc.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self._queue.cancel()
        self.close()

    @property
    def saturation_mode(self) -> SaturationMode:
        """The mode that the device had when this session was created."""
        return self._device.saturation_mode

    @property
    def variables(self) -> Mapping[str, Array]:
        """The variables of the graphs compiled so far, as the last run left them. Read-only."""
        return MappingProxyType(self._variables.values)

    @noting_errors()
    def add_graph(self, graph_id: int, graph: Graph, options: OptionMap | None = None) -> None:
        """Register a graph, to be compiled at its first run. An id in use keeps its first graph."""
        graph_id = _checked_id(graph_id)
        if not isinstance(graph, Graph):
            raise UsageError(
                f"add_graph takes a Graph, not {type(graph).__name__}; "
                "make one with Graph.load or Graph.from_onnx",
                Status.GE_FAILED,
            )
        settings = self._settings.overridden(options)
        if settings.get(EXCEPTION_DUMP, 0) != self._settings.get(EXCEPTION_DUMP, 0):
            message = f"{EXCEPTION_DUMP} is an option of the runtime or a session, not of a graph"
            raise UsageError(message, Status.GE_PARAM_INVALID)
        precision_for(settings, self._device)
        if settings.has_idle_profiling:
            warn("the profiling options have no effect unless ge.exec.profilingMode is 1")
        view = GraphView(graph_id=graph_id, name=graph.name, options=settings.for_plugins)
        # Held so that no listener hears of a run before it hears of the graph.
        with self._events.lock:
            with self._table:
                self._require_open()
                if not (taken := graph_id in self._entries):
                    self._require_new(graph)
                    self._entries[graph_id] = _Entry(graph, settings, view)
            if not taken:
                self._events.graph_added(view)
        if taken:
            warn(f"graph {graph_id} exists already and stays; remove it first to replace it")

    @noting_errors()
    def remove_graph(self, graph_id: int) -> None:
        """Free an id at once. Runs of its graph that are queued still happen; variables stay."""
        with self._table:
            entry = self._find(graph_id, Status.GE_FAILED)
            del self._entries[graph_id]
        self._release(entry)

    @noting_errors()
    def is_graph_need_rebuild(self, graph_id: int) -> bool:
        """Whether the id is unknown, its graph is not compiled yet, or a variable changed dtype."""
        entry = self._entries.get(_checked_id(graph_id))
        return entry is None or entry.compiled is None or entry.changed_variable is not None

    @noting_errors()
    def run_graph(self, graph_id: int, inputs: Feeds = ()) -> Arrays:
        """Run a graph on this thread, after the runs that are queued, and return its outputs."""
        with self._table:
            entry = self._find(graph_id, Status.GE_FAILED)
            entry.holders += 1
        try:
            feeds = entry.graph.check_feeds(inputs)
            self._queue.wait()
            return self._run(entry, feeds, Status.GE_FAILED)
        finally:
            self._release(entry)

    @noting_errors()
    def run_graph_async(
        self, graph_id: int, inputs: Feeds = (), callback: Callback | None = None
    ) -> Future[Arrays]:
        """Queue a run on a copy of the inputs. Runs happen in the order in which they are queued.

        `callback(status, outputs)` is called once, before the future is done: with 0 and the
        outputs, or with an error's status and an empty dict.
        """
        if callback is not None and not callable(callback):
            raise UsageError(f"the callback must be callable, not {type(callback).__name__}")
        try:
            with self._table:
                entry = self._find(graph_id, Status.GE_GRAPH_NOT_EXIST)
        except NpuError as error:
            if error.status == Status.GE_GRAPH_NOT_EXIST:
                _call(callback, error.status, {})
            raise
        feeds: Arrays | NpuError
        try:
            feeds = deepcopy(entry.graph.check_feeds(inputs))
        except NpuError as error:
            feeds = error
        with self._table:
            self._require_open()
            if not (removed := self._entries.get(graph_id) is not entry):
                future = self._queue.submit(partial(self._run_queued, entry, feeds, callback))
                entry.holders += 1
        if removed:  # by another thread, while the inputs were being copied
            return self.run_graph_async(graph_id, inputs, callback)
        future.add_done_callback(self._on_cancel(entry, callback))
        return future

    def close(self) -> None:
        """Finish the queued runs, then drop the graphs and the variables. Repeatable."""
        with self._table:
            self._closing = True
        self._queue.close()
        with self._running:
            if self._closed:
                return
            self._closed = True
            with self._table:
                entries, self._entries = self._entries, {}
            self._variables = Variables()
            self._runtime._forget(self._queue)
            try:
                for entry in entries.values():
                    self._release(entry)
            finally:
                self._events.session_closed()

    def _require_open(self) -> None:
        if self._closing:
            raise _closed()

    def _require_new(self, graph: Graph) -> None:
        for other_id, other in self._entries.items():
            if other.graph is graph:
                message = f"this Graph object is in the session already, as graph {other_id}"
                raise UsageError(message, Status.GE_FAILED)

    def _find(self, graph_id: int, status: Status) -> _Entry:
        self._require_open()
        if (entry := self._entries.get(_checked_id(graph_id))) is None:
            raise UsageError(f"the session has no graph {graph_id}", status)
        return entry

    def _release(self, entry: _Entry) -> None:
        with self._table:
            entry.holders -= 1
            if entry.holders:
                return
            self._built.discard(entry)
        entry.compiled = None
        self._events.graph_removed(entry.view)

    def _on_cancel(
        self, entry: _Entry, callback: Callback | None
    ) -> Callable[[Future[Arrays]], None]:
        # A future never drops its callbacks, and must not keep the graph's weights with them.
        waiting = [(entry, callback)]

        def done(future: Future[Arrays]) -> None:
            entry, callback = waiting.pop()
            if future.cancelled():
                self._release(entry)
                _call(callback, Status.GE_FAILED, {})

        return done

    def _run_queued(
        self, entry: _Entry, feeds: Arrays | NpuError, callback: Callback | None
    ) -> Arrays:
        try:
            try:
                if isinstance(feeds, NpuError):
                    raise feeds
                outputs = self._run(entry, feeds, Status.GE_PARAM_INVALID)
            finally:
                self._release(entry)
        except BaseException as error:
            note_error(error)
            _call(callback, error.status if isinstance(error, NpuError) else Status.GE_FAILED, {})
            raise
        _call(callback, SUCCESS, outputs)
        return outputs

    def _run(self, entry: _Entry, feeds: Arrays, stale_status: Status) -> Arrays:
        with self._running, self._device:
            if self._closed:
                raise _closed()
            if entry.changed_variable is not None:
                raise UsageError(
                    f"graph {entry.view.graph_id} must be removed and added again: another graph "
                    f"has changed the dtype of the variable {entry.changed_variable!r}",
                    stale_status,
                )
            graph, compiled = entry.graph, entry.compiled or self._compile(entry)
            variables = self._variables.read(graph.variables)
            started = time.perf_counter()
            given, replay = feeds | variables, compiled.replay(entry.steps)
            values, findings = compiled.run(given, replay, self._events)
            seconds = time.perf_counter() - started
            assigned = {name: values[value] for name, value in graph.assignments.items()}
            following = self._variables.after(assigned)
            outputs = {output.name: values[output.name] for output in graph.outputs}
            if entry.steps == 0 and entry.settings.tunes:
                self._tune(entry, compiled, feeds, variables)
            self._events.graph_ran(
                GraphRun(
                    build=compiled.build,
                    step=entry.steps,
                    inputs=feeds,
                    outputs=outputs,
                    findings=findings,
                    seconds=seconds,
                    trace=partial(compiled.program.trace, given, replay=replay),
                )
            )
            self._variables.values = following
            entry.steps += 1
            return outputs

    def _compile(self, entry: _Entry) -> Compiled:
        compiled = Compiled(entry.graph, entry.view, entry.settings, self._device, self._custom_ops)
        changed = self._variables.declare(entry.graph.variables)
        with self._table:
            for other in self._built:
                if shared := changed.intersection(other.graph.variables):
                    other.changed_variable = min(shared)
        self._events.graph_built(compiled.build)
        with self._table:
            self._built.add(entry)
        entry.compiled = compiled
        return compiled

    def _tune(self, entry: _Entry, compiled: Compiled, feeds: Arrays, variables: Arrays) -> None:
        try:
            keep = compiled.search_keep_list(feeds, variables)
        except NpuError as error:
            warn(f"graph {entry.view.graph_id} ran, but could not be tuned: {error}")
            return
        if keep is not None:
            name = f"{file_stem(self.session_id, entry.view)}.keep_dtype.cfg"
            self._runtime._keep_for_finalizer(entry.settings.get(TUNING_PATH) / name, keep)


def _checked_id(graph_id: object) -> int:
    if isinstance(graph_id, Integral) and 0 <= int(graph_id) <= MAX_GRAPH_ID:
        return int(graph_id)
    shown = repr(graph_id)[:80]
    message = f"a graph id must be a whole number from 0 to {MAX_GRAPH_ID}, not {shown}"
    raise UsageError(message, Status.GE_PARAM_INVALID)


def _closed() -> NpuError:
    return UsageError("the session is closed, or its runtime was finalized", Status.GE_FAILED)


def _call(callback: Callback | None, status: int, outputs: Arrays) -> None:
    if callback is not None:
        try:
            callback(status, outputs)
        except Exception:
            logging.getLogger("npucore").exception("npucore: a run's callback raised")
