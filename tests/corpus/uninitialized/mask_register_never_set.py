"""The call relies on a mask that this kernel has not set."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.data_copy(tile, x_gm, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.abs(tile, tile, 64, 1, asc.UnaryRepeatParams(), is_set_mask=False)  # error: uninitialized


faulty[1](np.ones(64, np.float32))
