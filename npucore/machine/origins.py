"""Which reads of global memory the bytes on a core come from."""

from collections import defaultdict
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from npucore.contract.operands import Access, Storage
from npucore.numerics.intervals import IntervalMap

Read = TypeVar("Read")
# An accumulator would otherwise gather every read of its core.
_MOST_SOURCES = 256


class Source(NamedTuple, Generic[Read]):
    """The bytes `start:stop` of global memory, as one read gave them."""

    read: Read
    start: int
    stop: int
    # Whether they went through arithmetic on the way.
    computed: bool


class _Copied(NamedTuple, Generic[Read]):
    read: Read
    # From an offset on chip to one in global memory.
    shift: int


_Origin = _Copied[Read] | list[Source[Read]] | None


class Origins(Generic[Read]):
    """Exact through a copy from global memory. Any other result stems from all of its inputs."""

    def __init__(self) -> None:
        self._memories: dict[Storage, IntervalMap[_Origin[Read]]] = defaultdict(
            lambda: IntervalMap(None)
        )

    def sources(self, access: Access) -> list[Source[Read]]:
        if (memory := self._memories.get(access.storage)) is None:
            return []
        start, stop, edges, found = access.start, access.stop, memory.edges, []
        for place in range(*memory.places(start, stop)):
            if isinstance(origin := memory.values[place], _Copied):
                low, high = max(start, edges[place]), min(stop, edges[place + 1])
                found.append(Source(origin.read, low + origin.shift, high + origin.shift, False))
            elif origin:
                found += origin
        return found

    def copy(self, read: Read, source: Access, destination: Access) -> None:
        """The two accesses are sound and not empty, and hold the same bytes in the same order."""
        memory = self._memories[destination.storage]
        if source.layout is None and destination.layout is None:
            shift = source.start - destination.start
            memory.assign(destination.start, destination.stop, _Copied(read, shift))
            return
        far, near = source.byte_offsets().ravel(), destination.byte_offsets().ravel()
        cuts = np.flatnonzero((np.diff(far) != 1) | (np.diff(near) != 1)) + 1
        for first, beyond in pairwise([0, *cuts.tolist(), len(near)]):
            start = int(near[first])
            memory.assign(start, start + beyond - first, _Copied(read, int(far[first]) - start))

    def compute(self, result: Access, inputs: list[Source[Read]]) -> None:
        if not inputs and result.storage not in self._memories:
            return
        origin = list(dict.fromkeys(Source(*source[:3], True) for source in inputs))
        origin = origin[-_MOST_SOURCES:]
        memory = self._memories[result.storage]
        for start, stop in spans_of(result):
            memory.assign(start, stop, origin)


def spans_of(access: Access) -> list[tuple[int, int]]:
    """The stretches of bytes that an access touches inside its region."""
    if access.in_bounds and (access.layout is None or not access.layout.has_gaps):
        return [(access.start, access.stop)] * (access.start < access.stop)
    starts, stops = access.runs()
    return list(zip(starts.tolist(), stops.tolist(), strict=True))
