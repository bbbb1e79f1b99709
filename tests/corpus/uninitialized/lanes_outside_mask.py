"""The mask selects every other lane, and the copy takes all of them."""

import asc
import numpy as np


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    asc.init_soc_state()
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.duplicate(tile, 1.0, [0x5555555555555555, 0], 1, 1, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, 64)  # error: uninitialized


faulty[1](np.zeros(64, np.float32))
