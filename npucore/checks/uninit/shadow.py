"""Which bits of an on-chip memory hold no data, and why.

A byte's shadow value is 0 if it was written. Otherwise its low 8 bits are the unknown ones, and the
rest is the number of an origin.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from math import prod

import numpy as np

from npucore.contract.layout import Layout
from npucore.contract.operands import ADDRESS_LIMIT, Access
from npucore.numerics.dtypes import Array

ALL_BITS = 0xFF
ORIGIN_SHIFT = 8
NEVER_WRITTEN = ALL_BITS
# A stretch whose values differ from byte to byte.
_MIXED = -1
# Up to this many runs, an access is quicker to handle run by run than byte by byte.
_FEW_RUNS = 32


class LocalShadow:
    """The values as stretches of equal ones. Only a stretch that is mixed costs memory."""

    __slots__ = ("_bytes", "edges", "values")

    def __init__(self) -> None:
        # Each value holds from its edge up to the next. Neighbours differ.
        self.edges = [0, ADDRESS_LIMIT]
        self.values = [NEVER_WRITTEN]
        self._bytes: Array | None = None

    def all_are(self, start: int, stop: int, value: int) -> bool:
        first, last = self._span(start, stop)
        values = self.values[first:last]
        if values.count(value) == len(values):
            return True
        return _MIXED in values and bool((self._window(start, stop) == value).all())

    def holds(self, access: Access, value: int) -> bool:
        """Whether each byte of an access within bounds has this value."""
        layout, start = access.layout, access.start
        if layout is None or not layout.has_gaps:
            return self.all_are(start, access.stop, value)
        if len(layout.runs[0]) > _FEW_RUNS:
            return bool((self._select(access) == value).all())
        return all(self.all_are(start + low, start + high, value) for low, high in _runs(layout))

    def has_data(self, access: Access) -> bool:
        return self.holds(access, 0)

    def assign(self, start: int, stop: int, value: int) -> None:
        edges, values = self.edges, self.values
        first, last = self._span(start, stop)
        if start >= stop or (last == first + 1 and values[first] == value):
            return
        new_edges, new_values = [start], [value]
        if edges[last] > stop and values[last - 1] != value:
            new_edges.append(stop)
            new_values.append(values[last - 1])
        elif last < len(values) and values[last] == value:
            last += 1
        if edges[first] < start:
            first += 1
        if first and values[first - 1] == value:
            del new_edges[0], new_values[0]
        edges[first:last], values[first:last] = new_edges, new_values

    def load(self, access: Access) -> Array:
        """The shadow of an access within bounds, in the shape `(*shape, element.size)`."""
        return self._select(access).copy()

    def fill(self, access: Access, value: int) -> None:
        """Give one value to the bytes of an access that lie inside its region."""
        layout, region, base = access.layout, access.region, access.start
        start, stop = max(access.start, region.start), min(access.stop, region.stop)
        if layout is None or not layout.has_gaps:
            self.assign(start, stop, value)
        elif len(layout.runs[0]) <= _FEW_RUNS or not access.in_bounds:
            for low, high in _runs(layout):
                self.assign(max(base + low, start), min(base + high, stop), value)
        elif not self.holds(access, value):
            self.store(access, value)

    def store(self, access: Access, shadow: Array | int) -> None:
        """The reverse of `load`."""
        start, stop = access.start, access.stop
        if access.layout is None and not isinstance(shadow, int):
            window = shadow.reshape(-1)
        else:
            window = self._window(start, stop)
            window[access.byte_offsets() - start] = shadow
        changes = np.flatnonzero(window[1:] != window[:-1]) + 1
        if changes.size <= 8:
            cuts = [0, *changes.tolist(), window.size]
            for index, cut in enumerate(cuts[:-1]):
                self.assign(start + cut, start + cuts[index + 1], int(window[cut]))
            return
        if self._bytes is None:
            self._bytes = np.empty(access.storage.data.size, np.int32)
        self._bytes[start:stop] = window
        self.assign(start, stop, _MIXED)

    def _span(self, start: int, stop: int) -> tuple[int, int]:
        return bisect_right(self.edges, start) - 1, bisect_left(self.edges, stop)

    def _select(self, access: Access) -> Array:
        """As `load`, but perhaps a view of the shadow itself."""
        first, last = self._span(access.start, access.stop)
        size = prod(access.shape) * access.element.size
        if access.extent <= 8 * size or self.values[first:last] == [_MIXED]:
            return select(self._window(access.start, access.stop), access)
        # The elements are far apart, so look up each byte.
        offsets = access.byte_offsets()
        stretch = np.searchsorted(self.edges[first:last], offsets, "right") - 1
        shadow: Array = np.array(self.values[first:last], np.int32)[stretch]
        if self._bytes is not None:
            shadow = np.where(shadow == _MIXED, self._bytes[offsets], shadow)
        return shadow

    def _window(self, start: int, stop: int) -> Array:
        first, last = self._span(start, stop)
        values = self.values[first:last]
        if self._bytes is not None and values == [_MIXED]:
            return self._bytes[start:stop]
        lengths = np.diff([start, *self.edges[first + 1 : last], stop])
        window: Array = np.array(values, np.int32).repeat(lengths if values else 0)
        if self._bytes is not None and _MIXED in values:
            np.copyto(window, self._bytes[start:stop], where=window == _MIXED)
        return window


def select(window: Array, access: Access) -> Array:
    """An access's part of an array that has one entry for each byte from its start to its stop."""
    layout, size = access.layout, access.element.size
    if layout is None:
        return window.reshape(-1, size)
    if layout.strides is None:
        return window.take(access.byte_offsets() - access.start)
    strides = [stride * window.itemsize for stride in (*layout.strides, 1)]
    return np.ndarray((*layout.shape, size), window.dtype, window, 0, strides)


def _runs(layout: Layout) -> Iterable[tuple[int, int]]:
    return zip(*(edges.tolist() for edges in layout.runs), strict=True)
