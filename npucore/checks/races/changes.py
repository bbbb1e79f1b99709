"""Which writes to global memory left bytes as they were. Unordered, those are only a warning."""

from array import array
from bisect import bisect_left

import numpy as np

from npucore.contract.layout import Layout
from npucore.numerics.dtypes import Array


class Changes:
    """By row of a log. A row that is not noted here counts as changing all of its bytes."""

    def __init__(self) -> None:
        self._idle = array("I")
        # The rows that wrote nothing but zeros.
        self.zeroing = array("I")
        # The rows that changed only some elements, with one bit for each element.
        self._mixed = array("I")
        self._sizes = array("B")
        self._edges = array("Q", [0])
        self._bits = bytearray()

    def note(self, row: int, old: bytes, new: bytes, size: int) -> None:
        """Rows must come in rising order. `size` is that of an element."""
        if not new.lstrip(b"\0"):
            self.zeroing.append(row)
        if old == new:
            self._idle.append(row)
            return
        unsigned = f"u{size}"
        changed = np.frombuffer(old, unsigned) != np.frombuffer(new, unsigned)
        if np.count_nonzero(changed) < changed.size:
            self._mixed.append(row)
            self._sizes.append(size)
            self._bits += np.packbits(changed).tobytes()
            self._edges.append(len(self._bits))

    def idle(self, rows: Array) -> Array:
        return np.isin(rows, self._idle)

    def mixed(self, rows: Array) -> Array:
        return np.isin(rows, self._mixed)

    def within(self, row: int, layout: Layout | None, starts: Array, stops: Array) -> Array:
        """Whether a mixed row changed an element in each range, counted from its first byte."""
        place = bisect_left(self._mixed, row)
        bits = np.frombuffer(self._bits[self._edges[place] : self._edges[place + 1]], np.uint8)
        changed, size = np.flatnonzero(np.unpackbits(bits)), self._sizes[place]
        offsets = changed * size if layout is None else np.sort(layout.offsets.ravel()[changed])
        return np.less(offsets.searchsorted(starts - size, "right"), offsets.searchsorted(stops))
