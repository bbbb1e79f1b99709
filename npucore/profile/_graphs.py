"""Times a session's runs, for a graph's own trace file and for whatever else is collecting."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from npucore.contract.files import explained, safe_stem
from npucore.contract.hardware import Soc
from npucore.contract.sessions import GraphRun, GraphView
from npucore.profile._checkpoints import TraceFile
from npucore.profile._collector import Collector, rates_for
from npucore.profile._steps import Step


class SessionProfiler:
    def __init__(self, soc: Soc) -> None:
        self._soc = soc
        # By identity: a removed graph may still have runs queued when its id is used again.
        self._files: dict[int, TraceFile] = {}

    def time(self, run: GraphRun, others: Sequence[Collector]) -> None:
        graph = run.build.graph
        options = graph.options.profiling
        if options is not None and options.output is not None and id(graph) not in self._files:
            self._files[id(graph)] = TraceFile(Collector(), _claim(options.output, graph.name))
        file = self._files.get(id(graph))
        if not (collectors := [*others, *([file.collector] if file else [])]):
            return

        def note(text: str) -> None:
            for collector in collectors:
                collector.note(text)

        if rates := rates_for(self._soc, collectors):
            room = max(collector.room for collector in collectors)
            timeline = Step(run, self._soc, rates, room, note).timeline()
            for collector in collectors:
                collector.add(timeline)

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
