"""A VECIN queue does not order vector work before a copy out."""

import asc
import numpy as np


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    pipe, results = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(results, 2, 256)
    tile = results.alloc_tensor(asc.float32)
    asc.duplicate(tile, 1.0, 64)  # error: race
    results.enque(tile)
    tile = results.deque(asc.float32)
    asc.data_copy(z_gm[asc.get_block_idx() * 64 :], tile, 64)  # error: race
    results.free_tensor(tile)


faulty[4](np.zeros(256, np.float32))
