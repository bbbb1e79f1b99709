"""The bytes that an access touches, and who touched a byte last."""

from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from npucore.contract.layout import Layout
from npucore.contract.operands import Region
from npucore.numerics.dtypes import Array
from npucore.numerics.intervals import IntervalMap

Owner = TypeVar("Owner")
_Fields = tuple[int, int, int, Layout | None]


class Footprint(NamedTuple):
    """The bytes of `layout` placed at `base`, or all if it is None, within `start:stop`."""

    start: int
    stop: int
    base: int
    layout: Layout | None

    @classmethod
    def inside(cls, region: Region, start: int, stop: int, layout: Layout | None) -> "Footprint":
        """An access without its bytes outside the region, which are never touched."""
        if layout is not None and not layout.has_gaps:
            layout = None
        return cls(max(start, region.start), min(stop, region.stop), start, layout)

    def runs(self) -> tuple[Array, Array]:
        if self.layout is None:
            starts, stops = np.array([self.start]), np.array([self.stop])
        else:
            starts = np.maximum(self.layout.runs[0] + self.base, self.start)
            stops = np.minimum(self.layout.runs[1] + self.base, self.stop)
        inside = starts < stops
        return starts[inside], stops[inside]

    def ranges(self) -> Iterable[tuple[int, int]]:
        if self.layout is None:
            return [(self.start, self.stop)] if self.start < self.stop else []
        starts, stops = self.runs()
        return zip(starts.tolist(), stops.tolist(), strict=True)

    def overlaps(self, other: "Footprint") -> bool:
        start, stop, base, layout = self
        other_start, other_stop, other_base, other_layout = other
        if max(start, other_start) >= min(stop, other_stop):
            return False
        if layout is None and other_layout is None:
            return True
        if (layout and layout.strides is None) or (other_layout and other_layout.strides is None):
            return self.first_shared(other) is not None
        return _overlap(
            (start - base, stop - base, 0, layout),
            (other_start - base, other_stop - base, other_base - base, other_layout),
        )

    def first_shared(self, other: "Footprint") -> tuple[int, int] | None:
        """The lowest stretch of bytes that both touch, if there is one."""
        start, stop = max(self.start, other.start), min(self.stop, other.stop)
        if start >= stop:
            return None
        if self.layout is None and other.layout is None:
            return start, stop
        (starts, stops), (other_starts, other_stops) = self.runs(), other.runs()
        following = other_stops.searchsorted(starts, "right")
        meeting = (following < other_starts.searchsorted(stops)).nonzero()[0]
        if not meeting.size:
            return None
        mine, theirs = meeting[0], following[meeting[0]]
        start, stop = max(starts[mine], other_starts[theirs]), min(stops[mine], other_stops[theirs])
        return int(start), int(stop)


@lru_cache(maxsize=4096)
def _overlap(first: _Fields, second: _Fields) -> bool:
    """The columns of a tile interleave at a few distances, and every core has the same ones."""
    return Footprint(*first).first_shared(Footprint(*second)) is not None


class LastTouch(Generic[Owner]):
    """An interval map from bytes to the stamp and owner of their latest access."""

    def __init__(self) -> None:
        self._marks: IntervalMap[tuple[int, Owner | None]] = IntervalMap((0, None))

    def mark(self, footprint: Footprint, stamp: int, owner: Owner) -> None:
        """Stamps must come in rising order."""
        mark = (stamp, owner)
        for start, stop in footprint.ranges():
            self._marks.assign(start, stop, mark)

    def latest(self, footprint: Footprint, after: int) -> Owner | None:
        """Who last touched any of these bytes, if that was later than the stamp `after`."""
        if footprint.start >= footprint.stop:
            return None
        stamp, owner = self._latest(footprint.start, footprint.stop)
        if stamp > after and footprint.layout is not None:
            marks = (self._latest(start, stop) for start, stop in footprint.ranges())
            stamp, owner = max(marks, key=itemgetter(0), default=(0, None))
        return owner if stamp > after else None

    def _latest(self, start: int, stop: int) -> tuple[int, Owner | None]:
        first, beyond = self._marks.places(start, stop)
        return max(self._marks.values[first:beyond], key=itemgetter(0))
