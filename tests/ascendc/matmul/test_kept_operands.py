"""Operands that the object keeps until a product, and results that it has not yet written."""

import pytest
from kernel_kit import V200, V220, kinds
from matmul_kit import CUBE, MIXED, P, local, operands, run, tiling
from numpy.testing import assert_array_equal

from npucore import asc


def multiply_from_queue(soc, *, free_first):
    """A passes through a queue in UB. Gives the findings, C and the true product."""
    a, b, c, product = operands(16, 16, 16)

    def body(mm, a, b, c):
        queue = asc.TQue(P.VECIN, 1)
        asc.get_tpipe_ptr().init_buffer(queue, 1, 512)
        tensor = queue.alloc_tensor(asc.half)
        asc.data_copy(tensor, a, 256)
        queue.enque(tensor)
        tensor = queue.deque(asc.half)
        mm.set_tensor_a(tensor)
        if free_first:
            queue.free_tensor(tensor)
        mm.iterate_all(c)
        if not free_first:
            queue.free_tensor(tensor)

    mode = MIXED if soc == V220 else CUBE
    found = run(body, tiling(16, 16, 16), a, b, c, soc=soc, mode=mode, a={"position": P.VECOUT})
    return found, c, product


def test_an_operand_freed_before_the_product_is_a_use_after_free():
    found, *_ = multiply_from_queue(V200, free_first=True)
    assert kinds(found) == ["use-after-free"]


# In a mixed kernel, set_tensor_a copies the operand at once.
@pytest.mark.parametrize(("soc", "free_first"), [(V200, False), (V220, False), (V220, True)])
def test_an_operand_may_be_freed_once_it_is_read(soc, free_first):
    found, c, product = multiply_from_queue(soc, free_first=free_first)
    assert found == []
    assert_array_equal(c, product)


@pytest.mark.parametrize("read", ["copy", "scalar"])
@pytest.mark.parametrize("waits", [False, True])
def test_a_result_read_early_needs_the_matmuls_own_wait(read, waits):
    def body(mm, a, b, c):
        mm.iterate_all(c, sync=False, wait_iterate_all=True)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if waits:
            mm.wait_iterate_all()
        if read == "copy":
            asc.data_copy(local(asc.float32, 64), c, 64)
        else:
            c.get_value(0)

    found = run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3])
    assert kinds(found) == ["race"] * (not waits)
    for finding in found:
        assert "call wait_iterate_all" in finding.hint
        assert "pipe_barrier" not in finding.hint
