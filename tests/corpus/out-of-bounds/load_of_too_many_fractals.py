"""The load takes four fractals from a tile of two."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.AIC_ONLY)
def faulty(a: asc.GlobalAddress):
    a_gm = asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    staged = asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, 512)
    left = asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, 1024)
    asc.data_copy(staged, a_gm, asc.Nd2NzParams(1, 16, 32, 0, 32, 16, 1, 0))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.load_data(left, staged, asc.LoadData2DParams(0, 4, 1))  # error: out-of-bounds


faulty[1](np.ones((16, 32), np.float16))
