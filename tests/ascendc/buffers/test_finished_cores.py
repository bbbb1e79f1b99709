"""A core's memories go when it finishes, without the cycle collector."""

import gc
import weakref

import numpy as np
import pytest
from kernel_kit import run_plain
from matmul_kit import CUBE, operands, run, tiling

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


class Census:
    """For each block, how many earlier blocks still hold one of their memories."""

    def __init__(self):
        self.alive = []
        self._memories = []

    def take(self, space):
        self.alive.append(sum(memory() is not None for memory in self._memories))
        self._memories.append(weakref.ref(current_core().storage(space)))


@pytest.fixture
def census():
    gc.disable()
    yield Census()
    gc.enable()


@pytest.mark.parametrize(
    "work",
    [through_a_queue, lambda pipe: through_a_queue(pipe, 0), in_a_tbuf, in_a_pool, around_a_reset],
)
def test_earlier_blocks_hold_no_memory(work, census):
    def body():
        census.take(Space.UB)
        work(asc.TPipe())

    assert run_plain(body, blocks=12) == []
    assert census.alive == [0] * 12


def test_nor_do_those_that_had_a_matmul(census):
    def body(matmul, a, b, c):
        census.take(Space.L1)
        matmul.iterate_all(c[int(asc.get_block_idx()) * 256 :])

    a, b, c, _ = operands(16, 16, 16)
    assert run(body, tiling(16, 16, 16), a, b, np.tile(c, (6, 1)), mode=CUBE, blocks=6) == []
    assert census.alive == [0] * 6
