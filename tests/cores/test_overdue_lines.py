"""A missing flush must not hang a launch, even where no loop can be proved stuck."""

import numpy as np
from kernel_kit import findings_of, lines, marked

from npucore import asc

# Words in separate cache lines.
FLAG, ANSWER, COUNT = 0, 16, 32
ONE = asc.CacheLine.SINGLE_CACHE_LINE


@asc.jit
def tensor(address):
    made = asc.GlobalTensor()
    made.set_global_buffer(address)
    return made


def run(kernel, blocks=2):
    """The words, and the findings other than the race that polling is."""
    words = np.zeros(48, np.int32)
    found = findings_of(lambda: kernel[blocks](words))
    return words, [finding for finding in found if finding.kind != "cross-core-race"]


def test_a_stale_poll_that_stores_its_count_ends_with_a_warning():
    @asc.jit
    def kernel(address):
        gm = tensor(address)
        if asc.get_block_idx() == 0:
            while gm.get_value(FLAG) == 0:  # here
                gm.set_value(COUNT, gm.get_value(COUNT) + 1)
        else:
            gm.set_value(FLAG, 1)

    _, (found,) = run(kernel)
    assert (found.kind, lines(found)) == ("not-portable", marked(kernel))


def test_a_stuck_poll_is_found_beside_a_loop_beyond_proof():
    @asc.jit
    def kernel(address):
        gm = tensor(address)
        if asc.get_block_idx() == 0:
            while gm.get_value(FLAG) == 0:  # here
                pass
            gm.set_value(ANSWER, 1)
        else:
            gm.set_value(FLAG, 1)
            while gm.get_value(ANSWER) == 0:
                gm.set_value(COUNT, gm.get_value(COUNT) + 1)
                asc.data_cache_clean_and_invalid(ONE, gm[ANSWER:])

    words, (found,) = run(kernel)
    assert (found.kind, lines(found)) == ("deadlock", marked(kernel))
    assert words[ANSWER] == 1


def test_a_long_loop_on_its_own_stores_is_clean():
    @asc.jit
    def kernel(address):
        gm = tensor(address)
        while gm.get_value(COUNT) < 20000:
            gm.set_value(COUNT, gm.get_value(COUNT) + 1)

    words, found = run(kernel, blocks=1)
    assert (words[COUNT], found) == (20000, [])
