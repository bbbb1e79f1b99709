"""Core 0 clears the sum while the other cores may already add to it."""

import asc
import numpy as np


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.duplicate(tile, 0.0, 64)
    asc.duplicate(tile[32:], 1.0, 32)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if asc.get_block_idx() == 0:
        asc.data_copy(z_gm, tile, 32)  # error: cross-core-race
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.set_atomic_add(asc.float32)
    asc.data_copy(z_gm, tile[32:], 32)  # error: cross-core-race
    asc.set_atomic_none()


faulty[3](np.ones(32, np.float32))
