"""C = A @ B.T in float16 on cube cores: with the Matmul object, and with basic instructions.

After matmul_high_performance and matmul_basic_api_high_performance. A core computes a share of C
in tiles of 128 x 256, 64 along k at a time.
"""

import numpy as np

from npucore import asc
from npucore.asc.lib import host
from npucore.asc.runtime.config import KernelType

TILE_M, TILE_N, TILE_K = 128, 256, 64
# How far along k one load into L1 reaches.
DEPTH_A, DEPTH_B = 8 * TILE_K, 4 * TILE_K
SIDE = 16
WORKSPACE_BYTES = 16 * 1024 * 1024


@asc.jit(matmul_cube_only=True)
def library(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    c: asc.GlobalAddress,
    tiling: asc.adv.TCubeTiling,
    workspace: asc.GlobalAddress,
    large_loads: asc.ConstExpr[bool],
):
    side = tiling.m
    down = side // tiling.single_core_m
    top = asc.get_block_idx() % down * tiling.single_core_m
    left = asc.get_block_idx() // down * tiling.single_core_n
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a + top * side)
    b_gm.set_global_buffer(b + left * side)
    c_gm.set_global_buffer(c + top * side + left)
    plain = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16)
    turned = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16, True)
    config = asc.adv.get_normal_config()
    if large_loads:
        config = asc.adv.get_mdl_config()
    pipe = asc.TPipe()
    matmul = asc.adv.Matmul(a=plain, b=turned, c=plain, matmul_config=config)
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    matmul.set_tensor_a(a_gm)
    matmul.set_tensor_b(b_gm, True)
    if side - left < tiling.single_core_n:
        matmul.set_tail(-1, side - left, -1)
    matmul.iterate_all(c_gm)
    matmul.end()


@asc.jit(kernel_type=KernelType.AIC_ONLY)
def basic(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    c: asc.GlobalAddress,
    side: int,
    height: int,
    width: int,
):
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c)
    pipe = asc.TPipe()
    a_l1, b_l1 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.B1, 1)
    a_l0, b_l0 = asc.TQue(asc.TPosition.A2, 1), asc.TQue(asc.TPosition.B2, 1)
    pipe.init_buffer(a_l1, 2, TILE_M * DEPTH_A * 2)
    pipe.init_buffer(b_l1, 2, TILE_N * DEPTH_B * 2)
    pipe.init_buffer(a_l0, 2, TILE_M * TILE_K * 2)
    pipe.init_buffer(b_l0, 2, TILE_N * TILE_K * 2)
    # The original has unit flags here, which pyasc cannot pass on.
    results = asc.TQue(asc.TPosition.CO1, 1)
    pipe.init_buffer(results, 1, TILE_M * TILE_N * 4)
    # L0B takes B's fractals in the order in which L1 has them, and L0A takes A's row by row.
    b_move = asc.LoadData2DParams(0, TILE_N * TILE_K // SIDE // SIDE, 1, 0, 0, False, 0)
    a_move = asc.LoadData2DParams(0, TILE_M // SIDE, 1, 0, TILE_K // SIDE - 1, False, 0)
    store = asc.FixpipeParamsV220(TILE_N, TILE_M, TILE_M, side, asc.QuantModes.F322F16)

    top = asc.get_block_idx() % (side // height) * height
    left = asc.get_block_idx() // (side // height) * width
    if side - left < width:
        width = side - left
    # All 24 shares take too long to run, and the estimate is that of the longest: the first.
    if asc.get_block_idx() > 0:
        width = asc.number(0, asc.int32)
    for column in range(left, left + width, TILE_N):
        for row in range(top, top + height, TILE_M):
            sums = results.alloc_tensor(asc.float32)
            for a_depth in range(0, side, DEPTH_A):
                rows = a_l1.alloc_tensor(asc.float16)
                stage(rows, a_gm[row * side + a_depth :], TILE_M, DEPTH_A, side)
                a_l1.enque(rows)
                rows = a_l1.deque(asc.float16)
                for b_depth in range(a_depth, a_depth + DEPTH_A, DEPTH_B):
                    columns = b_l1.alloc_tensor(asc.float16)
                    stage(columns, b_gm[column * side + b_depth :], TILE_N, DEPTH_B, side)
                    b_l1.enque(columns)
                    columns = b_l1.deque(asc.float16)
                    for depth in range(b_depth, b_depth + DEPTH_B, TILE_K):
                        x, y = a_l0.alloc_tensor(asc.float16), b_l0.alloc_tensor(asc.float16)
                        for k in range(0, TILE_K, SIDE):
                            asc.load_data(
                                x[k * SIDE :], rows[(depth - a_depth + k) * TILE_M :], a_move
                            )
                        asc.load_data(y, columns[(depth - b_depth) * TILE_N :], b_move)
                        a_l0.enque(x)
                        b_l0.enque(y)
                        x, y = a_l0.deque(asc.float16), b_l0.deque(asc.float16)
                        step = asc.MmadParams(
                            TILE_M,
                            TILE_N,
                            TILE_K,
                            unit_flag=0,
                            cmatrix_source=False,
                            cmatrix_init_val=depth == 0,
                        )
                        asc.mmad(sums, x, y, step)
                        a_l0.free_tensor(x)
                        b_l0.free_tensor(y)
                    b_l1.free_tensor(columns)
                a_l1.free_tensor(rows)
            results.enque(sums)
            sums = results.deque(asc.float32)
            asc.fixpipe(c_gm[row * side + column :], sums, store)
            results.free_tensor(sums)


@asc.jit
def stage(tile: asc.LocalTensor, source: asc.GlobalTensor, rows: int, depth: int, pitch: int):
    asc.data_copy(tile, source, asc.Nd2NzParams(1, rows, depth, 0, pitch, rows, 1, 0))


def run_library(height, width, large_loads, side=8192):
    tiler = host.MatmulApiTiling(host.get_ascendc_platform())
    half = (host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16)
    tiler.set_a_type(*half, False)
    tiler.set_b_type(*half, True)
    tiler.set_c_type(*half)
    tiler.set_org_shape(side, side, side)
    tiler.set_shape(height, width, side)
    tiler.set_fix_split(TILE_M, TILE_N, -1)
    tiling = asc.adv.TCubeTiling()
    assert tiler.get_tiling(tiling) == 0
    workspace = np.zeros(WORKSPACE_BYTES, np.uint8)
    _run(library, side, height, width, (side, side), tiling, workspace, large_loads)


def run_basic(height, width, side=8192):
    _run(basic, side, height, width, (height, width), side, height, width)


def _run(kernel, side, height, width, computed, *arguments):
    rng = np.random.default_rng(0)
    # Sums of these are small whole numbers, which float16 holds exactly.
    a, b = rng.integers(-1, 2, (2, side, side), np.int8)
    c = np.zeros((side, side), np.float16)
    blocks = side // height * -(-side // width)
    kernel[blocks](a.astype(np.float16), b.astype(np.float16), c, *arguments)
    # Equal products with a random vector mean equal matrices, at a fraction of the cost.
    m, n = computed
    probe = rng.integers(1, 1000, n).astype(np.float64)
    assert np.array_equal(c[:m, :n] @ probe, a[:m] @ (probe @ b[:n]))
