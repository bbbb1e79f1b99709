"""Times a session's runs, for a graph's own trace file and for whatever else is collecting."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from npucore.contract.sessions import GraphBuild, GraphRun, GraphView, NodeValues, SessionView
from npucore.profile._checkpoints import TraceFile
from npucore.profile._collector import Collector, rates_for
from npucore.profile._steps import Step
from npucore.support.files import explained, safe_stem


class SessionProfiler:
    def __init__(self, session: SessionView) -> None:
        self._session = session
        # By identity: a removed graph may still have runs queued when its id is used again.
        self._files: dict[int, TraceFile] = {}
        self._step: Step | None = None
        self._collectors: list[Collector] = []

    def begin(self, build: GraphBuild, others: Sequence[Collector]) -> bool:
        """Start a step, in place of any that has failed, and say whether it is timed."""
        graph, self._step = build.graph, None
        options = graph.options.profiling
        if options is not None and options.output is not None and id(graph) not in self._files:
            self._files[id(graph)] = TraceFile(Collector(), _claim(options.output, graph.name))
        file = self._files.get(id(graph))
        self._collectors = [*others, *([file.collector] if file else [])]
        if self._collectors and (rates := rates_for(self._session, self._collectors)):
            room = max(collector.room for collector in self._collectors)
            self._step = Step(build, self._session.soc, rates, room, self._note)
        return self._step is not None

    def add(self, values: NodeValues) -> None:
        if self._step is not None:
            self._step.add(values)

    def end(self, run: GraphRun) -> None:
        if self._step is not None:
            timeline, self._step = self._step.timeline(run), None
            for collector in self._collectors:
                collector.add(timeline)

    def _note(self, text: str) -> None:
        for collector in self._collectors:
            collector.note(text)

    def finish(self, graph: GraphView) -> None:
        if file := self._files.pop(id(graph), None):
            _finish(file)

    def finish_all(self) -> None:
        with ExitStack() as every:
            while self._files:
                every.callback(_finish, self._files.popitem()[1])


def _finish(file: TraceFile) -> None:
    file.finish()
    for note in file.collector.notes:
        warnings.warn(f"{Path(file.path).name}: {note}", RuntimeWarning, stacklevel=2)


def _claim(folder: Path, name: str) -> Path:
    """The first file name that no other graph, session or process has taken."""
    stem = safe_stem(name)
    with explained(f"cannot write a trace in {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            with suppress(FileExistsError):
                (path := folder / f"{stem}.{number}.trace.json").touch(exist_ok=False)
                break
    return path
