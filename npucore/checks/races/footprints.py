"""The bytes that an access touches, and the last access to each byte."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Generic, TypeVar

import numpy as np

from npucore.contract.layout import Layout
from npucore.contract.operands import Access, Region
from npucore.numerics.dtypes import Array
from npucore.numerics.intervals import IntervalMap

Owner = TypeVar("Owner")
Range = tuple[int, int]
# The region, start, stop and layout of an access. Bytes outside the region are never touched.
Footprint = tuple[Region, int, int, Layout | None]
footprint_of: Callable[[Access], Footprint] = attrgetter("region", "start", "stop", "layout")


def first_shared(first: Footprint, second: Footprint) -> Range | None:
    """The lowest range of bytes that both touch, if there is one."""
    (region, start, stop, layout), (other, other_start, other_stop, other_layout) = first, second
    low = max(start, other_start, region.start, other.start)
    high = min(stop, other_stop, region.stop, other.stop)
    if low >= high:
        return None
    if layout is None and other_layout is None:
        return low, high
    indexed = (layout and not layout.strides) or (other_layout and not other_layout.strides)
    search = _first_shared if indexed else _first_shared_by_strides
    found = search(layout, start - low, other_layout, other_start - low, high - low)
    return found and (low + found[0], low + found[1])


def _first_shared(
    layout: Layout | None, start: int, other_layout: Layout | None, other_start: int, size: int
) -> Range | None:
    starts, stops = _runs(layout, start, 0, size)
    other_starts, other_stops = _runs(other_layout, other_start, 0, size)
    following = other_stops.searchsorted(starts, "right")
    meeting = np.flatnonzero(following < other_starts.searchsorted(stops))
    if not meeting.size:
        return None
    mine, theirs = meeting[0], following[meeting[0]]
    return int(max(starts[mine], other_starts[theirs])), int(min(stops[mine], other_stops[theirs]))


# The columns of a tile interleave at a few distances, and every core has the same ones.
_first_shared_by_strides = lru_cache(maxsize=4096)(_first_shared)


def _runs(layout: Layout | None, start: int, low: int, high: int) -> tuple[Array, Array]:
    """The starts and stops, within `low:high`, of the bytes of a layout at `start`."""
    if layout is None:
        return np.array([low]), np.array([high])
    starts, stops = (
        np.maximum(layout.runs[0] + start, low),
        np.minimum(layout.runs[1] + start, high),
    )
    return starts[starts < stops], stops[starts < stops]


def _ranges(footprint: Footprint, *, gaps: bool = True) -> Iterable[Range]:
    region, start, stop, layout = footprint
    low, high = max(start, region.start), min(stop, region.stop)
    if low >= high:
        return ()
    if not (gaps and layout and layout.has_gaps):
        return [(low, high)]
    starts, stops = _runs(layout, start, low, high)
    return zip(starts.tolist(), stops.tolist(), strict=True)


class LastAccess(Generic[Owner]):
    """An interval map from bytes to the stamp and owner of their last access."""

    def __init__(self) -> None:
        self._stamp = 0
        self._map: IntervalMap[tuple[int, Owner | None]] = IntervalMap((0, None))

    def add(self, footprint: Footprint, stamp: int, owner: Owner) -> None:
        """Accesses to a byte must come in the order of their stamps."""
        self._stamp, value = max(self._stamp, stamp), (stamp, owner)
        for start, stop in _ranges(footprint):
            self._map.assign(start, stop, value)

    def latest(self, footprint: Footprint, after: int) -> Owner | None:
        """The last access to any of these bytes, if its stamp is greater than `after`."""
        # One look at the whole extent often spares a look at each run.
        if self._stamp <= after or self._latest(_ranges(footprint, gaps=False))[0] <= after:
            return None
        stamp, owner = self._latest(_ranges(footprint))
        return owner if stamp > after else None

    def _latest(self, ranges: Iterable[Range]) -> tuple[int, Owner | None]:
        values, places = self._map.values, self._map.places
        found = [value for each in ranges for value in values[slice(*places(*each))]]
        return max(found, key=itemgetter(0), default=(0, None))
