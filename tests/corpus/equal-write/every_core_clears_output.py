"""All cores write the same zeros, where one would do."""

import asc
import numpy as np


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.duplicate(tile, 0.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, 64)  # warning: equal-write


faulty[3](np.ones(64, np.float32))
