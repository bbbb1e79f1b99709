"""Finds the conflicts in a log of global memory, with array operations on bounded pieces."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npucore.checks.races.global_log import Role, Source, StorageLog
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Atomic
from npucore.contract.layout import Layout
from npucore.numerics.dtypes import Array

# About how many rows, runs or pieces of runs are worked on at once.
_BATCH = 1 << 17
# A mode is one of these, or a higher number for each kind of atomic write. REST is the part of a
# cache line that is written back unchanged, which can only undo another write.
READ, WRITE, REST = 0, 1, 2
MODES = 3 + len(Atomic)
CONFLICTS = ~np.eye(MODES, dtype=bool)
CONFLICTS[WRITE, WRITE] = True
CONFLICTS[READ, REST] = CONFLICTS[REST, READ] = False


class Pieces(NamedTuple):
    """`rows` touch the pieces with these `numbers`. Both are sorted: by piece, then by stamp."""

    rows: Array
    numbers: Array
    # Piece n holds the bytes from edge n up to the next.
    edges: Array


def races_within_cores(log: StorageLog) -> Iterator[tuple[int, int, int]]:
    """For each pair of sources that race on a core: the first such rows, and how often they do.

    A row is checked against the latest conflicting row of each pipe. If that one is done, so
    are all before it.
    """
    rows = log.rows()
    sources = SourceTable(log.sources)
    for batch in _whole_cores(rows["core"]):
        ordered = rows[batch]
        for pipe, latest in _latest_conflicts(sources, ordered).items():
            later = np.flatnonzero(latest >= 0)
            # A cached store can race only with what was issued while it lay in the cache.
            lane = np.where(sources.stores[ordered["source"][later]], Pipe.S, pipe)
            later = later[ordered["stamp"][latest[later]] > ordered["clock"][later, lane]]
            earlier = latest[later]
            source = ordered["source"].astype(np.int64)
            pairs = source[earlier] * len(log.sources) + source[later]
            _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
            for first, count in zip(firsts, counts, strict=True):
                yield int(batch[earlier[first]]), int(batch[later[first]]), int(count)


def _whole_cores(cores: Array) -> list[Array]:
    """Row indices by core and then by stamp, in batches that split no core."""
    order = np.argsort(cores, kind="stable")
    ranked = cores[order]
    # Every launch comes here, and np.unique's first call imports numpy.ma.
    cuts = set(ranked.searchsorted(ranked[_BATCH::_BATCH]).tolist())
    return np.split(order, sorted(cuts - {0}))


class SourceTable:
    """A log's sources as columns, with the runs of all their layouts laid end to end."""

    def __init__(self, sources: list[Source]) -> None:
        self.channel = np.array(
            [source.pipe * MODES + _mode(source) for source in sources], np.int8
        )
        self.cached = np.array([source.role.cached for source in sources])
        self.stores = np.array([source.role is Role.STORE for source in sources])
        self.shared = np.array([source.role is not Role.PRIVATE for source in sources])
        self.floor = np.array([source.region.start for source in sources])
        self.ceiling = np.array([source.region.stop for source in sources])
        self.span = int(self.ceiling.max())
        # The first run stands for every access without a layout.
        end = self.span + 1
        starts, stops = [np.array([0])], [np.array([end])]
        places: dict[Layout | None, int] = {None: 0}
        for source in sources:
            layout = source.layout
            if layout is not None and layout not in places:
                places[layout] = end
                starts.append(layout.runs[0] + end)
                stops.append(layout.runs[1] + end)
                end += layout.extent
        self.place = np.array([places[source.layout] for source in sources])
        self.run_starts, self.run_stops = np.concatenate(starts), np.concatenate(stops)


def _mode(source: Source) -> int:
    if source.atomic is not None:
        return REST + 1 + list(Atomic).index(source.atomic)
    if source.role is Role.REST_OF_LINE:
        return REST
    return WRITE if source.writes else READ


