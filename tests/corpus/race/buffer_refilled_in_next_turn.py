"""Each turn is in order, but the next copy in does not wait for this turn's vector work."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit
def faulty(x: asc.GlobalAddress, z: asc.GlobalAddress):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    total = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 256, 64)
    asc.duplicate(total, 0.0, 64)
    for i in range(6):
        asc.data_copy(tile, x_gm[i * 64 :], 64)  # error: race
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.add(total, total, tile, 64)  # error: race
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, total, 64)


config.set_platform(config.Backend.Model, "Ascend910A")
faulty[1](np.ones(384, np.float32), np.zeros(64, np.float32))
