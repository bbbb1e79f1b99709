"""Where an operand's elements lie, relative to its first byte."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod

import numpy as np

from npucore.contract.hardware import BLOCK_BYTES
from npucore.numerics.dtypes import Array
from npucore.numerics.sizes import round_up


def whole_blocks(size: int) -> int:
    """`size` bytes, rounded up to a multiple of 32."""
    return round_up(size, BLOCK_BYTES)


@dataclass(eq=False)
class Layout:
    """The byte offsets of an array of elements. Make one with `strided` or `indexed`."""

    shape: tuple[int, ...]
    # In bytes; None if the elements follow no pattern.
    strides: tuple[int, ...] | None
    itemsize: int
    # One past the last byte.
    extent: int

    @staticmethod
    @lru_cache(maxsize=1024)
    def strided(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> "Layout":
        """Elements at regular, non-negative byte strides. Equal arguments give one object."""
        last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        return Layout(shape, strides, itemsize, last + itemsize if prod(shape) else 0)

    @staticmethod
    def indexed(offsets: Array, itemsize: int) -> "Layout":
        """Elements at any non-negative byte offsets, in the shape of `offsets`."""
        extent = int(offsets.max()) + itemsize if offsets.size else 0
        layout = Layout(offsets.shape, None, itemsize, extent)
        layout.offsets = offsets.astype(np.int64, copy=False)
        return layout

    @cached_property
    def offsets(self) -> Array:
        """Each element's byte offset."""
        return _grid(self.shape, self.strides or ())

    @cached_property
    def chunks(self) -> tuple[Array, int]:
        """The elements in order, merged into equally long chunks: their offsets and their size."""
        offsets, size = self.offsets.ravel(), self.itemsize
        # The first pair alone rules out most of a gather's layouts, which are used only once.
        while offsets.size > 1 and offsets.item(0) + size == offsets.item(1):
            if not np.array_equal(offsets[::2] + size, offsets[1::2]):
                break
            offsets, size = offsets[::2].copy(), 2 * size
        return offsets, size

    @cached_property
    def runs(self) -> tuple[Array, Array]:
        """The starts and stops of the bytes covered: sorted, and merged where they touch."""
        if not self.extent:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        starts, length = self._pieces()
        starts = np.sort(starts, axis=None)
        apart = starts[1:] > starts[:-1] + length
        return starts[np.r_[True, apart]], starts[np.r_[apart, True]] + length

    @cached_property
    def has_gaps(self) -> bool:
        """Whether some byte before `extent` is left untouched."""
        starts, _ = self.runs
        return len(starts) > 1 or bool(starts.any())

    @cached_property
    def overlaps_itself(self) -> bool:
        """Whether some byte belongs to more than one element."""
        starts, stops = self.runs
        return int((stops - starts).sum()) < prod(self.shape) * self.itemsize

    def _pieces(self) -> tuple[Array, int]:
        """Equally long stretches that cover the bytes, as few as the strides allow."""
        if self.strides is None:
            return self.offsets, self.itemsize
        length, outer = self.itemsize, []
        for stride, count in sorted(zip(self.strides, self.shape, strict=True)):
            if stride <= length:
                length += (count - 1) * stride
            else:
                outer.append((count, stride))
        return _grid(tuple(n for n, _ in outer), tuple(step for _, step in outer)), length


def _grid(shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    offsets: Array = np.zeros((), np.int64)
    for length, stride in zip(shape, strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(length, dtype=np.int64) * stride)
    return offsets
