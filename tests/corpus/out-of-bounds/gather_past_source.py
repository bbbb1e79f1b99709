"""One of the offsets lies beyond the source tensor."""

import asc
import numpy as np


@asc.jit
def faulty(offsets: asc.GlobalAddress):
    offsets_gm = asc.GlobalTensor()
    offsets_gm.set_global_buffer(offsets)
    table = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    picked = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512, 8)
    places = asc.LocalTensor(asc.uint32, asc.TPosition.VECCALC, 1024, 8)
    asc.duplicate(table, 1.0, 64)
    asc.data_copy(places, offsets_gm, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.gather(picked, table, places, 0, 8)  # error: out-of-bounds


faulty[1](np.array([0, 4, 8, 12, 256, 20, 24, 28], np.uint32))
