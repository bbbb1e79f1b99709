"""Running a Matmul object from plain Python."""

import numpy as np
from kernel_kit import V220, noise, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode

P = asc.TPosition
MIXED, CUBE = KernelMode.MIX_AIC_1_1, KernelMode.AIC_ONLY
RESERVED = 16 << 20


def whole_numbers(shape, dtype=np.float16, seed=0):
    """Values whose sums of products are exact, in any order."""
    return np.rint(noise(shape, np.float64, seed=seed)).astype(dtype)


def operands(m, n, k, dtype=np.float16, out=np.float32):
    """A, B, a C full of 77, and the true product."""
    a, b = whole_numbers((m, k), dtype), whole_numbers((k, n), dtype, seed=1)
    return a, b, np.full((m, n), 77, out), a.astype(np.float64) @ b.astype(np.float64)


def tiling(m, n, k, base=(16, 16, 16), **fields):
    sizes = {"m": m, "n": n, "k_a": k, "k_b": k}
    sizes |= {"single_core_m": m, "single_core_n": n, "single_core_k": k}
    sizes |= dict(zip(("base_m", "base_n", "base_k"), base, strict=True))
    sizes |= dict.fromkeys(("depth_a1", "depth_b1", "step_m", "step_n"), 1)
    return asc.adv.TCubeTiling(**sizes | fields)


def workspace(size=RESERVED):
    return np.zeros(size, np.uint8)


def run(body, plan, *arrays, mode=MIXED, soc=V220, blocks=1, config=None, **types):
    """Run `body(matmul, *tensors)` with the first two arrays set as A and B, and give the findings.

    The third array has C's type. `a`, `b`, `c` and `bias` replace fields of the MatmulTypes.
    """

    def kernel(workspace, *tensors):
        def kind(name, dtype):
            fields = {"position": P.GM, "format": asc.CubeFormat.ND, "dtype": dtype}
            return asc.adv.MatmulType(**fields | types.get(name, {}))

        kinds = [kind(name, tensor.dtype) for name, tensor in zip("abc", tensors, strict=False)]
        matmul = asc.adv.Matmul(*kinds, kind("bias", asc.float32), config)
        address = asc.GlobalAddress(workspace.region, workspace.offset, workspace.element)
        asc.adv.register_matmul(asc.TPipe(), address, matmul, plan)
        for operand, setter, tensor in zip(
            kinds, (matmul.set_tensor_a, matmul.set_tensor_b), tensors, strict=False
        ):
            if operand.position == P.GM:
                setter(tensor, operand.is_trans)
        body(matmul, *tensors)

    return run_plain(kernel, workspace(), *arrays, soc=soc, mode=mode, blocks=blocks)


def all_at_once(matmul, a, b, c):
    matmul.iterate_all(c)


def tile_by_tile(matmul, a, b, c):
    for _ in matmul.iterate():
        matmul.get_tensor_c(c)


def local(dtype, size, address=0):
    return asc.LocalTensor(dtype, P.VECCALC, address, size)


def settle():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def store(destination, source, count):
    settle()
    asc.data_copy(destination, source, count)
    settle()


def verdicts(findings):
    return sorted({f"{finding.severity} {finding.kind}" for finding in findings})
