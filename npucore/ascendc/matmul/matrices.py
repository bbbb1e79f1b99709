"""Where a matrix's elements lie: row by row (ND) or in fractals (NZ), alone or in a batch."""

from dataclasses import dataclass

import numpy as np

from npucore.ascendc.matmul.plan import Axes, BatchLayout, Tile
from npucore.contract.hardware import Space
from npucore.contract.operands import POISON, Access, Pointer, Region, Storage
from npucore.numerics.dtypes import Array, DType


@dataclass(frozen=True)
class Matrix:
    """A matrix as it is stored. With `lanes`, it is strips of that many columns, `pitch` high."""

    start: Pointer
    pitch: int
    lanes: int = 0

    def part(self, tile: Tile) -> Access:
        """Exactly the tile's elements. In row-major order, they are its rows."""
        row, column, height, width = tile
        start, pitch, lanes, size = self.start, self.pitch, self.lanes, self.start.element.size
        if not lanes:
            corner = start.moved((row * pitch + column) * size)
            return corner.strided((height, width), (pitch * size, size))
        if column % lanes or width % lanes:
            strip, lane = np.divmod(np.arange(column, column + width), lanes)
            rows = np.arange(row, row + height)[:, None]
            return start.indexed(((strip * pitch + rows) * lanes + lane) * size)
        corner = start.moved((column * pitch + row * lanes) * size)
        strides = (lanes * size, pitch * lanes * size, size)
        return corner.strided((height, width // lanes, lanes), strides)


def as_rows(stored: Array) -> Array:
    return stored.reshape(len(stored), -1)


def scratch(name: str, size: int, element: DType) -> Pointer:
    """Fresh memory that stands for a piece of the system workspace."""
    storage = Storage(Space.GM, np.full(size, POISON, np.uint8))
    return Pointer(Region(storage, 0, size, name), 0, element)


def place_in_batch(
    layout: BatchLayout, axes: Axes, index: int, height: int, width: int
) -> tuple[int, int]:
    """The offset and the row pitch, in elements, of one stored matrix of a batch."""
    heads = axes.n * axes.g
    if layout is BatchLayout.BSNGD:
        batch, head = divmod(index, heads)
        return (batch * axes.s * heads + head) * axes.d, heads * axes.d
    if layout is BatchLayout.SBNGD:
        return index * axes.d, axes.b * heads * axes.d
    return index * height * width, width
