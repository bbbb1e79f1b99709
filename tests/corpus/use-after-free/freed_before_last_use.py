"""The input goes back to its queue before the addition reads it."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    pipe = asc.TPipe()
    inputs = asc.TQue(asc.TPosition.VECIN, 1)
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(inputs, 1, 256)
    pipe.init_buffer(buffer, 256)
    tile = inputs.alloc_tensor(asc.float32)
    asc.data_copy(tile, x_gm, 64)
    inputs.enque(tile)
    tile = inputs.deque(asc.float32)
    inputs.free_tensor(tile)  # error: use-after-free
    asc.add(buffer.get(asc.float32), tile, tile, 64)  # error: use-after-free


faulty[1](np.ones(64, np.float32))
