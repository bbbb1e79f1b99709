"""Where a matrix's elements lie: row by row (ND) or in fractals (NZ)."""

from typing import NamedTuple

import numpy as np

from npucore.ascendc.matmul.tiling import Tile
from npucore.contract.findings import Kind
from npucore.contract.hardware import FRACTAL_ROWS, Space
from npucore.contract.operands import POISON, Access, Pointer, Region, Storage
from npucore.machine.core import Core
from npucore.numerics.dtypes import DType
from npucore.numerics.sizes import round_up

# Up to this many elements, an overrun is reported like any other, and the kernel goes on.
_MOST_FOLLOWED = 2**18


class Matrix(NamedTuple):
    """A matrix as it is stored. With `lanes`, it is strips of that many columns, `pitch` high."""

    start: Pointer
    pitch: int
    lanes: int = 0

    def part(self, tile: Tile) -> Access:
        """Exactly the tile's elements. In row-major order, they are its rows."""
        row, column, height, width = tile
        (start, pitch, lanes), size = self, self.start.element.size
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


def scratch(name: str, size: int, element: DType) -> Pointer:
    """Fresh memory that stands for a piece of the system workspace."""
    storage = Storage(Space.GM, np.full(size, POISON, np.uint8))
    return Pointer(Region(storage, 0, size, name), 0, element)


def require_room(core: Core, name: str, what: str, start: Pointer, *shape: int) -> None:
    """End the launch over an overrun so large that following it would exhaust the host."""
    region, elements, work = start.region, 1, 1
    for axis, size in enumerate(reversed(shape)):
        elements *= size
        # A small matrix costs as much as a whole fractal.
        work *= round_up(size, FRACTAL_ROWS) if axis < 2 else size
    room = (region.stop - region.start) // start.element.size
    if elements > room and work > _MOST_FOLLOWED:
        core.fail(
            Kind.OUT_OF_BOUNDS,
            f"[[{name}]] takes {what} as {' x '.join(map(str, shape))} elements, "
            f"but {region.name} holds {room}",
            "check the tiling, [[set_tail]], the batch sizes and the tensor's length",
        )
