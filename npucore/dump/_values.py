"""A tensor on disk, whose elements are read a piece at a time in any axis order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from npucore.dump import _dtypes
from npucore.dump._reader import InFile
from npucore.dump._tensor import DumpTensor
from npucore.numerics.dtypes import Array
from npucore.numerics.formats import Format
from npucore.numerics.layouts import as_format, locate
from npucore.numerics.layouts_table import PLAIN
from npucore.support.errors import UsageError

PIECE = 1 << 16
_MAX_AXES = 32  # what every NumPy function accepts

Places = slice | Array


@dataclass(frozen=True)
class Values:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Format
    #: The elements at these places of the storage.
    take: Callable[[Places], Array]
    #: The places of some indices, which broadcast. None if the storage is in row-major order.
    place: Callable[[Sequence[Any]], Any] | None = None

    def pieces(self) -> Iterator[Array]:
        count = prod(self.shape)
        for start in range(0, count, PIECE):
            yield self._between(start, min(start + PIECE, count))

    def viewed_as(self, dtype: np.dtype[Any]) -> "Values":
        """A vector of bytes, as the little-endian elements of `dtype` that it holds."""
        dtype, size = dtype.newbyteorder("<"), dtype.itemsize

        def take(places: Places) -> Array:
            assert isinstance(places, slice)  # a vector has no other axis order
            return self._between(places.start * size, places.stop * size).view(dtype)

        return Values((self.shape[0] // size,), dtype, self.order, take)

    def in_order(self, order: Format) -> "Values":
        """Transposed to `order`, if both orders name the same axes."""
        own, other = self.order.name, order.name
        if own == other or sorted(own) != sorted(other) or len(own) != len(self.shape):
            return self
        shape = tuple(self.shape[own.index(axis)] for axis in other)
        moved = self.seen_as(shape, lambda at: tuple(at[other.index(axis)] for axis in own))
        return replace(moved, order=order)

    def seen_as(
        self, shape: tuple[int, ...], index: Callable[[Sequence[Any]], tuple[Any, ...]]
    ) -> "Values":
        """A tensor of `shape`, whose indices `index` turns into this one's."""
        place = self.place or partial(_row_major, self.shape)
        return replace(self, shape=shape, place=lambda at: place(index(at)))

    def _between(self, start: int, stop: int) -> Array:
        if self.place is None:
            return self.take(slice(start, stop))
        # Whole rows on an open grid, so that a layout divides once per row and not per element.
        shape = (1, *self.shape)
        split = next(n for n in range(1, len(shape) + 1) if prod(shape[n:]) <= PIECE // 4)
        inner, width = shape[split:], prod(shape[split:])
        grid: list[Array] = [np.arange(start // width, -(-stop // width)), *map(np.arange, inner)]
        rows, *columns = np.ix_(*grid)
        outer = [at.reshape(rows.shape) for at in np.unravel_index(rows.ravel(), shape[:split])]
        places = np.broadcast_to(self.place((*outer[1:], *columns)), (rows.size, *inner))
        return self.take(places.ravel()[start % width :][: stop - start])


def _row_major(shape: tuple[int, ...], at: Sequence[Any]) -> Any:
    terms = (index * prod(shape[axis + 1 :]) for axis, index in enumerate(at))
    return sum(sorted(terms, key=np.size))


def stored_values(tensor: DumpTensor) -> Values:
    if len(tensor.shape) > _MAX_AXES or not all(0 <= length < 1 << 48 for length in tensor.shape):
        raise UsageError("its shape is one that no array can have")
    needed = _dtypes.bytes_needed(tensor.dtype, prod(tensor.shape))
    if needed > tensor.size:
        raise UsageError(f"it holds {tensor.size} bytes, but its type and shape need {needed}")
    bits, payload = _dtypes.element_bits(tensor.dtype), tensor.payload
    assert isinstance(payload, InFile)

    def take(places: Places) -> Array:
        if isinstance(places, slice):
            count = places.stop - places.start  # and it starts on a byte, as every piece does
            run = payload.read(places.start * bits // 8, _dtypes.bytes_needed(tensor.dtype, count))
            return _dtypes.decode(run, tensor.dtype, count)
        payload.read(0, 0)  # refuses a file that has changed
        # A mapping for each piece, so that the pages already read are given back.
        octets = np.memmap(payload.path, np.uint8, "r", payload.offset, (needed,))
        if bits < 8:
            at = (places[:, None] * bits + np.arange(bits)).ravel()
            data = np.packbits(octets[at >> 3] >> (at & 7) & 1, bitorder="little")
        else:
            data = octets.view(f"V{bits // 8}").take(places)
        return _dtypes.decode(data.tobytes(), tensor.dtype, places.size)

    order = Format(tensor.format) if tensor.format in PLAIN else Format.ND
    return Values(tensor.shape, _dtypes.decode(b"", tensor.dtype, 0).dtype, order, take)


def logical_values(tensor: DumpTensor, fallback: int | str | None = None) -> Values:
    """`fallback` is the axis order to take where neither the file nor the shapes tell it."""
    stored, shape = stored_values(tensor), tensor.original_shape
    if tensor.format in PLAIN and (
        not shape or (shape == tensor.shape and tensor.original_format is None)
    ):
        return stored
    if not shape:
        raise UsageError(f"it is stored as {tensor.format_name}, without its original shape")
    if len(shape) > _MAX_AXES or min(shape) < 0:
        raise UsageError("its original shape is one that no array can have")
    given, groups = (tensor.shape, tensor.format, shape), max(tensor.sub_format, 1)
    try:
        order, placement = locate(*given, tensor.original_format, groups=groups)
    except UsageError:
        if fallback is None or tensor.original_format is not None:
            raise
        order, placement = locate(*given, as_format(fallback), groups=groups)
    if order == tensor.format:
        return stored
    return replace(stored.seen_as(shape, placement.index), order=order)


def array_values(path: Path) -> Values:
    """An .npy file. A memory map cannot hold Python objects, so nothing is unpickled."""

    def opened() -> Array:
        try:
            array: Array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call,unused-ignore]
        except Exception as error:  # NumPy's header parser lets several kinds through
            pickled = "Python objects" in str(error)
            cause = "it holds Python objects, which are never unpickled" if pickled else error
            raise UsageError(f"cannot read the golden array: {cause}") from None
        return array

    def take(places: Places) -> Array:
        array = opened()
        return np.array(
            array.reshape(-1)[places] if array.flags.c_contiguous else array.flat[places]
        )

    first = opened()
    return Values(first.shape, first.dtype, Format.ND, take)
