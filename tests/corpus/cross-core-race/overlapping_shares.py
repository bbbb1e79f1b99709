"""Each core writes 64 elements, but the shares start 56 apart."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress, z: asc.GlobalAddress):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    core, tile = asc.get_block_idx(), asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.data_copy(tile, x_gm[core * 64 :], 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm[core * 56 :], tile, 64)  # error: cross-core-race


faulty[4](np.arange(256, dtype=np.float32), np.zeros(256, np.float32))
