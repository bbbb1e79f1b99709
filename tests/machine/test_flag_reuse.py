"""What an FFTS set is sure of, if its id is set many times or it follows a flush."""

import numpy as np
import pytest
from kernel_kit import marked
from order_kit import verdict
from poll_kit import fetch, local, put, tensor, words

from npucore import asc
from npucore.asc.runtime.config import KernelType

MTE2, MTE3, FIX = asc.PipeID.PIPE_MTE2, asc.PipeID.PIPE_MTE3, asc.PipeID.PIPE_FIX
SETS = 20


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def paced(address, slots, pace: asc.ConstExpr):
    gm, me = tensor(address), asc.get_block_idx()
    for turn in range(SETS):
        if pace == "flags":
            put(gm[16 * me :], turn + 1, 8)
            while fetch(gm[16 * (1 - me) :]) <= turn:
                pass
        elif pace == "barrier":
            asc.sync_all(tensor(slots), local(3))
        else:
            while fetch(gm) != 0:
                pass
        asc.cross_core_set_flag(0, 0, MTE3)  # here
        if me == 1:
            asc.cross_core_wait_flag(0, 0, MTE2)
    for _ in range(SETS * (1 - me)):
        asc.cross_core_wait_flag(0, 0, MTE2)


@pytest.mark.parametrize("pace", ["flags", "barrier", "nothing"])
def test_a_core_that_never_waits_overflows_its_counter_however_it_is_paced(pace):
    found = verdict(lambda: paced[2](words(), words(), pace))
    assert found == {("flag-misuse", frozenset(marked(paced)))}


@asc.jit(kernel_type=KernelType.MIX_AIC_1_1)
def fed(address, answers: asc.ConstExpr):
    gm = tensor(address)
    for turn in range(SETS):
        if asc.ascend_is_aiv():
            asc.cross_core_set_flag(0, 2, MTE3)  # here
            while fetch(gm) < (turn + 1) * answers:
                pass
        else:
            asc.cross_core_wait_flag(0, 2, MTE2)
            gm.set_value(0, turn + 1)
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, gm)


def test_a_polled_answer_holds_a_sender_back_and_a_mere_loop_does_not():
    assert verdict(lambda: fed[1](words(), 1)) == set()
    assert verdict(lambda: fed[1](words(), 0)) == {("flag-misuse", frozenset(marked(fed)))}


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def two_modes(flag: asc.ConstExpr, in_turn: asc.ConstExpr):
    if asc.ascend_is_aiv():
        asc.cross_core_set_flag(0, 0, MTE3)  # here
        asc.cross_core_wait_flag(0, 0, MTE2)
        if in_turn:
            asc.cross_core_set_flag(0, 2, MTE3)
        asc.cross_core_wait_flag(flag, 2, MTE2)
    else:
        if in_turn:
            asc.cross_core_wait_flag(0, 2, MTE2)
        asc.cross_core_set_flag(flag, 2, FIX)  # here


def test_two_modes_may_share_an_id_only_in_turn():
    assert verdict(lambda: two_modes[2](0, True)) == set()
    assert verdict(lambda: two_modes[2](1, False)) == set()
    found = verdict(lambda: two_modes[2](0, False))
    assert found == {("flag-misuse", frozenset(marked(two_modes)))}


def test_a_core_waits_for_its_set_before_it_gives_the_id_a_new_mode():
    @asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
    def kernel():
        if asc.ascend_is_aiv():
            asc.cross_core_set_flag(0, 0, MTE3)  # here
            asc.cross_core_set_flag(0, 2, MTE3)  # here
            asc.cross_core_wait_flag(0, 0, MTE2)
        else:
            asc.cross_core_wait_flag(0, 2, MTE2)

    assert verdict(kernel[2]) == {("not-portable", frozenset(marked(kernel)))}


@pytest.mark.parametrize(("stores", "drains", "warns"), [(1, 0, 1), (1, 1, 0), (0, 0, 0)])
def test_a_set_on_another_pipe_can_overtake(stores, drains, warns):
    @asc.jit(kernel_type=KernelType.MIX_AIC_1_1)
    def kernel(address):
        if asc.ascend_is_aiv():
            asc.duplicate(local(0), 1, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            if stores:
                asc.data_copy(tensor(address), local(0), 8)
            asc.cross_core_set_flag(0, 2, MTE3)  # here
            if drains:
                asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.cross_core_set_flag(0, 2, MTE2)  # here
        else:
            for _ in range(2):
                asc.cross_core_wait_flag(0, 2, MTE2)

    found = verdict(lambda: kernel[1](np.zeros(8, np.int32)))
    assert found == ({("not-portable", frozenset(marked(kernel)))} if warns else set())


@pytest.mark.parametrize("fence", ["", "flag", "barrier"])
def test_a_set_after_a_flush_should_wait_for_the_scalar_unit(fence):
    @asc.jit(kernel_type=KernelType.MIX_AIC_1_1)
    def kernel(address):
        gm = tensor(address)
        if asc.ascend_is_aiv():
            gm.set_value(0, 1)  # here
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, gm)
            if fence == "flag":
                asc.set_flag(asc.HardEvent.S_MTE3, 0)
                asc.wait_flag(asc.HardEvent.S_MTE3, 0)
            if fence == "barrier":
                asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.cross_core_set_flag(0, 2, MTE3)
        else:
            asc.cross_core_wait_flag(0, 2, MTE2)
            gm.get_value(0)

    found = verdict(lambda: kernel[1](words()))
    assert found == (set() if fence else {("not-portable", frozenset(marked(kernel)))})
