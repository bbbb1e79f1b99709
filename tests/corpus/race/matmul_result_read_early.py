"""With sync=False, C is not ready until wait_iterate_all."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.MIX_AIC_1_1)
def faulty(
    a: asc.GlobalAddress,
    c: asc.GlobalAddress,
    tiling: asc.adv.TCubeTiling,
    workspace: asc.GlobalAddress,
):
    a_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    c_gm.set_global_buffer(c)
    pipe = asc.TPipe()
    matmul = asc.adv.Matmul(
        a=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16),
        b=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float16),
        c=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float32),
    )
    asc.adv.register_matmul(pipe, workspace, matmul, tiling)
    matmul.set_tensor_a(a_gm)
    matmul.set_tensor_b(a_gm)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    matmul.iterate_all(c_gm, sync=False, wait_iterate_all=True)  # error: race
    asc.data_copy(tile, c_gm, 64)  # error: race
    matmul.wait_iterate_all()
    matmul.end()


shape = {"m": 32, "n": 32, "k_a": 32, "k_b": 32}
share = {"single_core_m": 32, "single_core_n": 32, "single_core_k": 32}
base = {"base_m": 16, "base_n": 16, "base_k": 16}
tiling = asc.adv.TCubeTiling(**shape, **share, **base, depth_a1=1, depth_b1=1, step_m=1, step_n=1)
a, c = np.ones((32, 32), np.float16), np.zeros((32, 32), np.float32)
faulty[1](a, c, tiling, np.zeros(16 << 20, np.uint8))
