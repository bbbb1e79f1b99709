"""A 1024-cubed float16 product, in steps of 128 x 256 x 64: mostly fractal layouts and the cube."""

import numpy as np

from npucore import asc
from npucore.asc.runtime.config import KernelType

SIZE, ROWS, COLUMNS, DEPTH = 1024, 128, 256, 64
OUTPUT = np.float32
TOLERANCE = {"atol": 1e-3}


def inputs(rng):
    """A, and the transpose of B, as a linear layer keeps its weights."""
    return tuple(rng.standard_normal((SIZE, SIZE)).astype(np.float16) for _ in range(2))


def expected(x, w):
    return x.astype(np.float64) @ w.astype(np.float64).T


def with_numpy(x, w, out):
    left, right = np.empty((ROWS, DEPTH), np.float16), np.empty((COLUMNS, DEPTH), np.float16)
    for row in range(0, SIZE, ROWS):
        for column in range(0, SIZE, COLUMNS):
            sums = np.zeros((ROWS, COLUMNS), np.float32)
            for depth in range(0, SIZE, DEPTH):
                left[:] = x[row : row + ROWS, depth : depth + DEPTH]
                right[:] = w[column : column + COLUMNS, depth : depth + DEPTH]
                sums += left.astype(np.float32) @ right.astype(np.float32).T
            out[row : row + ROWS, column : column + COLUMNS] = sums


def with_npucore(x, w, out):
    kernel[SIZE // ROWS](x, w, out)


def with_triton(x, w, out):
    import triton_kernels

    tiles = (SIZE // ROWS) * (SIZE // COLUMNS)
    triton_kernels.launch(triton_kernels.matmul, tiles, (x, w, out), SIZE, ROWS, COLUMNS, DEPTH)


def with_pallas(x, w, out):
    import pallas_kernels

    out[:] = pallas_kernels.matmul(x[: len(out)], w, ROWS, COLUMNS, DEPTH)


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def kernel(x: asc.GlobalAddress, w: asc.GlobalAddress, out: asc.GlobalAddress):
    x_gm, w_gm, out_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * ROWS * SIZE)
    w_gm.set_global_buffer(w)
    out_gm.set_global_buffer(out + asc.get_block_idx() * ROWS * SIZE)
    pipe = asc.TPipe()
    staged, results = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.CO1, 1)
    lefts, rights = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1)
    pipe.init_buffer(staged, 2, 2 * (ROWS + COLUMNS) * DEPTH)
    pipe.init_buffer(lefts, 2, 2 * ROWS * DEPTH)
    pipe.init_buffer(rights, 2, 2 * COLUMNS * DEPTH)
    pipe.init_buffer(results, 1, 4 * ROWS * COLUMNS)
    cut_x = asc.Nd2NzParams(1, ROWS, DEPTH, 0, SIZE, ROWS, 1, 0)
    cut_w = asc.Nd2NzParams(1, COLUMNS, DEPTH, 0, SIZE, COLUMNS, 1, 0)
    one_slice = asc.LoadData2DParams(0, ROWS // 16, 1, 0, DEPTH // 16 - 1)
    all_of_w = asc.LoadData2DParams(0, COLUMNS * DEPTH // 256, 1)
    for column in range(0, SIZE, COLUMNS):
        sums = results.alloc_tensor(asc.float32)
        for depth in range(0, SIZE, DEPTH):
            tiles = staged.alloc_tensor(asc.float16)
            asc.data_copy(tiles, x_gm[depth:], cut_x)
            asc.data_copy(tiles[ROWS * DEPTH :], w_gm[column * SIZE + depth :], cut_w)
            staged.enque(tiles)

            tiles = staged.deque(asc.float16)
            left, right = lefts.alloc_tensor(asc.float16), rights.alloc_tensor(asc.float16)
            for first in range(0, DEPTH, 16):
                asc.load_data(left[first * 16 :], tiles[first * ROWS :], one_slice)
            asc.load_data(right, tiles[ROWS * DEPTH :], all_of_w)
            staged.free_tensor(tiles)
            lefts.enque(left)
            rights.enque(right)

            left, right = lefts.deque(asc.float16), rights.deque(asc.float16)
            step = asc.MmadParams(
                ROWS, COLUMNS, DEPTH, unit_flag=0, cmatrix_source=False, cmatrix_init_val=depth == 0
            )
            asc.mmad(sums, left, right, step)
            lefts.free_tensor(left)
            rights.free_tensor(right)
        results.enque(sums)
        sums = results.deque(asc.float32)
        asc.fixpipe(out_gm[column:], sums, asc.FixpipeParamsV220(COLUMNS, ROWS, ROWS, SIZE))
        results.free_tensor(sums)
