"""The last core has no work, and does not come to the barrier."""

import asc
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.MIX_AIV_1_0)
def faulty(rows: int):
    if asc.get_block_idx() < rows:
        asc.sync_all()  # error: deadlock


faulty[4](3)
