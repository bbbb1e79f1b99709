"""Hand-made flags. Each kernel gets one verdict, whichever core runs first."""

import runpy

import pytest
from kernel_kit import V100, V220, marked
from order_kit import verdict
from poll_kit import (
    ALL,
    DATA,
    FLAG,
    ONE,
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
def hand_over(address, out, wait: asc.ConstExpr, data_first: asc.ConstExpr):
    gm = tensor(address)
    if asc.get_block_idx() == 0:
        if data_first:
            put(gm[DATA:], 7, 64)
        put(gm, 1, 8)
        if not data_first:
            put(gm[DATA:], 7, 64)
    else:
        if wait(gm):
            get(local(2), gm[DATA:], 64)
            asc.data_copy(tensor(out)[64 * (asc.get_block_idx() - 1) :], local(2), 64)


def handed_over(wait, *, data_first=True, soc=V220):
    outputs = []

    def launch():
        outputs.append(words(128))
        hand_over[3](words(), outputs[-1], wait, data_first)

    found = verdict(launch, soc)
    assert found or all((out == 7).all() for out in outputs)
    return found


@asc.jit
def by_scalar(gm):
    while gm.get_value(FLAG) == 0:
        flush(gm)
    return True


@asc.jit
def by_variable(gm):
    seen = fetch(gm)
    get(local(3), gm[OTHER:], 8)
    while seen == 0:
        seen = fetch(gm)
    return True


@asc.jit
def by_tensor(gm):
    flag = local(1)
    get(flag, gm, 8)
    get(local(3), gm[OTHER:], 8)
    while flag.get_value(0) == 0:
        get(flag, gm, 8)
    return True


@asc.jit
def until_set(gm, seen):
    while seen == 0:
        flush(gm)
        seen = gm.get_value(FLAG)


@asc.jit
def by_argument(gm):
    first = gm.get_value(FLAG)
    until_set(gm, first)
    return True


@asc.jit
def by_branch(gm):
    done = local(3)
    done.set_value(0, 0)
    while done.get_value(0) == 0:
        if fetch(gm) > 0:
            done.set_value(0, 1)
    return True


@asc.jit
def note(gm, state):
    flush(gm)
    state.set_value(0, gm.get_value(FLAG))


@asc.jit
def by_side_effect(gm):
    state = local(3)
    note(gm, state)
    while state.get_value(0) != 1:
        note(gm, state)
    return True


@asc.jit
def by_break(gm):
    while True:
        if fetch(gm) == 1:
            break
    return True


@asc.jit
def by_return(gm):
    while True:
        if fetch(gm) == 1:
            return True


@asc.jit
def by_arithmetic(gm):
    flag, twice = local(1), local(3)
    twice.set_value(0, 0)
    while twice.get_value(0) < 2:
        get(flag, gm, 8)
        asc.add(twice, flag, flag, 8)
        asc.pipe_barrier(ALL)
    return True


@asc.jit
def by_sum(gm):
    total = 0
    while total == 0:
        total += fetch(gm)
    return True


@asc.jit
def by_queue(gm):
    pipe, queue, seen = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 2), 0
    pipe.init_buffer(queue, 2, 32)
    while seen == 0:
        empty = queue.alloc_tensor(asc.int32)
        asc.data_copy(empty, gm, 8)
        queue.enque(empty)
        full = queue.deque(asc.int32)
        seen = full.get_value(0)
        queue.free_tensor(full)
    return True


class Waiter:
    def __init__(self, gm):
        self.gm = gm

    @asc.jit
    def ready(self):
        flush(self.gm)
        return self.gm.get_value(FLAG)

    @asc.jit
    def wait(self):
        while self.ready() == 0:
            pass


@asc.jit
def by_method(gm):
    Waiter(gm).wait()
    return True


@asc.jit
def by_tries(gm):
    seen = asc.number(0, asc.int32)
    for _ in range(3):
        if seen == 0:
            seen = fetch(gm)
    return seen


@asc.jit
def by_tries_on_the_cache(gm):
    for _ in range(50):
        if gm.get_value(FLAG) == 0:
            flush(gm)
    return gm.get_value(FLAG)


@asc.jit
def by_timeout(gm):
    tries = 0
    while fetch(gm) == 0 and tries < 5:
        tries += 1
    return tries < 5


@asc.jit
def by_no_timeout(gm):
    seen, tries, limit = fetch(gm), 0, 0
    while seen == 0:
        tries += 1
        if limit > 0:  # noqa: SIM102 (`and` would evaluate both sides)
            if tries > limit:
                break
        seen = fetch(gm)
    return True


@asc.jit
def by_continue(gm):
    while True:
        if fetch(gm) == 0:
            continue
        break
    return True


@asc.jit
def by_else(gm):
    for _ in range(50):
        if fetch(gm) != 0:
            break
    else:
        asc.trap()
    return True


@asc.jit
def by_a_note_of_success(gm):
    arrived = False
    for _ in range(50):
        if fetch(gm) != 0:
            arrived = True
            break
    return arrived


@asc.jit
def by_a_first_try(gm):
    if fetch(gm) == 0:
        while fetch(gm) == 0:
            pass
    return True


@asc.jit
def by_a_rare_flush(gm):
    turn = 0
    while gm.get_value(FLAG) == 0:
        turn += 1
        if turn % 4 == 0:
            flush(gm)
    return True


@asc.jit
def by_an_optional_timeout(gm):
    tries, limit = 0, 0
    while fetch(gm) == 0 and (limit == 0 or tries < limit):
        tries += 1
    return True


