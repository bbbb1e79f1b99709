"""Races between cores, equal writes, the scalar cache and hand-made flags."""

import numpy as np
import pytest
from kernel_kit import V100, V220, findings_of, kinds, lines, marked, run_plain

from npucore import asc
from npucore.asc.runtime.config import KernelType

MIX = KernelType.MIX_AIV_1_0
ONE, ALL = asc.CacheLine.SINGLE_CACHE_LINE, asc.PipeID.PIPE_ALL


@asc.jit
def tensor(address):
    made = asc.GlobalTensor()
    made.set_global_buffer(address)
    return made


@asc.jit
def tile(value):
    made = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 64)
    asc.pipe_barrier(ALL)
    asc.duplicate(made, value, 64)
    asc.pipe_barrier(ALL)
    return made


@asc.jit
def flush(place):
    asc.data_cache_clean_and_invalid(ONE, place)


def races(launch):
    """The findings, without those on how pyasc would compile the kernel."""
    return [each for each in findings_of(launch) if each.kind != "not-portable"]


def words(count=256):
    return np.zeros(count, np.int32)


@asc.jit(kernel_type=MIX)
def pass_on(address, rounds, first: asc.ConstExpr, second: asc.ConstExpr):
    gm, me = tensor(address), asc.get_block_idx()
    for turn in range(rounds):
        local = tile(turn + 1)
        asc.data_copy(gm[8 * me :], local, 8)  # here
        if first:
            asc.sync_all()
        asc.data_copy(local[8:], gm[8 * ((me + 1) % asc.get_block_num()) :], 8)  # here
        if second:
            asc.sync_all()


@pytest.mark.parametrize(("first", "second"), [(False, False), (True, False), (False, True)])
def test_an_exchange_in_a_loop_needs_both_barriers(first, second):
    (race,) = findings_of(lambda: pass_on[20](words(), 3, first, second))
    assert (race.kind, lines(race)) == ("cross-core-race", marked(pass_on))
    assert "sync_all" in race.hint
    assert findings_of(lambda: pass_on[20](words(), 3, True, True)) == []


def test_many_cores_give_one_finding_with_a_count():
    (race,) = findings_of(lambda: pass_on[48](words(384), 1, False, False))
    assert race.count == 48
    assert race.locations[0].core != race.locations[1].core


@asc.jit
def spill(address, step):
    me = asc.get_block_idx()
    asc.data_copy(tensor(address)[8 * me :], tile(7 + step * me), 16)


@pytest.mark.parametrize("blocks", [2, 200])
@pytest.mark.parametrize(("step", "kind"), [(0, "equal-write"), (1, "cross-core-race")])
def test_overlapping_writes_are_judged_by_the_shared_bytes(blocks, step, kind):
    (found,) = findings_of(lambda: spill[blocks](words(2000), step))
    assert (found.kind, found.count) == (kind, blocks - 1)
    assert found.severity == ("error" if step else "warning")


def test_a_value_that_was_overwritten_in_between_still_differs():
    @asc.jit
    def kernel(address):
        gm = tensor(address)
        if asc.get_block_idx() == 0:
            asc.data_copy(gm, tile(1), 8)  # here
            asc.data_copy(gm, tile(2), 8)
        else:
            asc.data_copy(gm, tile(2), 8)  # here

    found = {each.kind: lines(each) for each in findings_of(lambda: kernel[2](words()))}
    assert found["cross-core-race"] == marked(kernel)
    assert "equal-write" in found


@pytest.mark.parametrize(
    ("other", "found"), [("add", []), ("max", ["cross-core-race"]), ("", ["cross-core-race"])]
)
def test_only_atomics_of_one_kind_commute(other, found):
    def body(gm):
        local, mode = tile(0), other if asc.get_block_idx() == 1 else "add"
        if mode:
            getattr(asc, f"set_atomic_{mode}")(asc.int32)
        asc.data_copy(gm, local, 8)
        asc.set_atomic_none()

    assert kinds(run_plain(body, words(), blocks=3)) == found


@pytest.mark.parametrize(("pitch", "soc", "racy"), [(1, V220, 1), (16, V220, 0), (1, V100, 0)])
def test_scalar_stores_must_not_share_a_cache_line(pitch, soc, racy):
    def body(gm):
        gm.set_value(pitch * asc.get_block_idx(), 1)

    found = run_plain(body, words(), blocks=4, soc=soc)
    assert kinds(found) == ["cross-core-race"] * racy
    assert all("64-byte cache line" in each.message for each in found)


def test_equal_scalar_stores_are_a_warning():
    assert kinds(run_plain(lambda gm: gm.set_value(3, 9), words(), blocks=4)) == ["equal-write"]


