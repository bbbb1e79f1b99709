"""The loop never drops its cache line, so it never sees the flag."""

import asc
import numpy as np

LINE = asc.CacheLine.SINGLE_CACHE_LINE


@asc.jit
def faulty(flag: asc.GlobalAddress):
    flag_gm = asc.GlobalTensor()
    flag_gm.set_global_buffer(flag)
    if asc.get_block_idx() == 0:
        while flag_gm.get_value(0) == 0:  # error: deadlock
            pass
    else:
        flag_gm.set_value(0, 1)
        asc.data_cache_clean_and_invalid(entire_type=LINE, dst=flag_gm)


faulty[2](np.zeros(16, np.int32))
