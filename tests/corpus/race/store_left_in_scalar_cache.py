"""The copy bypasses the scalar cache, where the stored value still is."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8)
    x_gm.set_value(0, 2.0)  # error: race
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(tile, x_gm, 8)  # error: race


config.set_platform(config.Backend.Model, "Ascend310P3")
faulty[1](np.ones(16, np.float32))
