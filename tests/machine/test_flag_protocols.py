"""Counters, barriers and ring buffers made of flags, each in any order of the cores."""

import numpy as np
import pytest
from kernel_kit import findings_of, marked
from machine.test_polls import by_break, by_scalar
from order_kit import same_in_each_order, verdict
from poll_kit import (
    ALL,
    DATA,
    OTHER,
    RACE,
    fetch,
    flush,
    get,
    kinds,
    local,
    put,
    tensor,
    words,
)

from npucore import asc


@asc.jit
def stream(address, tiles, slack):
    """One core counts the tiles that it has written, and the other waits for each."""
    gm = tensor(address)
    for tile in range(tiles):
        if asc.get_block_idx() == 0:
            put(gm[DATA + 8 * tile :], 7, 8)
            put(gm, tile + 1, 8)
        else:
            while fetch(gm) < tile + 1 - slack:
                pass
            get(local(2), gm[DATA + 8 * tile :], 8)


@pytest.mark.parametrize("tiles", [2, 200])
def test_a_wait_for_too_low_a_count_is_a_race(tiles):
    assert verdict(lambda: stream[2](words(), tiles, 0)) == set()
    assert kinds(verdict(lambda: stream[2](words(), tiles, 1))) == {RACE}


def test_a_wait_for_a_value_that_the_flag_can_pass_hangs():
    @asc.jit
    def kernel(address):
        gm = tensor(address)
        if asc.get_block_idx() == 0:
            put(gm, 1, 8)
            put(gm, 2, 8)
        else:
            while fetch(gm) != 1:
                pass

    assert kinds(verdict(lambda: kernel[2](words()))) == {"deadlock"}


@pytest.mark.parametrize(("resets", "found"), [(True, set()), (False, {RACE})])
def test_a_flag_that_is_used_again_must_be_reset(resets, found):
    @asc.jit
    def kernel(address):
        gm = tensor(address)
        for turn in range(3):
            if asc.get_block_idx() == 0:
                put(gm[DATA + 8 * turn :], 7, 8)
                put(gm, 1, 16)
                while resets and fetch(gm) != 0:
                    pass
            else:
                by_break(gm)
                get(local(2), gm[DATA + 8 * turn :], 8)
                if resets:
                    put(gm, 0, 16)

    assert kinds(verdict(lambda: kernel[2](words()))) == found


@asc.jit
def meet_on_a_counter(gm, turn, missing):
    asc.set_atomic_add(asc.int32)
    put(gm, 1, 8)
    asc.set_atomic_none()
    while fetch(gm) < turn * asc.get_block_num() - missing:
        pass


@asc.jit
def meet_on_all_slots(gm, turn, missing):
    cores, slots, arrived = asc.get_block_num(), local(1), 0
    put(gm[16 * asc.get_block_idx() :], turn, 8)
    while arrived < cores - missing:
        asc.data_copy(slots, gm, asc.DataCopyParams(cores, 1, 1, 0))
        asc.pipe_barrier(ALL)
        arrived = 0
        for core in range(cores - missing):
            if slots.get_value(8 * core) >= turn:
                arrived += 1


@asc.jit
def meet_slot_by_slot(gm, turn, missing):
    gm.set_value(16 * asc.get_block_idx(), turn)
    flush(gm[16 * asc.get_block_idx() :])
    core = 0
    while core < asc.get_block_num() - missing:
        flush(gm[16 * core :])
        if gm.get_value(16 * core) >= turn:
            core += 1


@asc.jit
def meet_without_a_branch(gm, turn, missing):
    put(gm[8 * asc.get_block_idx() :], turn, 8)
    core = 0
    while core < asc.get_block_num() - missing:
        core = core + 1 if fetch(gm[8 * core :]) >= turn else core


@asc.jit
def meet_round_robin(gm, turn, missing):
    put(gm[8 * asc.get_block_idx() :], turn, 8)
    cores, core, in_a_row = asc.get_block_num() - missing, 0, 0
    while in_a_row < cores:
        in_a_row = in_a_row + 1 if fetch(gm[8 * core :]) >= turn else 0
        core = (core + 1) % cores


@pytest.mark.parametrize(
    "meet",
    [
        *(meet_on_a_counter, meet_on_all_slots, meet_slot_by_slot, meet_round_robin),
        meet_without_a_branch,
    ],
)
@pytest.mark.parametrize(("missing", "found"), [(0, set()), (1, {RACE})])
def test_a_barrier_made_by_hand_must_wait_for_all(meet, missing, found):
    @asc.jit
    def kernel(flags, address):
        gm, me = tensor(address), asc.get_block_idx()
        for turn in range(2):
            put(gm[8 * me :], turn, 8)
            meet(tensor(flags), 2 * turn + 1, missing)
            get(local(2), gm[8 * ((me + 1) % asc.get_block_num()) :], 8)
            meet(tensor(flags), 2 * turn + 2, missing)

    assert kinds(verdict(lambda: kernel[4](words(), words()))) == found


