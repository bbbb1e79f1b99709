"""A reply follows the cube core's earlier writes, also in a kernel that polls."""

import numpy as np
from ascendc.matmul.test_server import Kernel, P
from matmul_kit import RESERVED, operands
from order_kit import verdict
from poll_kit import flush, tensor, words

from npucore import asc
from npucore.asc.runtime import config


@asc.jit(kernel_type=config.KernelType.MIX_AIC_1_2)
def kernel(workspace, a, b, c, address):
    gm = tensor(address)
    while gm.get_value(1024) != 0:
        flush(gm[1024:])
    if asc.ascend_is_aic():
        gm.set_value(0, 7)
        flush(gm)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    own = Kernel(tensor(workspace), tensor(a), tensor(b), tensor(c), P.GM)
    own.register()
    if asc.ascend_is_aiv():
        own.multiply()
        gm.set_value(16 + 16 * asc.get_block_idx(), gm.get_value(0))


def test_a_client_finds_what_the_cube_core_wrote_before_it_registered():
    a, b, _, _ = operands(16, 16, 16)
    results = []

    def launch():
        results.append(words())
        kernel[1](np.zeros(RESERVED, np.uint8), a, b, np.zeros(512, np.float32), results[-1])

    assert verdict(launch) == set()
    assert {(int(each[16]), int(each[32])) for each in results} == {(7, 7)}
