"""The vector unit has no 8-bit addition."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.int8, asc.TPosition.VECCALC, 0, 64)
    asc.data_copy(tile, x_gm, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.add(tile, tile, tile, 64)  # error: unsupported


faulty[1](np.ones(64, np.int8))
