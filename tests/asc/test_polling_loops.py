import inspect
import itertools

import numpy as np
import pytest

import npucore.asc as asc
from npucore.contract.findings import KernelError
from npucore.device import Device

LONG = 3000


@pytest.fixture(autouse=True)
def device():
    # Polling an ordinary word is a race, which is not the subject here.
    with Device("Ascend910B1", check="off") as made:
        yield made


# More turns than the 32,768 after which an idle loop is stopped.
VERY_LONG = 43_000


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
def stores_its_count(address):
    words = tensor(address)
    while words.get_value(0) == 0:
        words.set_value(16, words.get_value(16) + 1)
        flush(words)


@asc.jit
def logs_its_count(address):
    words, log, spins = tensor(address), tensor(address + 16), 0
    while read(words, 0) == 0:
        log.set_value(spins % 8, spins)
        spins += 1


@asc.jit
def counts_on_the_vector_unit(address):
    words, count = tensor(address), asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 8)
    asc.duplicate(count, 0, 8)
    while words.get_value(0) == 0:
        asc.adds(count, count, 1, 8)


@asc.jit
def meets_the_others(address):
    words = tensor(address)
    while words.get_value(0) == 0:
        asc.sync_all()


@asc.jit
def stores_its_count_by_block(address):
    words, spins = tensor(address), 0
    while words.get_value(0) == 0:
        spins += 1
        words.set_value(16 + asc.get_block_idx(), spins)


@asc.jit
def flushes_now_and_then(address):
    words, spins = tensor(address), 0
    while words.get_value(0) == 0:
        spins += 1
        if spins % 16 == 0:
            flush(words)


class Watcher:
    def __init__(self, words):
        self.words, self.spins = words, 0

    @asc.jit
    def wait(self):
        while self.words.get_value(0) == 0:
            self.spins += 1
            self.words.set_value(16, self.spins)


@asc.jit
def counts_in_an_object(address):
    Watcher(tensor(address)).wait()


@pytest.mark.parametrize(
    ("kernel", "blocks"),
    [
        pytest.param(stores_its_count, 1, marks=pytest.mark.slow),
        (logs_its_count, 1),
        pytest.param(counts_on_the_vector_unit, 3, marks=pytest.mark.slow),
        pytest.param(meets_the_others, 2, marks=pytest.mark.slow),
        pytest.param(counts_in_an_object, 1, marks=pytest.mark.slow),
        pytest.param(stores_its_count_by_block, 1, marks=pytest.mark.slow),
        pytest.param(flushes_now_and_then, 2, marks=pytest.mark.slow),
    ],
)
def test_a_spin_whose_test_never_changes_is_stopped(kernel, blocks):
    with pytest.raises(KernelError) as raised:
        kernel[blocks](np.zeros(32, np.int32))
    (finding,) = raised.value.findings
    assert (finding.kind, len(finding.locations)) == ("deadlock", blocks)
    assert "without a proof" in finding.message


@pytest.mark.slow
def test_a_spin_whose_count_ends_it_is_left_to_finish_unless_that_is_switched_off():
    @asc.jit
    def kernel(address, gives_up):
        flag, count = tensor(address), tensor(address + 16)
        while flag.get_value(0) == 0:
            count.set_value(0, count.get_value(0) + 1)
            if gives_up:  # noqa: SIM102 (`and` would evaluate both sides)
                if count.get_value(0) == VERY_LONG:
                    flag.set_value(0, 1)

    words = np.zeros(32, np.int32)
    kernel[1](words, True)
    assert words[16] == VERY_LONG
    with pytest.raises(KernelError, match="stays in this loop"):
        kernel[1](np.zeros(32, np.int32), False)


@pytest.mark.slow
def test_a_spin_that_frees_another_core_in_the_end_is_left_to_finish():
    @asc.jit
    def kernel(address):
        ask, answer, spins = tensor(address), tensor(address + 16), 0
        if asc.get_block_idx() == 0:
            while answer.get_value(0) == 0:
                spins += 1
                if spins == VERY_LONG:
                    ask.set_value(0, spins)
                flush(answer)
        else:
            while ask.get_value(0) == 0:
                flush(ask)
            answer.set_value(0, 1)

    words = np.zeros(32, np.int32)
    kernel[2](words)
    assert (words[0], words[16]) == (VERY_LONG, 1)
