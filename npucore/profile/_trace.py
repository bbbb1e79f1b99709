"""Timelines as Chrome trace JSON, one after another."""

import json
import linecache
import os
import threading
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

from npucore.contract.findings import Site
from npucore.profile._collector import Collector
from npucore.profile._timeline import Arrow, Slice, Timeline, Track
from npucore.profile._totals import STREAM, track_order
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write, is_stream

FORMAT = 1
LABEL = "Times are estimates from npucore's model of the SoC, not measurements on a card."
# The process and the two threads that hold whole runs and their marks.
_OVERVIEW, _RUNS, _MARKS = 1, 2, 3

Event = dict[str, Any]
# Nanoseconds, which is as fine as Perfetto reads. Whole ones keep neighbours from overlapping.
Span = tuple[int, int]
Placed = tuple[Slice, Span]
# Microseconds by which two equal times may differ after float arithmetic.
_SLACK = 1e-6
# Between writes, for each slice: some twenty times what writing one takes.
_PAUSE_SECONDS = 0.0005
_LEAST_SLICES = 100


def write_trace(collector: Collector, path: PathName, *, finished: bool = True) -> None:
    timelines = list(collector.timelines)
    about = {
        "generator": "npucore",
        "format": FORMAT,
        "estimated": True,
        "description": LABEL,
        "socs": list(dict.fromkeys(soc for _, soc, _ in list(collector.totals))),
        "finished": finished,
        "dropped_slices": collector.dropped,
        "notes": collector.notes,
    }
    encode = json.JSONEncoder(separators=(",", ":"), default=str).encode
    with atomic_write(path) as file:
        file.write(b'{"traceEvents":[')
        for index, event in enumerate(_Trace(timelines).events()):
            file.write(f"{',' if index else ''}\n{encode(event)}".encode())
        file.write(f'\n],"displayTimeUnit":"ns","otherData":{encode(about)}}}\n'.encode())


class TraceFile:
    """Written at once, as timelines arrive and at the end, so that a killed run leaves its own."""

    def __init__(self, collector: Collector, path: PathName) -> None:
        self.collector, self.path = collector, path
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._written = time.monotonic()
        if not is_stream(path):
            with suppress(UsageError):  # `finish` will say so, if it lasts
                write_trace(collector, path, finished=False)
            collector.on_change = self._checkpoint

    def finish(self, *, is_whole: bool = True) -> None:
        if os.getpid() == self._process:  # and not a forked child
            with self._lock:
                self._written = float("inf")
                write_trace(self.collector, self.path, finished=is_whole)

    def _checkpoint(self) -> None:
        if os.getpid() != self._process:
            return
        with self._lock, suppress(UsageError):
            pause = _PAUSE_SECONDS * max(_LEAST_SLICES, self.collector.held)
            if time.monotonic() >= self._written + pause:
                write_trace(self.collector, self.path, finished=False)
                self._written = time.monotonic()


