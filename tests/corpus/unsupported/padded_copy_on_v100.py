"""An Ascend910A has no data_copy_pad."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 24)
    asc.duplicate(tile, 1.0, 24)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy_pad(z_gm, tile, asc.DataCopyExtParams(1, 80))  # error: unsupported


config.set_platform(config.Backend.Model, "Ascend910A")
faulty[1](np.zeros(20, np.float32))
