"""A missing flush must not hang a launch, even where no loop can be proved stuck."""

import numpy as np
import pytest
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


def run(kernel, *scalars, blocks=2):
    """The words, and the findings other than the race that polling is."""
    words = np.zeros(48, np.int32)
    found = findings_of(lambda: kernel[blocks](words, *scalars))
    return words, [finding for finding in found if finding.kind != "cross-core-race"]


@pytest.mark.parametrize(("timeout", "kind"), [(0, "deadlock"), (10**4, "not-portable")])
def test_a_stale_poll_that_stores_its_count_is_a_hang_unless_it_has_a_timeout(timeout, kind):
    @asc.jit
    def kernel(address, timeout):
        gm = tensor(address)
        if asc.get_block_idx() == 0:
            if timeout:
                while gm.get_value(FLAG) == 0 and gm.get_value(COUNT) < timeout:  # not-portable
                    gm.set_value(COUNT, gm.get_value(COUNT) + 1)
            else:
                while gm.get_value(FLAG) == 0:  # deadlock
                    gm.set_value(COUNT, gm.get_value(COUNT) + 1)
        else:
            gm.set_value(FLAG, 1)

    _, (found,) = run(kernel, timeout)
    assert (found.kind, lines(found)) == (kind, marked(kernel, f"# {kind}"))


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
