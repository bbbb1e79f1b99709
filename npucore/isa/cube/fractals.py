"""Where the elements of the cube's matrices lie.

Each layout lists a matrix's valid elements row by row, so a reshape gives the plain matrix.
"""

from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS
from npucore.contract.layout import Layout
from npucore.isa.load.fractals import FRACTAL_BYTES
from npucore.numerics.sizes import ceil_div

# The rows of every fractal, and the columns of one in L0C.
SIDE = FRACTAL_ROWS


def left_matrix(m: int, k: int, size: int) -> Layout:
    """A in L0A, m by k: fractals of 16 rows by 32 bytes, in row-major order."""
    lanes = BLOCK_BYTES // size
    band = ceil_div(k, lanes) * FRACTAL_BYTES
    return _blocked((m, SIDE, band, BLOCK_BYTES), (k, lanes, FRACTAL_BYTES, size), size)


def right_matrix(n: int, k: int, size: int) -> Layout:
    """The transpose of B in L0B, n by k: all columns of one 32-byte slice of k, then the next."""
    slab = ceil_div(n, SIDE) * FRACTAL_BYTES
    return _blocked((n, n, 0, BLOCK_BYTES), (k, BLOCK_BYTES // size, slab, size), size)


def result_matrix(m: int, n: int, size: int) -> Layout:
    """C in L0C, m by n: all rows of 16 columns, then those of the next 16."""
    slab = ceil_div(m, SIDE) * SIDE * SIDE * size
    return _blocked((m, m, 0, SIDE * size), (n, SIDE, slab, size), size)


def _blocked(rows: tuple[int, ...], columns: tuple[int, ...], size: int) -> Layout:
    """Each axis is its length, its length in a block, and the strides of blocks and elements."""
    shape: list[int] = []
    strides: list[int] = []
    for length, block, block_stride, stride in (rows, columns):
        shape += (ceil_div(length, block), min(length, block))
        strides += (block_stride, stride)
    padded = Layout.strided(tuple(shape), tuple(strides), size)
    height, width = shape[0] * shape[1], shape[2] * shape[3]
    if (height, width) == (rows[0], columns[0]):
        return padded
    return Layout.indexed(padded.offsets.reshape(height, width)[: rows[0], : columns[0]], size)
