"""The flag is set in each turn, and waited for only after the loop."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 128)
    for i in range(2):
        asc.data_copy(tile[i * 64 :], x_gm[i * 64 :], 64)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)  # error: flag-misuse
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)


faulty[1](np.ones(128, np.float32))