class Sweep:
    """Cuts the bytes for which rows may conflict into pieces that no row touches in part."""

    def __init__(self, sources: SourceTable, rows: Array, *, between_cores: bool) -> None:
        self._sources = sources
        source = rows["source"]
        self._cores = rows["core"] if between_cores else None
        # Within cores, each gets its own stretch of addresses, so that they never meet.
        shift = 0 if between_cores else rows["core"].astype(np.int64) * sources.span
        self._writes = (sources.channel % MODES != READ)[source]
        self._start = np.maximum(rows["start"], sources.floor[source]) + shift
        self._stop = np.minimum(rows["stop"], sources.ceiling[source]) + shift
        if between_cores:
            self._stop[~sources.shared[source]] = 0
        # Added to an address, this gives its place among the runs of the row's layout.
        place = sources.place[source]
        self._to_runs = np.where(place, place - rows["start"] - shift, -self._start)

    def narrow(self, spans: dict[int, tuple[int, int]]) -> None:
        """Let each of these rows count only for some bytes."""
        if spans:
            rows, (starts, stops) = np.array(list(spans)), np.array(list(spans.values())).T
            self._start[rows] = np.maximum(self._start[rows], starts)
            self._stop[rows] = np.minimum(self._stop[rows], stops)

    def pieces(self) -> Iterator[Pieces]:
        windows = [(np.flatnonzero(self._start < self._stop), 0, int(self._stop.max()))]
        while windows:
            rows, low, high = windows.pop()
            starts = np.maximum(self._start[rows], low)
            stops = np.minimum(self._stop[rows], high)
            if len(rows) > _BATCH:
                middle = int(np.median(starts))
                below, above = rows[starts < middle], rows[stops > middle]
                if max(len(below), len(above)) < 0.8 * len(rows):
                    windows += [(below, low, middle), (above, middle, high)]
                    continue
            rows, starts, stops = self._contested(rows, starts, stops)
            if not len(rows):
                continue
            pieces = self._cut(rows, starts, stops)
            if pieces is None:
                low, high = int(starts.min()), int(stops.max())
                middle = (low + high) // 2
                windows += [(rows, low, middle), (rows, middle, high)]
            elif len(pieces.rows):
                yield pieces

    def _contested(self, rows: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
        """The ranges that overlap another, in a cluster with a write. Streaming leaves none."""
        order = np.flatnonzero(starts < stops)
        if not order.size:
            return order, order, order
        order = order[np.argsort(starts[order], kind="stable")]
        reach = np.maximum.accumulate(stops[order])
        cluster = np.r_[0, np.cumsum(starts[order[1:]] >= reach[:-1])]
        contested = np.bincount(cluster, self._writes[rows[order]]) > 0
        if self._cores is None:
            contested &= np.bincount(cluster) > 1
        else:
            cores = self._cores[rows[order]]
            mixed = (cores[1:] != cores[:-1]) & (cluster[1:] == cluster[:-1])
            contested &= np.bincount(cluster, np.r_[False, mixed]) > 0
        kept = np.sort(order[contested[cluster]])
        return rows[kept], starts[kept], stops[kept]

    def _cut(self, rows: Array, starts: Array, stops: Array) -> Pieces | None:
        """The pieces of these ranges, unless there are too many."""
        limit = max(_BATCH, 2 * len(rows))
        sources, to_runs = self._sources, self._to_runs[rows]
        first = sources.run_stops.searchsorted(starts + to_runs, "right")
        counts = sources.run_starts.searchsorted(stops + to_runs) - first
        if counts.sum() > limit:
            return None
        which, runs = spread(first, counts)
        rows, starts, stops = self._contested(
            rows[which],
            np.maximum(sources.run_starts[runs] - to_runs[which], starts[which]),
            np.minimum(sources.run_stops[runs] - to_runs[which], stops[which]),
        )
        edges = np.unique(np.r_[starts, stops])
        first = edges.searchsorted(starts)
        counts = edges.searchsorted(stops) - first
        if counts.sum() > limit:
            return None
        which, numbers = spread(first, counts)
        order = np.argsort(numbers, kind="stable")
        return Pieces(rows[which[order]], numbers[order], edges)


def _latest_conflicts(sources: SourceTable, batch: Array) -> dict[Pipe, Array]:
    """By pipe: for each row, the latest earlier row of its core that it conflicts with, or -1."""
    latest: dict[Pipe, Array] = {}
    for rows, pieces, _ in Sweep(sources, batch, between_cores=False).pieces():
        places, stamps, source = np.arange(len(rows)), batch["stamp"][rows], batch["source"][rows]
        channels, cached = sources.channel[source], sources.cached[source]
        # Looking back from an instruction's first row keeps it from conflicting with itself.
        opens = np.r_[True, (pieces[1:] != pieces[:-1]) | (stamps[1:] != stamps[:-1])]
        opening = np.maximum.accumulate(np.where(opens, places, 0))
        # The cache's traffic is over when its row is made, and agrees with the scalar unit.
        for channel in np.unique(channels[~cached]).tolist():
            pipe, mode = divmod(channel, MODES)
            seen = np.maximum.accumulate(np.where((channels == channel) & ~cached, places, -1))
            previous = np.r_[-1, seen][opening]
            conflicts = (previous >= 0) & (pieces[previous] == pieces)
            conflicts &= CONFLICTS[mode][channels % MODES]
            if pipe == Pipe.S:
                conflicts &= ~cached
            found = latest.setdefault(Pipe(pipe), np.full(len(batch), -1))
            np.maximum.at(found, rows[conflicts], rows[previous[conflicts]])
    return latest


def spread(first: Array, counts: Array) -> tuple[Array, Array]:
    """Every number of the ranges `first : first + counts`, after the index of its range."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (first - np.cumsum(counts) + counts)[which]
