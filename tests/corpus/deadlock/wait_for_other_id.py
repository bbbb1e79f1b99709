"""The set has id 0 and the wait has id 1."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.data_copy(tile, x_gm, 64)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)  # error: deadlock
    asc.wait_flag(asc.HardEvent.MTE2_V, 1)  # error: deadlock
    asc.abs(tile, tile, 64)


faulty[1](np.ones(64, np.float32))
