"""asin overwrites its destination before it has read all of its source."""

import asc
from asc.runtime import config


@asc.jit
def faulty():
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    work = asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, 256, 4096)
    asc.duplicate(tile, 0.5, 64)
    asc.adv.asin(tile, tile, 64, work)  # error: bad-parameter


config.set_platform(config.Backend.Model, "Ascend310P3")
faulty[1]()
