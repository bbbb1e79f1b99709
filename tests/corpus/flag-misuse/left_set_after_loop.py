"""The last turn's flag has no wait."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    for i in range(3):
        if i > 0:
            asc.wait_flag(asc.HardEvent.V_MTE2, 0)
        asc.data_copy(tile, x_gm[i * 64 :], 64)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.abs(tile, tile, 64)
        asc.set_flag(asc.HardEvent.V_MTE2, 0)  # error: flag-misuse


config.set_platform(config.Backend.Model, "Ascend310P3")
faulty[1](np.ones(192, np.float32))
