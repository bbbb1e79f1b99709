"""The result leaves L0C with no M_FIX flag."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.AIC_ONLY)
def faulty(a: asc.GlobalAddress, c: asc.GlobalAddress):
    a_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    c_gm.set_global_buffer(c)
    staged = asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, 256)
    left = asc.LocalTensor(asc.float16, asc.TPosition.A2, 0, 256)
    right = asc.LocalTensor(asc.float16, asc.TPosition.B2, 0, 256)
    sums = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 256)
    asc.data_copy(staged, a_gm, 256)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.load_data(left, staged, asc.LoadData2DParams(0, 1, 1))
    asc.load_data(right, staged, asc.LoadData2DParams(0, 1, 1))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    sizes = asc.MmadParams(16, 16, 16, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True)
    asc.mmad(sums, left, right, sizes)  # error: race
    asc.fixpipe(c_gm, sums, asc.FixpipeParamsV220(16, 16, 16, 16))  # error: race


faulty[1](np.ones(256, np.float16), np.zeros(256, np.float32))
