"""The flag leaves when V is done, but the data leaves on MTE3."""

import asc
import numpy as np
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.MIX_AIV_1_0)
def faulty(shared: asc.GlobalAddress):
    shared_gm = asc.GlobalTensor()
    shared_gm.set_global_buffer(shared)
    core, tile = asc.get_block_idx(), asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    asc.duplicate(tile, 1.0, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(shared_gm[core * 32 :], tile, 32)  # error: cross-core-race
    asc.cross_core_set_flag(0, 0, asc.PipeID.PIPE_V)
    asc.cross_core_wait_flag(0, 0, asc.PipeID.PIPE_MTE2)
    asc.data_copy(tile[32:], shared_gm[(1 - core) * 32 :], 32)  # error: cross-core-race


faulty[2](np.zeros(64, np.float32))
