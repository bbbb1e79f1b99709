"""A 2048 x 1024 float32 matrix in tiles of 32 x 64: strided copies, and both kinds of mask.

In each tile the odd columns are scaled by a row of factors, and then the first 50 are rectified.
"""

import numpy as np

from npucore import asc

BLOCKS, HEIGHT, WIDTH, ROWS, COLUMNS, RECTIFIED = 8, 2048, 1024, 32, 64, 50
ODD_LANES = 0xAAAA_AAAA_AAAA_AAAA
OUTPUT = np.float32
TOLERANCE = {"rtol": 1e-6}


def inputs(rng):
    x = rng.standard_normal((HEIGHT, WIDTH), np.float32)
    return x, rng.standard_normal(COLUMNS, np.float32)


def expected(x, factors):
    lane = np.arange(WIDTH) % COLUMNS
    scaled = x * np.where(lane % 2, factors[lane].astype(np.float64), 1)
    return np.where(lane < RECTIFIED, scaled.clip(min=0), scaled)


def with_numpy(x, factors, out):
    tile = np.empty((ROWS, COLUMNS), np.float32)
    odd, first, odd_factors = tile[:, 1::2], tile[:, :RECTIFIED], factors[1::2]
    for row in range(0, HEIGHT, ROWS):
        for column in range(0, WIDTH, COLUMNS):
            window = slice(row, row + ROWS), slice(column, column + COLUMNS)
            tile[:] = x[window]
            np.multiply(odd, odd_factors, odd)
            np.maximum(first, 0, out=first)
            out[window] = tile


def with_npucore(x, factors, out):
    kernel[BLOCKS](x, factors, out, x.size // BLOCKS)


def with_triton(x, factors, out):
    import triton_kernels

    tiles, sizes = x.size // (ROWS * COLUMNS), (WIDTH, ROWS, COLUMNS, RECTIFIED)
    triton_kernels.launch(triton_kernels.masked, tiles, (x, factors, out), *sizes)


def with_pallas(x, factors, out):
    import pallas_kernels

    out[:] = pallas_kernels.masked(x[: len(out)], factors, ROWS, RECTIFIED)


@asc.jit
def kernel(x: asc.GlobalAddress, factors: asc.GlobalAddress, out: asc.GlobalAddress, share: int):
    x_gm, factors_gm, out_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share)
    factors_gm.set_global_buffer(factors)
    out_gm.set_global_buffer(out + asc.get_block_idx() * share)
    pipe = asc.TPipe()
    tiles, results = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECOUT, 2)
    constants = asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(tiles, 2, 4 * ROWS * COLUMNS)
    pipe.init_buffer(results, 2, 4 * ROWS * COLUMNS)
    pipe.init_buffer(constants, 1, 4 * COLUMNS)
    scale = constants.alloc_tensor(asc.float32)
    asc.data_copy(scale, factors_gm, COLUMNS)
    constants.enque(scale)
    scale = constants.deque(asc.float32)

    length, gap = COLUMNS // 8, (WIDTH - COLUMNS) // 8  # in blocks of 32 bytes
    gather = asc.DataCopyParams(ROWS, length, gap, 0)
    scatter = asc.DataCopyParams(ROWS, length, 0, gap)
    same_row = asc.BinaryRepeatParams(1, 1, 1, 8, 8, 0)
    for band in range(0, share, ROWS * WIDTH):
        for column in range(0, WIDTH, COLUMNS):
            tile = tiles.alloc_tensor(asc.float32)
            asc.data_copy(tile, x_gm[band + column :], gather)
            tiles.enque(tile)

            tile, result = tiles.deque(asc.float32), results.alloc_tensor(asc.float32)
            asc.adds(result, tile, 0.0, ROWS * COLUMNS)
            tiles.free_tensor(tile)
            asc.mul(result, result, scale, [ODD_LANES, 0], ROWS, same_row)
            asc.relu(result, result, RECTIFIED, ROWS, asc.UnaryRepeatParams())
            results.enque(result)

            result = results.deque(asc.float32)
            asc.data_copy(out_gm[band + column :], result, scatter)
            results.free_tensor(result)
    constants.free_tensor(scale)