@pytest.mark.parametrize(("slack", "found"), [(0, set()), (1, {RACE})])
def test_a_ring_buffer_whose_cores_never_block_must_not_overrun(slack, found):
    @asc.jit
    def kernel(address):
        gm, done = tensor(address), 0
        while done < 12:
            if asc.get_block_idx() == 0:
                if done - fetch(gm[OTHER:]) < 4 + slack:
                    put(gm[DATA + 8 * (done % 4) :], done, 8)
                    done += 1
                    put(gm, done, 8)
            elif done < fetch(gm):
                get(local(2), gm[DATA + 8 * (done % 4) :], 8)
                done += 1
                put(gm[OTHER:], done, 8)

    assert kinds(verdict(lambda: kernel[2](words()))) == found


def test_a_block_that_starts_late_sees_the_flags_of_earlier_ones():
    @asc.jit
    def kernel(address):
        gm, me, total = tensor(address), asc.get_block_idx(), 0
        if me == 0:
            put(gm, 1, 8)
        if me == 59:
            # The warning about `total` adds an observer to the running launch.
            while total == 0:
                total = fetch(gm)

    assert verdict(lambda: kernel[60](words())) == set()


def test_a_count_does_not_say_which_core_added_to_it():
    @asc.jit
    def kernel(address, needed):
        gm, me = tensor(address), asc.get_block_idx()
        if me < 2:
            put(gm[DATA + 8 * me :], 7, 8)
            asc.set_atomic_add(asc.int32)
            put(gm, 1, 8)
            asc.set_atomic_none()
        else:
            while fetch(gm) < needed:
                pass
            get(local(2), gm[DATA:], 8)

    assert verdict(lambda: kernel[3](words(), 2)) == set()
    assert kinds(verdict(lambda: kernel[3](words(), 1))) == {RACE}


def test_two_cores_that_set_one_flag_race():
    @asc.jit
    def kernel(address):
        gm, me = tensor(address), asc.get_block_idx()
        if me < 2:
            put(gm, me + 1, 8)
        else:
            by_scalar(gm)

    assert verdict(lambda: kernel[3](words())) == {(RACE, frozenset(marked(put, "# put")))}


def test_steps_that_test_their_own_result_are_no_polls():
    @asc.jit
    def kernel(address):
        gm, me, cell = tensor(address), asc.get_block_idx(), local(3)
        cell.set_value(0, 0)
        while cell.get_value(0) < 5:
            get(local(1), gm[8 * (1 - me) :], 8)
            asc.adds(cell, local(1), 1, 8)
            asc.pipe_barrier(ALL)
            asc.data_copy(gm[8 * me :], cell, 8)
            asc.pipe_barrier(ALL)

    assert kinds(verdict(lambda: kernel[2](words()))) == {RACE}


@pytest.mark.parametrize("blocks", [40, pytest.param(400, marks=pytest.mark.slow)])
def test_a_chain_of_blocks_passes_its_order_on(blocks):
    @asc.jit
    def kernel(flags, address):
        me, gm, seen = asc.get_block_idx(), tensor(address), asc.number(0, asc.int32)
        for _ in range(3):
            if me > 0 and seen == 0:
                seen = fetch(tensor(flags)[8 * (me - 1) :])
        if me == 0 or seen != 0:
            get(local(2), gm, 8)
            put(gm, local(2).get_value(0) + 1, 8)
            put(tensor(flags)[8 * me :], 1, 8)

    totals = []

    def launch():
        totals.append(words(8))
        kernel[blocks](words(), totals[-1])

    assert verdict(launch) == set()
    assert {int(total[0]) for total in totals} == {blocks}


@pytest.mark.parametrize(
    ("content", "zeroing", "found"),
    [(0, 1, set()), (-1, 1, {"flag-misuse"}), (-1, 3, set())],
)
def test_one_core_cannot_zero_the_workspace_of_the_first_barrier(content, zeroing, found):
    @asc.jit
    def kernel(address):
        if asc.get_block_idx() < zeroing:
            put(tensor(address), 0, 24)
        asc.sync_all(tensor(address), local(3))

    assert kinds(verdict(lambda: kernel[3](np.full(24, content, np.int32)))) == found


@pytest.mark.parametrize("zeroing", [0, 1])
def test_a_handshake_races_with_the_zeroing_of_its_slot(zeroing):
    @asc.jit
    def kernel(address):
        gm, me = tensor(address), asc.get_block_idx()
        if me == zeroing:
            put(gm, 0, 16)
        if me == 1:
            asc.ib_set(gm, local(3), 1, 0)
        else:
            asc.ib_wait(gm, local(3), 1, 0)

    def races():
        return RACE in {each.kind for each in findings_of(lambda: kernel[2](words()))}

    assert same_in_each_order(races) == (zeroing == 0)
