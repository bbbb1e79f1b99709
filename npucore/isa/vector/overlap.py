"""Operands that share bytes, and running an instruction one repeat at a time."""

from dataclasses import dataclass
from functools import lru_cache
from math import gcd

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.instructions import Effect
from npucore.contract.layout import Layout
from npucore.contract.operands import Access
from npucore.isa.vector.addressing import Lanes
from npucore.machine.core import Core
from npucore.numerics.dtypes import UNSIGNED_OF_SIZE, Array


@dataclass(frozen=True)
class Overlap:
    """How the reads of one instruction meet its write."""

    # Per read: within a repeat, it shares bytes with the write without being the same elements.
    partial: tuple[bool, ...]
    # Per read: it takes in what an earlier repeat wrote.
    fed: tuple[bool, ...]
    # Some bytes are written more than once.
    rewrites: bool
    # Per operand, the write last: each element's places in a scratch array of `unit`-byte cells.
    cells: tuple[Array, ...]
    unit: int
    per_repeat: int

    def in_turn(self, effect: Effect) -> Effect:
        """`effect`, applied to one repeat after another."""
        cell = UNSIGNED_OF_SIZE[self.unit].numpy
        size = max(int(places.max()) for places in self.cells) + 1
        written = self.cells[-1]

        def run(*arrays: Array) -> None:
            scratch = np.empty(size, cell)
            operands = list(zip(self.cells, arrays, strict=True))
            for places, values in reversed(operands):
                scratch[places] = values.flatten().view(cell).reshape(places.shape)
            for start in range(0, len(written), self.per_repeat):
                repeat = slice(start, start + self.per_repeat)
                rows = [scratch[at[repeat]].view(values.dtype) for at, values in operands]
                effect(*rows)
                scratch[written[repeat]] = rows[-1].view(cell)
            out = arrays[-1]
            out[...] = scratch[written].view(out.dtype).reshape(out.shape)

        return run


def find_overlap(lanes: Lanes, reads: tuple[Access, ...], write: Access) -> Overlap | None:
    """None if the order of the repeats plainly cannot matter. All operands share one storage."""
    rewrites = write.layout is not None and write.layout.overlaps_itself
    if not rewrites and all(_independent(read, write) for read in reads):
        return None
    return _study(
        lanes, tuple((at.start - write.start, at.layout, at.element.size) for at in (*reads, write))
    )


def check_no_feeding(
    core: Core,
    name: str,
    label: str,
    read: Access,
    write: Access,
    per_repeat: tuple[int, int],
    written: str = "dst",
) -> None:
    """Report it if a repeat reads what an earlier one wrote, for operands of different shapes.

    `per_repeat` is how many elements of `read`, and of `write`, each repeat has. Work in place,
    whose writes trail its reads, is fine: the library itself relies on that.
    """
    if read.stop <= write.start or write.stop <= read.start:
        return
    if _feeds(
        (read.start - write.start, read.stop - read.start, read.layout, read.element.size),
        (0, write.stop - write.start, write.layout, write.element.size),
        per_repeat,
    ):
        core.report(
            Kind.BAD_PARAMETER,
            f"in {name}, a repeat reads through {label} what an earlier repeat wrote to {written}, "
            "which the reference does not allow",
            f"give {written} memory of its own",
        )


# An access without its memory: its start, its extent, its layout and its element size.
_Shape = tuple[int, int, Layout | None, int]


@lru_cache(maxsize=128)
def _feeds(read: _Shape, write: _Shape, per_repeat: tuple[int, int]) -> bool:
    def bytes_by_repeat(shape: _Shape, elements: int) -> tuple[Array, Array]:
        start, extent, layout, size = shape
        offsets = np.arange(0, extent, size) if layout is None else layout.offsets.reshape(-1)
        places = np.add.outer(offsets + start, np.arange(size)).reshape(-1)
        return places, np.arange(places.size) // (elements * size)

    (taken, reader), (stored, writer) = map(bytes_by_repeat, (read, write), per_repeat)
    # The repeats rise, so the first mention of a byte is its first write.
    written, first = np.unique(stored, return_index=True)
    found = np.minimum(np.searchsorted(written, taken), written.size - 1)
    return bool(((written[found] == taken) & (writer[first][found] < reader)).any())


def _independent(read: Access, write: Access) -> bool:
    if read.stop <= write.start or write.stop <= read.start:
        return True
    return read.start == write.start and read.element is write.element and _alike(read, write)


def _alike(first: Access, second: Access) -> bool:
    if first.layout is second.layout:
        return True
    return np.array_equal(first.byte_offsets(), second.byte_offsets())


@lru_cache(maxsize=128)
def _study(lanes: Lanes, operands: tuple[tuple[int, Layout | None, int], ...]) -> Overlap:
    """`operands` are (distance from the write, layout, element size), the write last."""
    unit = gcd(*(gcd(distance, size) for distance, _, size in operands))
    addresses = []
    for distance, layout, size in operands:
        offsets = np.arange(lanes.count) * size if layout is None else layout.offsets.reshape(-1)
        addresses.append(np.add.outer(offsets + distance, np.arange(0, size, unit)))
    touched = np.unique(np.concatenate(addresses, axis=None))
    *reads, write = cells = [np.searchsorted(touched, address) for address in addresses]

    per_repeat = lanes.bits.bit_count()
    repeat = np.arange(lanes.count)[:, None] // per_repeat
    first_written = np.full(len(touched), lanes.repeats)
    np.minimum.at(first_written, write, np.broadcast_to(repeat, write.shape))

    def is_partial(read: Array) -> bool:
        shared = np.isin(read * lanes.repeats + repeat, write * lanes.repeats + repeat)
        return bool((shared & (read != write) if read.shape == write.shape else shared).any())

    return Overlap(
        partial=tuple(is_partial(read) for read in reads),
        fed=tuple(bool((first_written[read] < repeat).any()) for read in reads),
        rewrites=int((first_written < lanes.repeats).sum()) < write.size,
        cells=tuple(cells),
        unit=unit,
        per_repeat=per_repeat,
    )
