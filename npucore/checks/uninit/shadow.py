"""Which bits of a memory hold no data, and why.

A byte's mark is 0 if it was written. Otherwise its low 8 bits are the unknown ones, and the
rest is the number of a trail.
"""

from bisect import bisect_left, bisect_right

import numpy as np

from npucore.contract.layout import Layout
from npucore.contract.operands import Access
from npucore.numerics.dtypes import Array

ALL_BITS = 0xFF
TRAIL_SHIFT = 8
NEVER_WRITTEN = ALL_BITS
# A stretch whose marks differ from byte to byte.
_MIXED = -1
# Up to this many runs, an access is quicker marked run by run than byte by byte.
_FEW_RUNS = 32


class Marks:
    """An on-chip memory's marks as stretches. Only a stretch that is not uniform costs memory."""

    __slots__ = ("_bytes", "_edges", "_size", "_states")

    def __init__(self, size: int, mark: int = NEVER_WRITTEN) -> None:
        self._size = size
        self._edges = [0, size]
        self._states = [mark]
        self._bytes: Array | None = None

    def all_are(self, start: int, stop: int, mark: int) -> bool:
        first, last = self._span(start, stop)
        states = self._states[first:last]
        if states.count(mark) == len(states):
            return True
        return _MIXED in states and bool((self._window(start, stop) == mark).all())

    def holds_data(self, access: Access) -> bool:
        if self.all_are(access.start, access.stop, 0):
            return True
        return access.layout is not None and access.layout.has_gaps and not self.load(access).any()

    def assign(self, start: int, stop: int, mark: int) -> None:
        if start >= stop:
            return
        edges, states = self._edges, self._states
        first, last = self._span(start, stop)
        new_edges, new_states = [start], [mark]
        if edges[last] > stop and states[last - 1] != mark:
            new_edges.append(stop)
            new_states.append(states[last - 1])
        elif last < len(states) and states[last] == mark:
            last += 1
        if edges[first] < start:
            first += 1
        if first and states[first - 1] == mark:
            del new_edges[0], new_states[0]
        edges[first:last], states[first:last] = new_edges, new_states

    def load(self, access: Access) -> Array:
        """The marks of an access within bounds, in the shape `(*shape, element.size)`."""
        if access.layout is None:
            return self._window(access.start, access.stop).reshape(-1, access.element.size)
        offsets = access.byte_offsets()
        if access.stop - access.start <= 8 * offsets.size:
            return self._window(access.start, access.stop).take(offsets - access.start)
        first, last = self._span(access.start, access.stop)
        stretch = np.searchsorted(self._edges[first:last], offsets, "right") - 1
        marks: Array = np.array(self._states[first:last], np.int32)[stretch]
        if self._bytes is not None:
            marks = np.where(marks == _MIXED, self._bytes[offsets], marks)
        return marks

    def fill(self, access: Access, mark: int) -> None:
        """Give one mark to the bytes of an access that lie inside its region."""
        layout, region = access.layout, access.region
        start, stop = max(access.start, region.start), min(access.stop, region.stop)
        if layout is None or not layout.has_gaps:
            self.assign(start, stop, mark)
        elif start >= stop or self.all_are(start, stop, mark):
            return
        elif access.in_bounds and _is_scattered(layout):
            self.store(access, mark)
        else:
            base = access.start
            for low, high in zip(*map(np.ndarray.tolist, layout.runs), strict=True):
                self.assign(max(base + low, start), min(base + high, stop), mark)

    def store(self, access: Access, marks: Array | int) -> None:
        """The reverse of `load`."""
        start, stop = access.start, access.stop
        if access.layout is None and not isinstance(marks, int):
            window = marks.reshape(-1)
        else:
            window = self._window(start, stop)
            window[access.byte_offsets() - start] = marks
        changes = np.flatnonzero(window[1:] != window[:-1]) + 1
        if changes.size <= 8:
            cuts = [0, *changes.tolist(), window.size]
            for index, cut in enumerate(cuts[:-1]):
                self.assign(start + cut, start + cuts[index + 1], int(window[cut]))
            return
        if self._bytes is None:
            self._bytes = np.empty(self._size, np.int32)
        self._bytes[start:stop] = window
        self.assign(start, stop, _MIXED)

    def _span(self, start: int, stop: int) -> tuple[int, int]:
        return bisect_right(self._edges, start) - 1, bisect_left(self._edges, stop)

    def _window(self, start: int, stop: int) -> Array:
        first, last = self._span(start, stop)
        states = self._states[first:last]
        lengths = np.diff([start, *self._edges[first + 1 : last], stop])
        window: Array = np.array(states, np.int32).repeat(lengths if states else 0)
        if self._bytes is not None and _MIXED in states:
            np.copyto(window, self._bytes[start:stop], where=window == _MIXED)
        return window


def _is_scattered(layout: Layout) -> bool:
    return len(layout.runs[0]) > _FEW_RUNS
