"""The writer raises its flag before its copy has finished."""

import asc
import numpy as np

LINE = asc.CacheLine.SINGLE_CACHE_LINE


@asc.jit
def faulty(flag: asc.GlobalAddress, data: asc.GlobalAddress):
    flag_gm, data_gm = asc.GlobalTensor(), asc.GlobalTensor()
    flag_gm.set_global_buffer(flag)
    data_gm.set_global_buffer(data)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
    if asc.get_block_idx() == 0:
        asc.duplicate(tile, 7.0, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(data_gm, tile, 64)  # error: cross-core-race
        flag_gm.set_value(0, 1)
        asc.data_cache_clean_and_invalid(entire_type=LINE, dst=flag_gm)
    else:
        while flag_gm.get_value(0) == 0:
            asc.data_cache_clean_and_invalid(entire_type=LINE, dst=flag_gm)
        asc.data_copy(tile, data_gm, 64)  # error: cross-core-race


faulty[2](np.zeros(16, np.int32), np.zeros(64, np.float32))