@pytest.mark.parametrize(
    ("cleans", "drops", "complaint"),
    [(True, True, None), (False, True, "still be in the scalar cache"), (True, False, "stale")],
)
def test_a_scalar_crosses_a_barrier_only_between_flushes(cleans, drops, complaint):
    @asc.jit(kernel_type=MIX)
    def kernel(address):
        gm, me = tensor(address), asc.get_block_idx()
        if me == 1:
            gm.get_value(1)
        if me == 0:
            gm.set_value(0, 5)  # here
            if cleans:
                flush(gm)
        asc.sync_all()
        if me == 1:
            if drops:
                flush(gm)
            gm.get_value(0)  # here

    found = races(lambda: kernel[2](words()))
    assert [(f.kind, lines(f), complaint in f.message) for f in found] == [
        ("cross-core-race", marked(kernel), True)
    ] * bool(complaint)


@pytest.mark.parametrize("flushes", [True, False])
@pytest.mark.parametrize("fault", ["still be in the scalar cache", "stale", "shares a cache line"])
def test_a_cores_own_copies_go_past_its_cache(fault, flushes):
    def body(gm):
        local = tile(3)
        if fault == "stale":
            gm.get_value(0)
        else:
            gm.set_value(8 * ("shares" in fault), 1)
        if flushes:
            flush(gm)
        if "still" in fault:
            asc.data_copy(local, gm, 8)
        else:
            asc.data_copy(gm, local, 8)
        if fault == "stale":
            gm.get_value(0)

    found = run_plain(body, words())
    assert [(f.kind, fault in f.message) for f in found] == [("race", True)] * (not flushes)


@asc.jit
def hand_over(address, writer, drains: asc.ConstExpr, primed: asc.ConstExpr):
    gm = tensor(address)
    local = tile(1)
    if asc.get_block_idx() == writer:
        asc.data_copy(gm[64:], local, 64)  # here
        if drains:
            asc.pipe_barrier(ALL)
        if primed:
            asc.data_copy(gm, local, 8)
        else:
            gm.set_value(0, 1)
            flush(gm)
    else:
        if primed:
            flag = fetch(gm, local)
            while flag == 0:
                flag = fetch(gm, local)
        else:
            while gm.get_value(0) == 0:
                flush(gm)
        asc.data_copy(local, gm[64:], 64)  # here


@asc.jit
def fetch(gm, local):
    asc.data_copy(local, gm, 8)
    return local.get_value(0)


@pytest.mark.parametrize("writer", [0, 2])
@pytest.mark.parametrize("primed", [False, True])
def test_a_hand_made_flag_orders_what_was_finished_before_it(writer, primed):
    assert races(lambda: hand_over[3](words(), writer, True, primed)) == []
    (race,) = races(lambda: hand_over[3](words(), writer, False, primed))
    assert (race.kind, lines(race)) == ("cross-core-race", marked(hand_over))


def test_a_barrier_made_of_an_atomic_counter_orders_all_cores():
    @asc.jit
    def kernel(address):
        gm, local = tensor(address), tile(1)
        asc.data_copy(gm[8 + 8 * asc.get_block_idx() :], local, 8)
        asc.pipe_barrier(ALL)
        asc.set_atomic_add(asc.int32)
        asc.data_copy(gm, local, 8)
        asc.set_atomic_none()
        asc.pipe_barrier(ALL)
        while fetch(gm, local) < 4:
            pass
        asc.data_copy(local, gm[8:], 32)

    assert findings_of(lambda: kernel[4](words())) == []


def test_a_counting_while_loop_is_no_poll():
    @asc.jit
    def kernel(address):
        gm, local, turn = tensor(address), tile(1), asc.get_block_idx() * 0
        if asc.get_block_idx() == 0:
            asc.data_copy(gm, local, 8)
        else:
            while turn < 2:
                fetch(gm, local)
                turn += 1

    assert kinds(races(lambda: kernel[2](words()))) == ["cross-core-race"]


@asc.jit(kernel_type=KernelType.MIX_AIC_1_1)
def feed_the_cube(address, ready: asc.ConstExpr, free: asc.ConstExpr):
    gm = tensor(address)
    for turn in range(2):
        if asc.ascend_is_aiv():
            asc.data_copy(gm, tile(turn + 1), 64)
            if ready:
                asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_MTE3)
            if free:
                asc.cross_core_wait_flag(2, 2, asc.PipeID.PIPE_MTE3)
        if asc.ascend_is_aic():
            if ready:
                asc.cross_core_wait_flag(1, 2, asc.PipeID.PIPE_MTE2)
            asc.data_copy(asc.LocalTensor(asc.int32, asc.TPosition.A1, 0, 64), gm, 64)
            if free:
                asc.cross_core_set_flag(2, 2, asc.PipeID.PIPE_MTE2)
        asc.pipe_barrier(ALL)


def test_the_hints_for_a_cube_core_lead_to_a_kernel_without_findings():
    (race,) = findings_of(lambda: feed_the_cube[1](words(), False, False))
    assert "AIV core call cross_core_set_flag(id, 2, PIPE_MTE3)" in race.hint
    (race,) = findings_of(lambda: feed_the_cube[1](words(), True, False))
    assert "AIC core call cross_core_set_flag(id, 2, PIPE_MTE2)" in race.hint
    assert not findings_of(lambda: feed_the_cube[1](words(), True, True))
