import inspect
import itertools

import numpy as np
import pytest
from kernel_kit import findings_of, kinds

import npucore.asc as asc
from npucore.contract.errors import KernelError
from npucore.device import Device

LONG = 3000


@pytest.fixture(autouse=True)
def device():
    # Polling an ordinary word is a race, which is not the subject here.
    with Device("Ascend910B1", check="off") as made:
        yield made


@asc.jit
def tensor(address):
    made = asc.GlobalTensor()
    made.set_global_buffer(address)
    return made


@asc.jit
def read(words, place):
    return words.get_value(place)


@asc.jit
def flush(words):
    asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, words)


@asc.jit
def counts_its_spins(address):
    words, spins = tensor(address), 0
    while words.get_value(0) == 0:
        spins += 1
        if spins % 100000 == 0:
            asc.printf("still waiting after %d\n", spins)
    words.set_value(1, spins)


@asc.jit
def scans_through_a_helper(address):
    words, place = tensor(address), 0
    while read(words, place) == 0:
        place = (place + 1) % 5


@asc.jit
def never_reads_again(address):
    flag = tensor(address).get_value(0)
    while flag == 0:
        pass


@asc.jit
def polls_through_a_queue(address):
    words, pipe, queue, flag = tensor(address), asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 2), 0
    pipe.init_buffer(queue, 2, 32)
    while flag == 0:
        local = queue.alloc_tensor(asc.int32)
        asc.data_copy(local, words, 8)
        queue.enque(local)
        local = queue.deque(asc.int32)
        flag = local.get_value(0)
        queue.free_tensor(local)


@asc.jit
def sums_in_an_inner_loop(address):
    words, total = tensor(address), 0
    while total == 0:
        place = 0
        while place < 9:
            total += words.get_value(place % 8)
            place += 1


@pytest.mark.parametrize(
    "kernel",
    [
        counts_its_spins,
        scans_through_a_helper,
        never_reads_again,
        polls_through_a_queue,
        sums_in_an_inner_loop,
    ],
)
def test_a_hopeless_spin_is_a_deadlock_at_its_line(kernel):
    with pytest.raises(KernelError) as raised:
        kernel[2](np.zeros(8, np.int32))
    (finding,) = raised.value.findings
    lines, first = inspect.getsourcelines(kernel.fn)
    assert finding.kind == "deadlock"
    assert [place.core for place in finding.locations] == ["AIV_0", "AIV_1"]
    assert lines[finding.locations[0].line - first].lstrip().startswith("while")


@pytest.mark.parametrize("delay", [0, 50 * LONG])
def test_cores_hand_a_token_back_against_the_running_order(delay):
    @asc.jit
    def kernel(address, cores):
        words, me, work = tensor(address), asc.get_block_idx(), 0
        if me == cores - 1:
            while work < delay:
                work += 1
        while words.get_value(0) != cores - 1 - me:
            flush(words)
        words.set_value(0, cores - me)

    words = np.zeros(8, np.int32)
    kernel[6](words, 6)
    assert words[0] == 6


def test_a_loop_beyond_proof_keeps_giving_way():
    @asc.jit
    def kernel(address):
        words, ticks = tensor(address), itertools.count()
        if asc.get_block_idx() == 0:
            while words.get_value(0) == 0:
                words.set_value(1, next(ticks))
                flush(words)
        else:
            for _ in range(60):
                seen = words.get_value(1)
                while words.get_value(1) == seen:
                    flush(words)
            words.set_value(0, 1)

    words = np.zeros(8, np.int32)
    kernel[2](words)
    assert 60 <= words[1] < 100000


@asc.jit
def times_out(address):
    words, spins = tensor(address), 0
    while words.get_value(0) == 0:
        spins += 1
        late = spins >= LONG
        if late:
            break
    words.set_value(0, spins)


@asc.jit
def releases_itself(address):
    words, spins = tensor(address), 0
    while words.get_value(0) == 0:
        spins += 1
        words.set_value(0, spins // LONG * LONG)


@asc.jit
def counts_in_memory(address):
    words = tensor(address)
    while words.get_value(0) < LONG:
        words.set_value(0, words.get_value(0) + 1)


class Counter(asc.Struct):
    count = asc.Field(asc.int32, 0)


@asc.jit
def counts_in_a_struct(address):
    counter = Counter()
    while counter.count < LONG:
        counter.count = counter.count + 1
    tensor(address).set_value(0, counter.count)


@asc.jit
def counts_in_an_array(address):
    counts = asc.array(asc.int32, [0])
    while counts[0] < LONG:
        counts[0] += 1
    tensor(address).set_value(0, counts[0])


@asc.jit
def asks_python(address):
    ticks = itertools.count()
    while next(ticks) < LONG - 1:
        pass
    tensor(address).set_value(0, next(ticks))


@pytest.mark.parametrize(
    "kernel",
    [
        times_out,
        releases_itself,
        counts_in_memory,
        counts_in_a_struct,
        counts_in_an_array,
        asks_python,
    ],
)
def test_a_finite_loop_is_never_flagged(kernel):
    words = np.zeros(8, np.int32)
    kernel[1](words)
    assert words[0] == LONG


@asc.jit
def refill(local, words):
    asc.data_copy(local, words, 8)


@asc.jit
def waits_on_a_copy(address, writer, style: asc.ConstExpr, drains: asc.ConstExpr):
    words, local = tensor(address), asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 64)
    if asc.get_block_idx() == writer:
        asc.duplicate(local, 1, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(words[64:], local, 64)
        if drains:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(words, local, 8)
    else:
        asc.data_copy(local, words, 8)
        if style == "inline":
            while local.get_value(0) == 0:
                asc.data_copy(local, words, 8)
        elif style == "keywords":
            while local.get_value(0) == 0:
                asc.data_copy(src=words, dst=local, count=8)
        else:
            while read(local, 0) == 0:
                refill(local, words)
        asc.data_copy(local, words[64:], 64)


def kinds_found(launch):
    with Device(check="error"):
        return kinds(findings_of(launch))


@pytest.mark.parametrize("style", ["inline", "keywords", "helpers"])
@pytest.mark.parametrize("writer", [0, 1])
def test_a_test_of_the_copied_flag_orders_cores_whichever_ran_first(writer, style):
    def found(drains):
        words = np.zeros(128, np.int32)
        return kinds_found(lambda: waits_on_a_copy[2](words, writer, style, drains))

    assert (found(drains=True), found(drains=False)) == ([], ["cross-core-race"])


def test_a_scan_of_copied_data_is_no_poll():
    @asc.jit
    def kernel(address):
        words, local = tensor(address), asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 8)
        if asc.get_block_idx() == 0:
            asc.duplicate(local, 1, 8)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(words, local, 8)
        else:
            asc.data_copy(local, words, 8)
            while local.get_value(0) == 0:
                asc.data_copy(words[8:], local, 8)

    assert kinds_found(lambda: kernel[2](np.zeros(16, np.int32))) == ["cross-core-race"]
