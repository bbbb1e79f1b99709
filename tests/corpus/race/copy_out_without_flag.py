"""Nothing makes the copy out wait for the addition."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress, z: asc.GlobalAddress):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    result = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 256, 64)
    asc.data_copy(tile, x_gm, 64)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.adds(result, tile, 1.0, 64)  # error: race
    asc.data_copy(z_gm, result, 64)  # error: race


faulty[1](np.ones(64, np.float32), np.zeros(64, np.float32))
