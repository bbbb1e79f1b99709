"""In mode 2, the cube core needs the flag from both of its vector cores."""

import asc
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.MIX_AIC_1_2)
def faulty():
    if asc.ascend_is_aiv() and asc.get_sub_block_idx() == 0:
        asc.cross_core_set_flag(3, 2, asc.PipeID.PIPE_MTE3)
    if asc.ascend_is_aic():
        asc.cross_core_wait_flag(3, 2, asc.PipeID.PIPE_MTE2)  # error: deadlock


faulty[1]()
