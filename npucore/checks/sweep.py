"""Finds the conflicts in a log of global memory, with array operations on bounded pieces."""

from collections.abc import Iterator

import numpy as np

from npucore.checks.global_log import Origin, StorageLog
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Atomic
from npucore.contract.layout import Layout
from npucore.numerics.dtypes import Array

# About how many rows, runs or pieces of runs are worked on at once.
_BATCH = 1 << 17
# A mode is one of these, or a higher number for each kind of atomic write.
_READ, _WRITE = 0, 1
_MODES = 2 + len(Atomic)


def races_within_cores(log: StorageLog) -> Iterator[tuple[int, int, int]]:
    """For each pair of origins that race on a core: the first such rows, and how often they do.

    A row is held against the latest conflicting row of each pipe. If that one is finished, so
    are all before it.
    """
    rows = log.rows()
    if not log.written or len(rows) < 2:
        return
    origins = _Origins(log.origins)
    for batch in _whole_cores(rows["core"]):
        ordered = rows[batch]
        for pipe, latest in _Sweep(origins, ordered).latest_conflicts().items():
            later = np.flatnonzero(latest >= 0)
            later = later[ordered["stamp"][latest[later]] > ordered["clock"][later, pipe]]
            earlier = latest[later]
            origin = ordered["origin"].astype(np.int64)
            pairs = origin[earlier] * len(log.origins) + origin[later]
            _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
            for first, count in zip(firsts, counts, strict=True):
                yield int(batch[earlier[first]]), int(batch[later[first]]), int(count)


def _whole_cores(cores: Array) -> list[Array]:
    """Row indices by core and then by stamp, in batches that split no core."""
    order = np.argsort(cores, kind="stable")
    ranked = cores[order]
    cuts = np.unique(ranked.searchsorted(ranked[_BATCH::_BATCH]))
    return np.split(order, cuts[cuts > 0])


class _Origins:
    """A log's origins as columns, with the runs of all their layouts laid end to end."""

    def __init__(self, origins: list[Origin]) -> None:
        self.channel = np.array([origin.pipe * _MODES + _mode(origin) for origin in origins])
        self.floor = np.array([origin.region.start for origin in origins])
        self.ceiling = np.array([origin.region.stop for origin in origins])
        self.span = int(self.ceiling.max())
        # The first run stands for every access without a layout.
        end = self.span + 1
        starts, stops = [np.array([0])], [np.array([end])]
        places: dict[Layout | None, int] = {None: 0}
        for origin in origins:
            layout = origin.layout
            if layout is not None and layout not in places:
                places[layout] = end
                starts.append(layout.runs[0] + end)
                stops.append(layout.runs[1] + end)
                end += layout.extent
        self.place = np.array([places[origin.layout] for origin in origins])
        self.run_starts, self.run_stops = np.concatenate(starts), np.concatenate(stops)


def _mode(origin: Origin) -> int:
    if origin.atomic is not None:
        return _WRITE + 1 + list(Atomic).index(origin.atomic)
    return _WRITE if origin.writes else _READ


class _Sweep:
    """One batch of rows. Each core gets its own stretch of addresses, so that cores never meet."""

    def __init__(self, origins: _Origins, rows: Array) -> None:
        self._origins = origins
        origin = rows["origin"]
        shift = rows["core"].astype(np.int64) * origins.span
        self._stamp = rows["stamp"]
        self._channel = origins.channel[origin]
        self._start = np.maximum(rows["start"], origins.floor[origin]) + shift
        self._stop = np.minimum(rows["stop"], origins.ceiling[origin]) + shift
        # Added to an address, this gives its place among the runs of the row's layout.
        place = origins.place[origin]
        self._to_runs = np.where(place, place - rows["start"] - shift, -self._start)
        self._latest: dict[Pipe, Array] = {}

    def latest_conflicts(self) -> dict[Pipe, Array]:
        """By pipe: for each row, the latest earlier row that it conflicts with, or -1."""
        everything = np.flatnonzero(self._start < self._stop)
        windows = [(everything, 0, int(self._stop.max()))]
        while windows:
            rows, low, high = windows.pop()
            starts = np.maximum(self._start[rows], low)
            stops = np.minimum(self._stop[rows], high)
            rows, starts, stops = self._contested(rows, starts, stops)
            if len(rows) and not self._search(rows, starts, stops):
                low, high = int(starts.min()), int(stops.max())
                middle = (low + high) // 2
                windows += [(rows, low, middle), (rows, middle, high)]
        return self._latest

    def _contested(self, rows: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
        """The ranges that overlap another, in a cluster with a write. Streaming leaves none."""
        order = np.flatnonzero(starts < stops)
        if not order.size:
            return order, order, order
        order = order[np.argsort(starts[order], kind="stable")]
        reach = np.maximum.accumulate(stops[order])
        cluster = np.r_[0, np.cumsum(starts[order[1:]] >= reach[:-1])]
        writers = np.bincount(cluster, self._channel[rows[order]] % _MODES != _READ)
        kept = np.sort(order[((np.bincount(cluster) > 1) & (writers > 0))[cluster]])
        return rows[kept], starts[kept], stops[kept]

    def _search(self, rows: Array, starts: Array, stops: Array) -> bool:
        """Note the conflicts in these ranges, unless they break into too many pieces."""
        limit = max(_BATCH, 2 * len(rows))
        origins, to_runs = self._origins, self._to_runs[rows]
        first = origins.run_stops.searchsorted(starts + to_runs, "right")
        counts = origins.run_starts.searchsorted(stops + to_runs) - first
        if counts.sum() > limit:
            return False
        which, runs = _spread(first, counts)
        rows, starts, stops = self._contested(
            rows[which],
            np.maximum(origins.run_starts[runs] - to_runs[which], starts[which]),
            np.minimum(origins.run_stops[runs] - to_runs[which], stops[which]),
        )
        edges = np.unique(np.r_[starts, stops])
        first = edges.searchsorted(starts)
        counts = edges.searchsorted(stops) - first
        if counts.sum() > limit:
            return False
        if len(rows):
            which, pieces = _spread(first, counts)
            order = np.argsort(pieces, kind="stable")
            self._pair_up(rows[which[order]], pieces[order])
        return True

    def _pair_up(self, rows: Array, pieces: Array) -> None:
        """`rows` touch `pieces`, which share no byte. Both are sorted: by piece, then by stamp."""
        places = np.arange(len(rows))
        stamps, channels = self._stamp[rows], self._channel[rows]
        modes = channels % _MODES
        # Looking back from an instruction's first row keeps it from conflicting with itself.
        opens = np.r_[True, (pieces[1:] != pieces[:-1]) | (stamps[1:] != stamps[:-1])]
        opening = np.maximum.accumulate(np.where(opens, places, 0))
        for channel in np.unique(channels).tolist():
            pipe, mode = divmod(channel, _MODES)
            seen = np.maximum.accumulate(np.where(channels == channel, places, -1))
            previous = np.r_[-1, seen][opening]
            conflicts = (previous >= 0) & (pieces[previous] == pieces)
            if mode != _WRITE:
                conflicts &= modes != mode
            latest = self._latest.setdefault(Pipe(pipe), np.full(len(self._stamp), -1))
            np.maximum.at(latest, rows[conflicts], rows[previous[conflicts]])


def _spread(first: Array, counts: Array) -> tuple[Array, Array]:
    """Every number of the ranges `first : first + counts`, after the index of its range."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (first - np.cumsum(counts) + counts)[which]
