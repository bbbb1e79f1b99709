"""A cube core skips vector calls, and this kernel has no other core."""

import asc
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.AIC_ONLY)
def faulty():
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.duplicate(tile, 1.0, 64)  # error: bad-parameter


faulty[1]()
