"""One race among more accesses than the oracle can judge, or than a checker can keep one by one."""

import numpy as np
import pytest
from kernel_kit import findings_of, lines, marked

from npucore import asc
from npucore.asc.runtime.config import KernelType

ALL, F32, UB = asc.PipeID.PIPE_ALL, asc.float32, asc.TPosition.VECCALC


def races(launch):
    return [(finding.kind, lines(finding), finding.count) for finding in findings_of(launch)]


@asc.jit
def walk(out: asc.GlobalAddress, accesses: int, ordered: bool):
    """Each access of the loop differs from all the earlier ones, and none meets the copy."""
    out_gm, local = asc.GlobalTensor(), asc.LocalTensor(F32, UB, 0, 40_000)
    out_gm.set_global_buffer(out)
    asc.duplicate(local, 0.0, 8)
    asc.pipe_barrier(ALL)
    asc.duplicate(local, 1.0, 8)  # here
    for i in range(accesses):
        asc.duplicate(local[8 + i % 4096 * 8 :], 2.0, 1 + i // 4096)
    if ordered:
        asc.pipe_barrier(ALL)
    asc.data_copy(out_gm, local, 8)  # here


@pytest.mark.parametrize("accesses", [2_000, pytest.param(36_000, marks=pytest.mark.slow)])
def test_an_old_access_on_chip_is_not_forgotten(accesses):
    out = np.zeros(8, np.float32)
    assert races(lambda: walk[1](out, accesses, False)) == [("race", marked(walk), 1)]
    assert races(lambda: walk[1](out, accesses, True)) == []


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def interleave(shared: asc.GlobalAddress, copies: int, bursts: int, ordered: bool):
    """The cores write every fourth block. Then each reads one block of the next core."""
    core = asc.get_block_idx()
    shared_gm, local = asc.GlobalTensor(), asc.LocalTensor(F32, UB, 0, 8 * bursts)
    shared_gm.set_global_buffer(shared)
    asc.duplicate(local, 1.0, 8 * bursts)
    asc.pipe_barrier(ALL)
    spread = asc.DataCopyParams(bursts, 1, 0, 3)
    for i in range(copies):
        asc.data_copy(shared_gm[(4 * i * bursts + core) * 8 :], local, spread)  # here
    asc.pipe_barrier(ALL)
    if ordered:
        asc.sync_all()
    block = 4 * (core * (copies * bursts - 1) // 3) + (core + 1) % 4
    asc.data_copy(local, shared_gm[block * 8 :], 8)  # here


@pytest.mark.parametrize(
    ("copies", "bursts"), [(10, 4_000), pytest.param(40_000, 1, marks=pytest.mark.slow)]
)
def test_four_blocks_of_160_000_race_between_cores(copies, bursts):
    shared = np.zeros(4 * copies * bursts * 8, np.float32)
    found = races(lambda: interleave[4](shared, copies, bursts, False))
    assert found == [("cross-core-race", marked(interleave), 4)]
    assert races(lambda: interleave[4](shared, copies, bursts, True)) == []
