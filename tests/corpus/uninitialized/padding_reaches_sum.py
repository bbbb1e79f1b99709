"""The copy brings 20 elements, and the sum takes in the 4 after them too."""

import asc
import numpy as np


@asc.jit
def faulty(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    row = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 24)
    work = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 256, 64)
    total = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 512, 8)
    padding = asc.DataCopyPadExtParams(asc.float32, is_pad=False, right_padding=4)
    asc.data_copy_pad(row, x_gm, asc.DataCopyExtParams(1, 80), padding)  # error: uninitialized
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.reduce_sum(total, row, work, 24)  # error: uninitialized


faulty[1](np.ones(20, np.float32))
