"""C = A @ B on the cube cores, in tiles, with double buffering at every level.

Run it with: npucore run examples/tiled_matmul.py
"""

import asc
import numpy as np
from asc.runtime import config

BLOCKS = 4
TILE_M, TILE_N, TILE_K = 64, 128, 64
BUFFERS = 2
SIDE = 16  # the cube works on fractals of 16 x 16 float16 values
FRACTAL = SIDE * SIDE


@asc.jit(kernel_type=config.KernelType.AIC_ONLY)
def matmul(
    a: asc.GlobalAddress, b: asc.GlobalAddress, c: asc.GlobalAddress, m: int, n: int, k: int
):
    """A and B are row-major float16, C is float32. Each size is a multiple of its tile's."""
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a, m * k)
    b_gm.set_global_buffer(b, k * n)
    c_gm.set_global_buffer(c, m * n)

    # A tile goes from GM to L1 (A1, B1), on to L0 (A2, B2), and into the sums in L0C (CO1).
    pipe = asc.TPipe()
    a_l1, b_l1 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.B1, 1)
    a_l0, b_l0 = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1)
    results = asc.TQue(asc.TPosition.CO1, 1)
    pipe.init_buffer(a_l1, BUFFERS, TILE_M * TILE_K * 2)
    pipe.init_buffer(b_l1, BUFFERS, TILE_K * TILE_N * 2)
    pipe.init_buffer(a_l0, BUFFERS, TILE_M * TILE_K * 2)
    pipe.init_buffer(b_l0, BUFFERS, TILE_K * TILE_N * 2)
    pipe.init_buffer(results, BUFFERS, TILE_M * TILE_N * 4)

    across = n // TILE_N
    for tile in range(asc.get_block_idx(), m // TILE_M * across, asc.get_block_num()):
        row, column = tile // across * TILE_M, tile % across * TILE_N
        sums = results.alloc_tensor(asc.float32)
        for depth in range(0, k, TILE_K):
            # pyasc builds a helper for one type of queue only, so the helpers take tensors.
            a_tile, b_tile = a_l1.alloc_tensor(asc.float16), b_l1.alloc_tensor(asc.float16)
            fetch(a_tile, a_gm[row * k + depth :], TILE_M, TILE_K, k)
            a_l1.enque(a_tile)
            fetch(b_tile, b_gm[depth * n + column :], TILE_K, TILE_N, n)
            b_l1.enque(b_tile)

            a_tile, left = a_l1.deque(asc.float16), a_l0.alloc_tensor(asc.float16)
            arrange(left, a_tile, TILE_M, TILE_K, False)
            a_l0.enque(left)
            a_l1.free_tensor(a_tile)
            b_tile, right = b_l1.deque(asc.float16), b_l0.alloc_tensor(asc.float16)
            arrange(right, b_tile, TILE_K, TILE_N, True)
            b_l0.enque(right)
            b_l1.free_tensor(b_tile)

            left, right = a_l0.deque(asc.float16), b_l0.deque(asc.float16)
            step = asc.MmadParams(
                TILE_M,
                TILE_N,
                TILE_K,
                unit_flag=0,
                cmatrix_source=False,
                cmatrix_init_val=depth == 0,
            )
            # With fewer than 10 fractals in `sums`, a pipe_barrier(PIPE_M) would have to follow.
            asc.mmad(sums, left, right, step)
            a_l0.free_tensor(left)
            b_l0.free_tensor(right)
        results.enque(sums)

        sums = results.deque(asc.float32)
        asc.fixpipe(
            c_gm[row * n + column :], sums, asc.FixpipeParamsV220(TILE_N, TILE_M, TILE_M, n)
        )
        results.free_tensor(sums)


@asc.jit
def fetch(tile: asc.LocalTensor, source: asc.GlobalTensor, rows: int, columns: int, pitch: int):
    """Cut a tile out of a row-major matrix. In L1 its fractals lie column by column."""
    asc.data_copy(tile, source, asc.Nd2NzParams(1, rows, columns, 0, pitch, rows, 1, 0))


@asc.jit
def arrange(
    tile: asc.LocalTensor, staged: asc.LocalTensor, rows: int, columns: int, transpose: bool
):
    """The cube wants the fractals row by row, and those of B each transposed."""
    band = asc.LoadData2DParams(0, columns // SIDE, rows // SIDE, 0, 0, transpose, 0)
    for i in range(rows // SIDE):
        asc.load_data(tile[i * SIDE * columns :], staged[i * FRACTAL :], band)


def main():
    config.set_platform(config.Backend.Model)
    m, n, k = 256, 384, 192
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in [(m, k), (k, n)])
    c = np.zeros((m, n), np.float32)
    matmul[BLOCKS](a, b, c, m, n, k)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)
    print(f"a {m} x {k} by {k} x {n} product on {BLOCKS} blocks matches NumPy")


if __name__ == "__main__":
    main()
