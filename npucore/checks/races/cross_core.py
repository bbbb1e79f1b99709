"""Finds the unordered conflicts between cores in a log of global memory.

The log's order is one legal schedule. So a byte has no race if each access to it is ordered with
its nearest conflicting neighbours, and only those pairs are asked about.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npucore.checks.races.cross_core_clocks import CACHE_LANE, VersionIndex
from npucore.checks.races.global_log import StorageLog
from npucore.checks.races.sweep import (
    CONFLICTS,
    MODES,
    READ,
    REST,
    WRITE,
    Pieces,
    SourceTable,
    Sweep,
    spread,
)
from npucore.contract.hardware import Pipe
from npucore.numerics.dtypes import Array

# More cores than any chip runs at once. Beyond that, they cannot all have been waited for.
_MOST_CORES = 256
_PAIRS_AT_ONCE = 1 << 17


class Race(NamedTuple):
    """The first rows of two sources that race, and how many pairs of their rows do."""

    earlier: int
    later: int
    times: int
    # Whether each of those pairs writes the same values.
    equal: bool


class UnfencedStore(NamedTuple):
    """A flushed store and a later access, ordered only if the flush is over when it returns."""

    earlier: int
    later: int


def races_between_cores(log: StorageLog, versions: VersionIndex) -> Iterator[Race | UnfencedStore]:
    rows = log.rows()
    if rows["core"].min() == rows["core"].max():
        return
    search = _Search(log, versions)
    sweep = Sweep(search.sources, rows, between_cores=True)
    sweep.narrow(log.narrowed)
    for pieces in sweep.pieces():
        search.examine(pieces)
    yield from search.unfenced.values()
    if not search.racing:
        return
    pairs = np.unique(np.concatenate(search.racing))
    pairs, equal = pairs >> 1, pairs & 1
    distinct = np.r_[True, pairs[1:] != pairs[:-1]]
    later, earlier = np.divmod(pairs[distinct], len(rows))
    sources = rows["source"][earlier].astype(np.int64) * len(log.sources) + rows["source"][later]
    _, firsts, counts = np.unique(sources, return_index=True, return_counts=True)
    # A pair with different values, where there is one, stands for its sources.
    equal = equal[distinct]
    order = np.lexsort((equal, sources))
    chosen = order[np.cumsum(counts) - counts]
    for place in np.argsort(firsts):
        pair = chosen[place]
        yield Race(int(earlier[pair]), int(later[pair]), int(counts[place]), bool(equal[pair]))


class _Search:
    """Compares the clocks of neighbours. A place is an index into the arrays of a `Pieces`."""

    def __init__(self, log: StorageLog, versions: VersionIndex) -> None:
        self._log = log
        self._versions = versions
        self._rows = rows = log.rows()
        self.sources = sources = SourceTable(log.sources)
        cached = sources.cached[rows["source"]]
        pipes = sources.channel // MODES
        self._lane = np.where(sources.cached, CACHE_LANE, pipes).astype(np.int8)[rows["source"]]
        beginnings = np.where(cached, rows["clock"][:, Pipe.S], rows["stamp"])
        self._version = versions.as_of(rows["core"], beginnings)
        # Twice a number for each racing pair of rows, plus 1 where its values are equal.
        self.racing: list[Array] = []
        # By the store's source.
        self.unfenced: dict[int, UnfencedStore] = {}

    def examine(self, pieces: Pieces) -> None:
        rows = pieces.rows
        cores = self._rows["core"][rows]
        channels = self.sources.channel[self._rows["source"][rows]]
        changes: Array | None = None
        for earlier, later in self._candidates(pieces, cores, channels):
            for start in range(0, len(later), _PAIRS_AT_ONCE):
                first, second = (side[start : start + _PAIRS_AT_ONCE] for side in (earlier, later))
                known = self._versions.stamps(
                    self._version[rows[second]], cores[first], self._lane[rows[first]]
                )
                racing = self._rows["stamp"][rows[first]] > known
                if self.sources.stores.any():
                    self._note_unfenced(rows[first[~racing]], rows[second[~racing]])
                if self._log.sightings:
                    for pair in np.flatnonzero(racing).tolist():
                        racing[pair] = not self._has_seen(pieces, first[pair], second[pair])
                first, second = first[racing], second[racing]
                equal = (channels[first] % MODES == WRITE) & (channels[second] % MODES == WRITE)
                if equal.any():
                    if changes is None:
                        changes = self._changes_so_far(pieces, channels % MODES)
                    equal &= changes[first] == changes[second]
                if len(first):
                    pairs = rows[second] * len(self._rows) + rows[first]
                    self.racing.append(np.unique(pairs * 2 + equal))

    def _note_unfenced(self, earlier: Array, later: Array) -> None:
        """Of these ordered pairs, find the stores for which no pipe was made to wait."""
        stores = self.sources.stores[self._rows["source"][earlier]]
        earlier, later = earlier[stores], later[stores]
        if len(earlier):
            rows = self._rows[earlier]
            fenced = self._versions.stamps(self._version[later], rows["core"], Pipe.S)
            pairs = np.flatnonzero(rows["stamp"] > fenced)
            sources, firsts = np.unique(rows["source"][pairs], return_index=True)
            for source, pair in zip(sources.tolist(), pairs[firsts], strict=True):
                self.unfenced.setdefault(
                    source, UnfencedStore(int(earlier[pair]), int(later[pair]))
                )

    def _has_seen(self, pieces: Pieces, earlier: int, later: int) -> bool:
        """Whether the earlier place is a flag, and the later one follows a poll that saw it."""
        sightings = self._log.sightings.get(int(pieces.rows[earlier]), ())
        index, number = int(pieces.rows[later]), pieces.numbers[later]
        row = self._log[index]
        low, high = pieces.edges[number : number + 2]
        for core, stamp, start, stop in sightings:
            # The rest of a flag may land later, which matters only to a core that reads it.
            if row.source.writes or start <= low < high <= stop:
                known = self._versions.clock(self._version[index], core)[CACHE_LANE]
                if (row.beginning if core == row.core else known) >= stamp:
                    return True
        return False

    def _candidates(
        self, pieces: Pieces, cores: Array, channels: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Pairs of places in `pieces`, from different cores, that conflict."""
        modes, numbers = channels % MODES, pieces.numbers
        for channel in np.unique(channels).tolist():
            members = np.flatnonzero(channels == channel)
            askers = np.flatnonzero(CONFLICTS[channel % MODES][modes])
            # A stretch of members from one core is stepped over whole.
            turns = np.flatnonzero(np.r_[True, cores[members[1:]] != cores[members[:-1]], True])
            for back in (True, False):
                near = members.searchsorted(askers) - 1
                if not back:
                    near = members.searchsorted(askers, "right")
                inside = (near >= 0) & (near < len(members))
                asking, near = askers[inside], near[inside]
                own = np.flatnonzero(cores[members[near]] == cores[asking])
                turn = turns.searchsorted(near[own], "right")
                near[own] = turns[turn - 1] - 1 if back else turns[turn]
                inside = (near >= 0) & (near < len(members))
                asking, found = asking[inside], members[near[inside]]
                same = numbers[found] == numbers[asking]
                yield (found[same], asking[same]) if back else (asking[same], found[same])
        if (modes > REST).any():
            yield from self._atomic_neighbours(pieces, cores, modes)

    def _atomic_neighbours(
        self, pieces: Pieces, cores: Array, modes: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Atomics need no order among themselves, so no neighbour stands for the rest of them.

        Each run of one mode meets the next in full, with two cores for each state of knowledge.
        """
        numbers = pieces.numbers
        places = np.flatnonzero(modes != REST)
        opens = np.r_[True, (np.diff(numbers[places]) != 0) | (np.diff(modes[places]) != 0)]
        runs = np.cumsum(opens) << 32
        _, chosen = np.unique(runs | cores[places], return_index=True)
        states = runs[chosen] | self._version[pieces.rows[places[chosen]]]
        _, firsts = np.unique(states, return_index=True)
        _, lasts = np.unique(states[::-1], return_index=True)
        chosen = np.sort(chosen[np.union1d(firsts, len(states) - 1 - lasts)])
        following = runs[chosen]
        first = following.searchsorted(runs + (1 << 32))
        counts = np.minimum(following.searchsorted(runs + (2 << 32)) - first, _MOST_CORES)
        step = max(_PAIRS_AT_ONCE // max(int(counts.max()), 1), 1)
        for start in range(0, len(places), step):
            which, witness = spread(first[start : start + step], counts[start : start + step])
            earlier, later = places[start + which], places[chosen[witness]]
            kept = (numbers[earlier] == numbers[later]) & (cores[earlier] != cores[later])
            yield earlier[kept], later[kept]

    def _changes_so_far(self, pieces: Pieces, modes: Array) -> Array:
        """A count that rises at each place where a write changes its piece."""
        log, rows = self._log, pieces.rows
        changed = (modes != READ) & (modes != REST) & ~log.changes.idle(rows)
        mixed = np.flatnonzero(log.changes.mixed(rows))
        mixed = mixed[np.argsort(rows[mixed], kind="stable")]
        for places in np.split(mixed, np.flatnonzero(np.diff(rows[mixed])) + 1):
            if len(places):
                row = int(rows[places[0]])
                source, start, *_ = log[row]
                numbers = pieces.numbers[places]
                starts, stops = pieces.edges[numbers] - start, pieces.edges[numbers + 1] - start
                changed[places] = log.changes.within(row, source.layout, starts, stops)
        return np.cumsum(changed)
