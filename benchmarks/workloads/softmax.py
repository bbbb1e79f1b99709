"""The softmax of 2048 rows of 1024 float32 values: reductions, and scalars read from buffers."""

import numpy as np

from npucore import asc

BLOCKS, ROWS, WIDTH = 8, 2048, 1024
OUTPUT = np.float32
TOLERANCE = {"rtol": 1e-5}


def inputs(rng):
    return (rng.standard_normal((ROWS, WIDTH), np.float32),)


def expected(x):
    powers = np.exp(x, dtype=np.float64)
    return powers / powers.sum(axis=1, keepdims=True)


def with_numpy(x, out):
    row = np.empty(WIDTH, np.float32)
    for index, source in enumerate(x):
        row[:] = source
        row -= np.maximum.reduce(row)
        np.exp(row, row)
        row /= np.add.reduce(row)
        out[index] = row


def with_npucore(x, out):
    kernel[BLOCKS](x, out, x.size // BLOCKS)


def with_triton(x, out):
    import triton_kernels

    triton_kernels.launch(triton_kernels.softmax, ROWS, (x, out), WIDTH)


def with_pallas(x, out):
    import pallas_kernels

    out[:] = pallas_kernels.softmax(x[: len(out)])


@asc.jit
def kernel(x: asc.GlobalAddress, out: asc.GlobalAddress, share: int):
    x_gm, out_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share)
    out_gm.set_global_buffer(out + asc.get_block_idx() * share)
    pipe = asc.TPipe()
    rows, results = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECOUT, 2)
    stat_buffer, work_buffer = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(rows, 2, 4 * WIDTH)
    pipe.init_buffer(results, 2, 4 * WIDTH)
    pipe.init_buffer(stat_buffer, 32)
    pipe.init_buffer(work_buffer, WIDTH)
    stat, work = stat_buffer.get(asc.float32), work_buffer.get(asc.float32)
    for start in range(0, share, WIDTH):
        row = rows.alloc_tensor(asc.float32)
        asc.data_copy(row, x_gm[start:], WIDTH)
        rows.enque(row)

        row = rows.deque(asc.float32)
        asc.reduce_max(stat, row, work, WIDTH)
        asc.adds(row, row, 0.0 - stat.get_value(0), WIDTH)
        asc.exp(row, row, WIDTH)
        asc.reduce_sum(stat, row, work, WIDTH)
        result = results.alloc_tensor(asc.float32)
        asc.muls(result, row, 1.0 / stat.get_value(0), WIDTH)
        rows.free_tensor(row)
        results.enque(result)

        result = results.deque(asc.float32)
        asc.data_copy(out_gm[start:], result, WIDTH)
        results.free_tensor(result)
