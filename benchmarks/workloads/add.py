"""The sum of two vectors of 4 Mi float32 values, in tiles of 2048: mostly copies and queues."""

import numpy as np

from npucore import asc

BLOCKS, TILES, TILE = 8, 2048, 2048
OUTPUT = np.float32
TOLERANCE = {"rtol": 1e-6}


def inputs(rng):
    return tuple(rng.standard_normal(TILES * TILE, np.float32) for _ in range(2))


def expected(x, y):
    return np.add(x, y, dtype=np.float64)


def with_numpy(x, y, out):
    left, right, total = (np.empty(TILE, np.float32) for _ in range(3))
    for start in range(0, x.size, TILE):
        tile = slice(start, start + TILE)
        left[:] = x[tile]
        right[:] = y[tile]
        np.add(left, right, total)
        out[tile] = total


def with_npucore(x, y, out):
    kernel[BLOCKS](x, y, out, x.size // BLOCKS)


def with_triton(x, y, out):
    import triton_kernels

    triton_kernels.launch(triton_kernels.add, TILES, (x, y, out), TILE)


def with_pallas(x, y, out):
    import pallas_kernels

    out[:] = pallas_kernels.add(x[: len(out)], y[: len(out)], TILE)


@asc.jit
def kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, out: asc.GlobalAddress, share: int):
    x_gm, y_gm, out_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share)
    y_gm.set_global_buffer(y + asc.get_block_idx() * share)
    out_gm.set_global_buffer(out + asc.get_block_idx() * share)
    pipe = asc.TPipe()
    lefts, rights = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECIN, 2)
    totals = asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(lefts, 2, 4 * TILE)
    pipe.init_buffer(rights, 2, 4 * TILE)
    pipe.init_buffer(totals, 2, 4 * TILE)
    for start in range(0, share, TILE):
        left = lefts.alloc_tensor(asc.float32)
        asc.data_copy(left, x_gm[start:], TILE)
        lefts.enque(left)
        right = rights.alloc_tensor(asc.float32)
        asc.data_copy(right, y_gm[start:], TILE)
        rights.enque(right)

        left, right = lefts.deque(asc.float32), rights.deque(asc.float32)
        total = totals.alloc_tensor(asc.float32)
        asc.add(total, left, right, TILE)
        lefts.free_tensor(left)
        rights.free_tensor(right)
        totals.enque(total)

        total = totals.deque(asc.float32)
        asc.data_copy(out_gm[start:], total, TILE)
        totals.free_tensor(total)
