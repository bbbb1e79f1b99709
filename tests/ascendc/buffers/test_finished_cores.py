"""A core's memories go when it finishes, without the cycle collector."""

import gc
import weakref

import pytest
from kernel_kit import run_plain

from npucore import asc
from npucore.ascendc.kernel import current_core
from npucore.contract.hardware import Space

P, F32 = asc.TPosition, asc.float32


def through_a_queue(supplier, depth=1):
    queue = asc.TQue(P.VECOUT, depth)
    supplier.init_buffer(queue, 2, 256)
    tile = queue.alloc_tensor(F32) if depth else asc.LocalTensor(F32)
    if not depth:
        queue.alloc_tensor(tile)
    asc.duplicate(tile, 1.0, 64)
    asc.exp(tile, tile, 64)
    queue.enque(tile)
    queue.deque(F32 if depth else tile)
    queue.free_tensor(tile)


def in_a_tbuf(pipe):
    pipe.init_buffer(scratch := asc.TBuf(P.VECCALC), 256)
    asc.duplicate(scratch.get(F32), 1.0, 64)


def in_a_pool(pipe):
    pipe.init_buf_pool(pool := asc.TBufPool(P.VECCALC), 1024)
    through_a_queue(pool)
    pool.reset()


def around_a_reset(pipe):
    through_a_queue(pipe)
    pipe.destroy()
    pipe.init()
    through_a_queue(pipe)


@pytest.mark.parametrize(
    "work",
    [through_a_queue, lambda pipe: through_a_queue(pipe, 0), in_a_tbuf, in_a_pool, around_a_reset],
)
def test_earlier_blocks_hold_no_memory(work):
    memories, alive = [], []

    def body():
        alive.append(sum(memory() is not None for memory in memories))
        memories.append(weakref.ref(current_core().storage(Space.UB)))
        work(asc.TPipe())

    gc.disable()
    try:
        assert run_plain(body, blocks=12) == []
    finally:
        gc.enable()
    assert alive == [0] * 12
