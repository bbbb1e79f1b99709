"""Nothing holds the cube core back, so a counter can pass 15."""

import asc
from asc.runtime import config


@asc.jit(kernel_type=config.KernelType.MIX_AIC_1_1)
def faulty():
    for _ in range(20):
        if asc.ascend_is_aic():
            asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_FIX)  # error: flag-misuse
        if asc.ascend_is_aiv():
            asc.cross_core_wait_flag(1, 2, asc.PipeID.PIPE_MTE2)


faulty[1]()
