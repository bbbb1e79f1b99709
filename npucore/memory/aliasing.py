"""Giving host arrays that overlap one storage, so that checks see that they alias."""

from collections.abc import Mapping
from typing import NamedTuple

from npucore.contract.hardware import Space
from npucore.contract.operands import Storage
from npucore.memory.host import HostBuffer
from npucore.memory.shadow import HOMES
from npucore.memory.window import window
from npucore.numerics.dtypes import Array


class Placement(NamedTuple):
    """Where an argument's bytes are in a storage."""

    storage: Storage
    start: int
    stop: int
    writable: bool


class _Span(NamedTuple):
    start: int
    stop: int
    name: str
    data: Array


def place(buffers: Mapping[str, HostBuffer]) -> tuple[dict[str, Placement], int]:
    """A placement for each buffer that is on the host, and the size of their storages."""
    spans = sorted(
        _Span(buffer.address, buffer.address + buffer.data.size, name, buffer.data)
        for name, buffer in buffers.items()
        if buffer.data is not None
    )
    placements, total = {}, 0
    for group in _overlapping(spans):
        base, data = group[0].start, group[0].data
        if len(group) > 1:
            writable = any(span.data.flags.writeable for span in group)
            data = window(base, max(span.stop for span in group) - base, group, writable=writable)
        storage = Storage(Space.GM, data)
        # Tensors that overlap are views of one torch storage, so the first speaks for them all.
        if (home := buffers[group[0].name].home) and data.size:
            HOMES[storage] = home
        total += data.size
        for span in group:
            placements[span.name] = Placement(
                storage, span.start - base, span.stop - base, span.data.flags.writeable
            )
    return placements, total


def _overlapping(spans: list[_Span]) -> list[list[_Span]]:
    """The runs of sorted spans that chain together."""
    groups: list[list[_Span]] = []
    stop = 0
    for span in spans:
        if span.start >= stop:
            groups.append([])
        groups[-1].append(span)
        stop = max(stop, span.stop)
    return groups
