"""The last tile is copied whole, though the array ends inside it."""

import asc
import numpy as np


@asc.jit
def faulty(z: asc.GlobalAddress, length: int):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.duplicate(tile, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for start in range(0, length, 64):
        store(z_gm, tile, start)


@asc.jit
def store(target: asc.GlobalTensor, tile: asc.LocalTensor, start: int):
    asc.data_copy(target[start:], tile, 64)  # error: out-of-bounds


faulty[1](np.zeros(200, np.float32), 200)
