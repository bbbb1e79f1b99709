"""A loop that works its way through data does not poll, though the data steers it."""

import pytest
from kernel_kit import V100, V220
from order_kit import verdict
from poll_kit import RACE, fetch, get, kinds, local, put, tensor, words

from npucore import asc


@asc.jit
def search(gm):
    low, high = 0, 8
    while low < high:
        middle = (low + high) // 2
        if fetch(gm[8 * middle :]) < 5:
            low = middle + 1
        else:
            high = middle
    return low


@asc.jit
def follow_links(gm):
    node, length = 1, 0
    while node != 0:
        get(local(3), gm[8 * node :], 8)
        node = local(3).get_value(0)
        length += 1
    return length


@asc.jit
def merge(gm):
    left, right = 0, 4
    while left < 4 and right < 8:
        if fetch(gm[8 * left :]) < fetch(gm[8 * right :]):
            left += 1
        else:
            right += 1
    return left


@asc.jit
def slice_off(gm):
    length = 0
    while fetch(gm) != 0:
        gm = gm[8:]
        length += 1
    return length


@asc.jit
def count_up(gm):
    turn = 0
    while turn < fetch(gm[32:]):
        turn += 1
    return turn


@asc.jit
def sum_rows(gm):
    total, place = 0, 0
    while total < 10 and place < 64:
        for _ in range(2):
            total += fetch(gm[place:])
            place += 8
    return total


@asc.jit
def weigh(gm):
    """Only the weight races, and every turn reads it again."""
    total, place = 0, 1024
    while total < 4 and place < 1024 + 8 * 40:
        total += fetch(gm[place:]) + fetch(gm[8:])
        place += 8
    return place


@asc.jit
def start_late(gm):
    """Only the first value of the count races."""
    turn, made = fetch(gm[8:]), 0
    while turn < 8:
        if fetch(gm[1024:]) == 0:
            turn += 1
            made += 1
    return made


RESULTS = {
    search: 4,
    follow_links: 8,
    merge: 4,
    slice_off: 8,
    count_up: 5,
    sum_rows: 10,
    weigh: 1040,
    start_late: 6,
}


@asc.jit
def kernel(address, out, loop: asc.ConstExpr, waits: asc.ConstExpr):
    gm = tensor(address)
    if asc.get_block_idx() == 0:
        for row in range(8):
            put(gm[8 * row :], row + 1, 8)
    if waits:
        asc.sync_all(gm[2048:], local(4))
    if asc.get_block_idx() == 1:
        put(tensor(out), loop(gm), 8)


@pytest.mark.parametrize("soc", [V220, pytest.param(V100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("loop", RESULTS, ids=lambda loop: loop.__name__)
def test_data_that_steers_a_loop_can_race(loop, soc):
    out = words(8)
    assert kinds(verdict(lambda: kernel[2](words(), out, loop, False), soc)) == {RACE}
    assert verdict(lambda: kernel[2](words(), out, loop, True), soc) == set()
    assert out[0] == RESULTS[loop]
