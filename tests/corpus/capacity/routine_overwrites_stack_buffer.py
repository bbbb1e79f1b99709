"""With no temp_buffer, sin works in the stack buffer, where the kernel keeps data."""

import asc
import numpy as np


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    pipe, buffer = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 512)
    tile = buffer.get(asc.float32)
    kept = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512, 64)  # error: capacity
    asc.duplicate(tile, 1.0, 64)
    asc.duplicate(kept, 2.0, 64)
    asc.adv.sin(tile[64:], tile, 64)  # error: capacity
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, kept, 64)  # error: capacity


faulty[1](np.zeros(64, np.float32))
