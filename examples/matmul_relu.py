"""C = relu(A @ B + bias): the Matmul object computes tiles, and the vector cores finish them.

Run it with: npucore run examples/matmul_relu.py
"""

import asc
import numpy as np
from asc.lib import host
from asc.runtime import config

VECTOR_CORES = 4
WORKSPACE_BYTES = 16 * 1024 * 1024


@asc.jit
def matmul_relu(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    bias: asc.GlobalAddress,
    c: asc.GlobalAddress,
    tiling: asc.adv.TCubeTiling,
    workspace: asc.GlobalAddress,
):
    """Each core's share must hold whole base tiles."""
    shares_down = tiling.m // tiling.single_core_m
    row = asc.get_block_idx() % shares_down * tiling.single_core_m
    column = asc.get_block_idx() // shares_down * tiling.single_core_n
    a_gm, b_gm = asc.GlobalTensor(), asc.GlobalTensor()
    bias_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a + row * tiling.k_a)
    b_gm.set_global_buffer(b + column)
    bias_gm.set_global_buffer(bias + column)
    c_gm.set_global_buffer(c + row * tiling.n + column)

    pipe = asc.TPipe()
    matmul = asc.adv.Matmul(
        a=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16),
        b=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16),
        c=asc.adv.MatmulType(asc.TPosition.VECIN, asc.CubeFormat.ND, asc.float32),
        bias=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float32),
    )
    # From here on, only the vector cores run.
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    results = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(results, 1, tiling.base_m * tiling.base_n * 4)

    matmul.set_tensor_a(a_gm)
    matmul.set_tensor_b(b_gm)
    matmul.set_bias(bias_gm)
    tiles_down = tiling.single_core_m // tiling.base_m
    rows = asc.DataCopyParams(tiling.base_m, tiling.base_n // 8, 0, (tiling.n - tiling.base_n) // 8)
    with matmul.iterate() as count:
        tile = results.alloc_tensor(asc.float32)
        matmul.get_tensor_c(tile, en_sequential_write=True)
        asc.relu(tile, tile, tiling.base_m * tiling.base_n)
        results.enque(tile)

        tile = results.deque(asc.float32)
        corner = count % tiles_down * tiling.base_m * tiling.n + count // tiles_down * tiling.base_n
        asc.data_copy(c_gm[corner:], tile, rows)
        results.free_tensor(tile)
    matmul.end()


def make_tiling(m, n, k):
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_c_type(host.TPosition.VECIN, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_bias_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.enable_bias(True)
    tiler.set_dim(VECTOR_CORES)
    tiler.set_org_shape(m, n, k)
    tiler.set_shape(m, n, k)
    tiler.set_fix_split(64, 64, -1)
    tiler.set_traverse(host.MatrixTraverse.FIRSTM)
    tiling = asc.adv.TCubeTiling()
    if tiler.get_tiling(tiling) != 0:
        raise SystemExit("no tiling fits")
    return tiling


def main():
    config.set_platform(config.Backend.Model)
    m, n, k = 256, 512, 192
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in [(m, k), (k, n)])
    bias, c = rng.standard_normal(n).astype(np.float32), np.zeros((m, n), np.float32)
    tiling = make_tiling(m, n, k)
    # A block has two vector cores.
    blocks = tiling.used_core_num // 2
    matmul_relu[blocks](a, b, bias, c, tiling, np.zeros(WORKSPACE_BYTES, np.uint8))
    np.testing.assert_allclose(c, np.maximum(a.astype(np.float64) @ b + bias, 0), atol=1e-3)
    print(f"relu(A @ B + bias) on {tiling.used_core_num} vector cores matches NumPy")


if __name__ == "__main__":
    main()
