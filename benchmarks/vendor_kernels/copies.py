"""After data_copy: each core loads its rows of a float16 matrix, tile by tile, into UB or L1.

The originals load every tile over the one before and store nothing. To be free of races, these
fill the memory with tiles and then wait for the pipe. To be checked, they store their last tile.
"""

import numpy as np

from npucore import asc
from npucore.asc.runtime.config import KernelType

UB_ELEMENTS = 96 * 1024
L1_ELEMENTS = 256 * 1024
SIDE = 16


@asc.jit(kernel_type=KernelType.AIV_ONLY)
def load_to_ub(
    x: asc.GlobalAddress,
    last: asc.GlobalAddress,
    side: int,
    height: int,
    width: int,
    strips: int,
    passes: int,
):
    """Each of `strips` bands of columns is loaded `passes` times before the next."""
    x_gm, last_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    last_gm.set_global_buffer(last)
    ring = asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 0, UB_ELEMENTS)
    rows, tile, band = side // asc.get_block_num(), height * width, side // strips
    top = asc.get_block_idx() * rows
    shape = asc.DataCopyParams(height, width // SIDE, (side - width) // SIDE, 0)
    place = asc.number(0, asc.int32)
    for turn in range(strips * passes):
        left = turn // passes * band
        for row in range(top, top + rows, height):
            for column in range(left, left + band, width):
                if place + tile > UB_ELEMENTS:
                    asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
                    place = asc.number(0, asc.int32)
                asc.data_copy(ring[place:], x_gm[row * side + column :], shape)
                place += tile
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(last_gm[asc.get_block_idx() * SIDE :], ring[place - SIDE :], SIDE)


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def load_to_l1(x: asc.GlobalAddress, last: asc.GlobalAddress, side: int, height: int, width: int):
    x_gm, last_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    last_gm.set_global_buffer(last)
    ring = asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, L1_ELEMENTS)
    rows, tile = side // asc.get_block_num(), height * width
    top = asc.get_block_idx() * rows
    shape = asc.Nd2NzParams(1, height, width, 0, side, height, 1, 0)
    place = asc.number(0, asc.int32)
    for row in range(top, top + rows, height):
        for column in range(0, side, width):
            if place + tile > L1_ELEMENTS:
                asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
                place = asc.number(0, asc.int32)
            asc.data_copy(ring[place:], x_gm[row * side + column :], shape)
            place += tile
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(last_gm[asc.get_block_idx() * SIDE :], ring[place - SIDE :], SIDE)


def run_ub(height, width, strips=1, passes=1, side=12288):
    _run(load_to_ub, 48, side, height, width, strips, passes)


def run_l1(height, width, side=12288):
    _run(load_to_l1, 24, side, height, width)


def _run(kernel, blocks, side, *tiling):
    x = np.random.default_rng(0).integers(-99, 99, (side, side), np.int8).astype(np.float16)
    last = np.zeros((blocks, SIDE), np.float16)
    kernel[blocks](x, last, side, *tiling)
    rows = side // blocks
    assert np.array_equal(last, x[rows - 1 :: rows, -SIDE:])
