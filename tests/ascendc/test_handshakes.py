"""What the library does behind a handshake, and the limits of the reference."""

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, kinds, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode

E, MTE3 = asc.HardEvent, asc.PipeID.PIPE_MTE3


def run(body, blocks=2, soc=V220):
    def on_core(gm):
        body(gm, asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 1024))

    return kinds(run_plain(on_core, np.zeros(2048, np.int32), blocks=blocks, soc=soc))


def hand_over(gm, ub, slot=0):
    if asc.get_block_idx() < 2:
        (asc.ib_wait if asc.get_block_idx() else asc.ib_set)(gm, ub, slot, 0)


@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize(("call", "event"), [(asc.sync_all, E.MTE3_MTE2), (hand_over, E.MTE2_S)])
@pytest.mark.parametrize(("flag", "expected"), [(0, ["flag-misuse"]), (1, [])])
def test_a_handshake_takes_the_lowest_id_of_its_events(call, event, flag, expected, soc):
    def body(gm, ub):
        asc.set_flag(event, flag)
        call(gm, ub)
        asc.wait_flag(event, flag)

    assert run(body, soc=soc) == expected


@pytest.mark.parametrize("call", [asc.sync_all, hand_over])
@pytest.mark.parametrize("left_on", [True, False])
def test_a_handshake_copies_under_the_atomic_mode(call, left_on):
    def body(gm, ub):
        asc.set_atomic_add(asc.float32)
        if not left_on:
            asc.set_atomic_none()
        call(gm, ub)
        asc.set_atomic_none()

    assert run(body) == ["bad-parameter"] * left_on


def test_a_handshake_needs_all_blocks_on_the_chip_at_once():
    assert (run(hand_over, 48), run(hand_over, 49)) == ([], ["deadlock"])


@pytest.mark.parametrize(("slot", "expected"), [(1, []), (2, ["not-portable"])])
def test_block_idx_names_a_core(slot, expected):
    assert run(lambda gm, ub: hand_over(gm, ub, slot)) == expected


@pytest.mark.parametrize(("flag", "expected"), [(14, ["not-portable"]), (13, [])])
def test_an_id_that_sync_all_uses_too(flag, expected):
    def body():
        asc.sync_all()
        asc.cross_core_set_flag(flag, 0, MTE3)
        asc.cross_core_wait_flag(flag, 0, MTE3)

    assert kinds(run_plain(body, mode=KernelMode.MIX_AIV_1_0, blocks=2)) == expected
