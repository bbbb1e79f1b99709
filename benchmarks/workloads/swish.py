"""x / (1 + exp(-x)) on 2 Mi float16 values, in tiles of 2048: arithmetic in half precision."""

import numpy as np

from npucore import asc

BLOCKS, TILES, TILE = 8, 1024, 2048
OUTPUT = np.float16
TOLERANCE = {"rtol": 3e-3, "atol": 1e-7}


def inputs(rng):
    return (rng.standard_normal(TILES * TILE).astype(np.float16),)


def expected(x):
    return x / (1 + np.exp(-x, dtype=np.float64))


def with_numpy(x, out):
    tile, result = np.empty((2, TILE), np.float16)
    for start in range(0, x.size, TILE):
        tile[:] = x[start : start + TILE]
        np.multiply(tile, -1, result)
        np.exp(result, result)
        np.add(result, 1, result)
        np.divide(tile, result, result)
        out[start : start + TILE] = result


def with_npucore(x, out):
    kernel[BLOCKS](x, out, x.size // BLOCKS)


def with_triton(x, out):
    import triton_kernels

    triton_kernels.launch(triton_kernels.swish, TILES, (x, out), TILE)


def with_pallas(x, out):
    import pallas_kernels

    out[:] = pallas_kernels.swish(x[: len(out)], TILE)


@asc.jit
def kernel(x: asc.GlobalAddress, out: asc.GlobalAddress, share: int):
    x_gm, out_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share)
    out_gm.set_global_buffer(out + asc.get_block_idx() * share)
    pipe = asc.TPipe()
    tiles, results = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(tiles, 2, 2 * TILE)
    pipe.init_buffer(results, 2, 2 * TILE)
    for start in range(0, share, TILE):
        tile = tiles.alloc_tensor(asc.float16)
        asc.data_copy(tile, x_gm[start:], TILE)
        tiles.enque(tile)

        tile, result = tiles.deque(asc.float16), results.alloc_tensor(asc.float16)
        asc.muls(result, tile, -1.0, TILE)
        asc.exp(result, result, TILE)
        asc.adds(result, result, 1.0, TILE)
        asc.div(result, tile, result, TILE)
        tiles.free_tensor(tile)
        results.enque(result)

        result = results.deque(asc.float16)
        asc.data_copy(out_gm[start:], result, TILE)
        results.free_tensor(result)