class _Trace:
    """A core is a process, and each of its pipes a thread."""

    def __init__(self, timelines: Sequence[Timeline]) -> None:
        self._timelines = timelines
        self._flows = count(1)
        self._source = cache(_source)
        self._tracks: defaultdict[str, set[Track]] = defaultdict(set)
        for timeline in timelines:
            self._tracks[timeline.soc].update(piece.track for piece in timeline.slices)
        self._ids: dict[tuple[str, Track], Event] = {}
        self._filled: defaultdict[tuple[str, Track], int] = defaultdict(int)

    def events(self) -> Iterator[Event]:
        yield from self._names()
        origin = 0
        for timeline in self._timelines:
            yield from self._run(timeline, origin)
            origin += _ns(timeline.duration)

    def _names(self) -> Iterator[Event]:
        yield from _named("process", "npucore: estimated times", _OVERVIEW)
        yield from _named("thread", "launches and graph runs", _OVERVIEW, _RUNS)
        if any(timeline.marks for timeline in self._timelines):
            yield from _named("thread", "training points", _OVERVIEW, _MARKS)
        # One series for both, since Perfetto takes equal numbers for a process's main thread.
        numbers = count(_MARKS + 1)
        for soc, tracks in self._tracks.items():
            core, pid = None, 0
            for track in sorted(tracks, key=track_order):
                if track.core != core:
                    core, pid = track.core, next(numbers)
                    name = core if len(self._tracks) == 1 else f"{soc} {core}"
                    yield from _named("process", name, pid)
                self._ids[soc, track] = {"pid": pid, "tid": (tid := next(numbers))}
                yield from _named("thread", track.pipe, pid, tid)

    def _run(self, timeline: Timeline, origin: int) -> Iterator[Event]:
        about: Event = {"soc": timeline.soc, "estimated": True}
        if timeline.step is not None:
            about["step"] = timeline.step
        if timeline.dropped:
            about["dropped_slices"] = timeline.dropped
        if timeline.failed:
            about["failed"] = True
        kind = "launch" if timeline.step is None else "graph"
        whole = _slice(timeline.name, kind, (origin, origin + _ns(timeline.duration)), about)
        yield whole | {"pid": _OVERVIEW, "tid": _RUNS}
        for mark in timeline.marks:
            moment = {"ph": "i", "s": "t", "ts": (origin + _ns(mark.time)) / 1000}
            yield moment | {"name": mark.name, "cat": "point", "pid": _OVERVIEW, "tid": _MARKS}

        rows: defaultdict[Track, list[Placed]] = defaultdict(list)
        for piece in sorted(timeline.slices, key=lambda piece: piece.start):
            span = self._place((timeline.soc, piece.track), piece, origin)
            rows[piece.track].append((piece, span))
            details = {**self._source(piece.site), **(piece.details or {})}
            kind = "node" if piece.track.core == STREAM else "instruction"
            yield _slice(piece.name, kind, span, details) | self._ids[timeline.soc, piece.track]
        for arrow in timeline.arrows:
            if ends := _ends(arrow, rows[arrow.source], rows[arrow.target]):
                flow = {"name": arrow.name, "cat": "flag", "id": next(self._flows)}
                sent, received = ({"ts": end / 1000} for end in ends)
                yield {"ph": "s", **flow, **sent, **self._ids[timeline.soc, arrow.source]}
                target = self._ids[timeline.soc, arrow.target]
                yield {"ph": "f", "bp": "e", **flow, **received, **target}

    def _place(self, row: tuple[str, Track], piece: Slice, origin: int) -> Span:
        """At least 1 ns: Perfetto nests an empty slice in the next, and gives it its arrows."""
        start = max(origin + _ns(piece.start), self._filled[row])
        self._filled[row] = stop = max(origin + _ns(piece.stop), start + 1)
        return start, stop


def _ends(arrow: Arrow, source: list[Placed], target: list[Placed]) -> tuple[int, int] | None:
    """A moment in the last slice before the flag, and one in the first slice after it.

    A viewer binds each end of an arrow to the slice that encloses it, and drops one in a gap.
    """
    before = bisect_right(source, arrow.sent + _SLACK, key=lambda placed: placed[0].stop) - 1
    after = bisect_left(target, arrow.received - _SLACK, key=lambda placed: placed[0].start)
    if before < 0 or after == len(target):
        return None
    (_, cause), (_, effect) = source[before], target[after]
    head = min(effect[0] + 1, effect[1] - 1)
    tail = min(cause[1], head) - 1
    return (tail, head) if tail >= cause[0] else None


def _slice(name: str, kind: str, span: Span, details: Event) -> Event:
    times = {"ts": span[0] / 1000, "dur": (span[1] - span[0]) / 1000}
    return {"ph": "X", "name": name, "cat": kind, **times, "args": details}


def _named(what: str, name: str, pid: int, tid: int = 0) -> Iterator[Event]:
    head = {"ph": "M", "pid": pid, "tid": tid}
    yield head | {"name": f"{what}_name", "args": {"name": name}}
    yield head | {"name": f"{what}_sort_index", "args": {"sort_index": tid or pid}}


def _source(site: Site | None) -> Event:
    if site is None:
        return {}
    return {"file": site[0], "line": site[1], "code": linecache.getline(*site).strip()[:200]}


def _ns(microseconds: float) -> int:
    return round(microseconds * 1000)
