"""The next kernel on this core would add where it means to copy."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.duplicate(tile, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_add(asc.float32)  # error: leak
    asc.data_copy(z_gm, tile, 64)  # error: leak


config.set_platform(config.Backend.Model, "Ascend310P3")
faulty[2](np.zeros(64, np.float32))