@asc.jit
def by_a_count_beside_the_flag(gm):
    turn = 0
    while gm.get_value(FLAG) == 0:
        turn += 1
        gm.set_value(OTHER * asc.get_block_idx(), turn)
        flush(gm)
    return True


def plain_load(gm):
    asc.data_cache_clean_and_invalid(ONE, gm)
    return gm.get_value(FLAG)


@asc.jit
def by_a_plain_function(gm):
    while plain_load(gm) == 0:
        pass
    return True


WAITS = [
    *(by_scalar, by_variable, by_tensor, by_argument, by_branch, by_side_effect, by_break),
    *(by_return, by_arithmetic, by_sum, by_queue, by_method),
    *(by_tries, by_tries_on_the_cache, by_timeout, by_no_timeout),
    *(by_continue, by_else, by_a_note_of_success, by_a_first_try, by_a_rare_flush),
    *(by_an_optional_timeout, by_a_count_beside_the_flag, by_a_plain_function),
]


@pytest.mark.parametrize("wait", WAITS, ids=lambda wait: wait.__name__)
def test_a_poll_orders_what_was_finished_before_its_flag(wait):
    assert handed_over(wait) == set()
    data = frozenset(marked(put, "# put") | marked(get, "# get"))
    assert handed_over(wait, data_first=False) == {(RACE, data)}


def test_a_plain_function_is_followed_though_another_module_uses_its_name(tmp_path):
    module = tmp_path / "other.py"
    module.write_text("def plain_load(): return 0\ndef zero(): return plain_load()\n")
    zero = runpy.run_path(str(module))["zero"]

    def flag(gm):
        return plain_load(gm)

    @asc.jit
    def wait(gm):
        while flag(gm) == zero():
            pass
        return True

    assert handed_over(wait) == set()


def test_without_a_cache_a_poll_needs_no_flush():
    @asc.jit
    def wait(gm):
        while gm.get_value(FLAG) == 0:
            pass
        return True

    assert handed_over(wait, soc=V100) == set()
    assert kinds(handed_over(wait, soc=V220)) == {"deadlock"}


@asc.jit
def drops_another_line(gm):
    while gm.get_value(FLAG) == 0:
        flush(gm[OTHER:])
    return True


@asc.jit
def drops_it_only_before(gm):
    flush(gm)
    while gm.get_value(FLAG) == 0:
        pass
    return True


@asc.jit
def copies_only_before(gm):
    flag = local(1)
    get(flag, gm, 8)
    while flag.get_value(0) == 0:
        get(flag[8:], gm[OTHER:], 8)
    return True


@pytest.mark.parametrize("wait", [drops_another_line, drops_it_only_before, copies_only_before])
def test_a_stale_poll_hangs_even_if_the_writer_ran_first(wait):
    assert kinds(handed_over(wait)) == {"deadlock"}


@asc.jit
def tries_a_stale_line(gm):
    for _ in range(50):
        if gm.get_value(FLAG) == 0:
            flush(gm[OTHER:])
    return gm.get_value(FLAG)


@asc.jit
def ignores_its_timeout(gm):
    seen = asc.number(0, asc.int32)
    for _ in range(50):
        if seen == 0:
            seen = fetch(gm)
    return True


@asc.jit
def looks_once(gm):
    seen = fetch(gm)
    while gm.get_value(OTHER) != 0:
        flush(gm[OTHER:])
    return seen


@asc.jit
def scans_a_list(gm):
    place = 0
    while fetch(gm[place:]) != 0:
        place += 8
    return False


@asc.jit
def takes_it_for_a_count(gm):
    turn = 0
    while turn < gm.get_value(FLAG):
        turn += 1
    return turn


@pytest.mark.parametrize(
    "wait",
    [tries_a_stale_line, ignores_its_timeout, looks_once, scans_a_list, takes_it_for_a_count],
)
def test_a_read_that_does_not_wait_is_a_race(wait):
    assert kinds(handed_over(wait)) == {RACE}


@asc.jit
def copies_data_too(gm):
    while fetch(gm) == 0:
        asc.data_copy(local(3), gm[DATA:], 8)  # here
        asc.pipe_barrier(ALL)
    return True


@asc.jit
def loads_data_too(gm):
    total = 0
    while gm.get_value(FLAG) == 0:
        total += gm.get_value(DATA)  # here
        asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, gm)
    return True


@asc.jit
def copies_both_at_once(gm):
    both = local(3)
    both.set_value(0, 0)
    while both.get_value(0) == 0:
        asc.data_copy(both, gm, 128)  # here
        asc.pipe_barrier(ALL)
    return both.get_value(DATA)


@pytest.mark.parametrize("wait", [copies_data_too, loads_data_too, copies_both_at_once])
def test_data_that_a_polling_loop_reads_is_no_flag(wait):
    assert handed_over(wait) == {(RACE, frozenset(marked(wait) | marked(put, "# put")))}


@pytest.mark.parametrize("scalar", [False, True])
def test_a_flag_brings_the_rest_of_its_block_or_line(scalar):
    @asc.jit
    def kernel(address, out):
        gm, flag = tensor(address), local(1)
        if asc.get_block_idx() == 0:
            if scalar:
                gm.set_value(9, 5)
                gm.set_value(FLAG, 5)
                flush(gm)
            else:
                put(gm, 5, 8)
        elif scalar:
            by_scalar(gm)
            tensor(out).set_value(0, gm.get_value(9))
        else:
            by_tensor(gm)
            tensor(out).set_value(0, flag.get_value(7))

    out = words(1)
    assert verdict(lambda: kernel[2](words(), out)) == set()
    assert out[0] == 5
