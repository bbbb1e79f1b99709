"""One helper loads a tile and another computes on it, with no flag between the calls."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    load(tile, x_gm)
    normalise(tile)


@asc.jit
def load(tile: asc.LocalTensor, source: asc.GlobalTensor):
    asc.data_copy(tile, source, 64)  # error: race


@asc.jit
def normalise(tile: asc.LocalTensor):
    scale(tile, 0.5)


@asc.jit
def scale(tile: asc.LocalTensor, factor: float):
    asc.muls(tile, tile, factor, 64)  # error: race


faulty[1](np.ones(64, np.float32))
