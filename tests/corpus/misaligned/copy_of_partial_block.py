"""data_copy moves whole blocks, so it drops the last 4 of these 20 elements."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 24)
    asc.data_copy(tile, x_gm, 20)  # error: misaligned


config.set_platform(config.Backend.Model, "Ascend310P3")
faulty[1](np.ones(20, np.float32))
