"""The cores store to different elements, but each writes back the same 64-byte line."""

import asc
import numpy as np

LINE = asc.CacheLine.SINGLE_CACHE_LINE


@asc.jit
def faulty(z: asc.GlobalAddress):
    z_gm = asc.GlobalTensor()
    z_gm.set_global_buffer(z)
    z_gm.set_value(asc.get_block_idx(), 1.0)  # error: cross-core-race
    asc.data_cache_clean_and_invalid(entire_type=LINE, dst=z_gm)


faulty[2](np.zeros(16, np.float32))
