"""The library's buffers, flags and printing work on plain numbers, with no front end."""

import pytest
from kernel_kit import kinds, run_plain

from npucore.ascendc import sync
from npucore.ascendc.buffers.queues import TBuf, make_queue
from npucore.ascendc.buffers.tpipe import TPipe, get_tpipe_ptr
from npucore.ascendc.enums import HardEvent, PipeID, TPosition
from npucore.ascendc.kernel import current_core
from npucore.ascendc.tensors import LocalTensor, derive, set_value
from npucore.numerics.dtypes import FLOAT32, INT8


def new_pipe():
    pipe = current_core().state(TPipe)
    pipe.construct("handle")
    return pipe


def test_a_tpipe_packs_its_buffers():
    def body():
        pipe, queue, scratch = (
            new_pipe(),
            make_queue(TPosition.VECIN, None, 1),
            TBuf(TPosition.VECCALC),
        )
        pipe.init_queue(queue, 2, 100)
        pipe.init_buffer(scratch, 64)
        scratch.get_with_offset(part := LocalTensor.blank(FLOAT32), 4, 32)
        # Two buffers of 100 bytes take four blocks each.
        assert (part.get_phy_addr(), part.size, part.as_type(INT8).size) == (256 + 32, 4, 16)
        assert get_tpipe_ptr() == "handle"

    assert run_plain(body) == []


@pytest.mark.parametrize("early", [False, True])
def test_a_copy_of_a_tensor_ends_with_its_allocation(early):
    def body():
        queue = make_queue(TPosition.VECIN, None, 1)
        new_pipe().init_queue(queue, 1, 32)
        queue.alloc(tensor := LocalTensor.blank(FLOAT32))
        copy = derive(LocalTensor.blank(FLOAT32), tensor)
        if early:
            queue.free(tensor)
        set_value(copy, 0, FLOAT32.numpy.type(1))
        if not early:
            queue.free(copy)

    assert kinds(run_plain(body)) == ["use-after-free"] * early


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: sync.set_flag(HardEvent.MTE2_V, 0), "flag-misuse"),
        (lambda: sync.wait_flag(HardEvent.MTE2_V, 0), "deadlock"),
        (lambda: sync.pipe_barrier(PipeID.PIPE_S), "bad-parameter"),
        (lambda: sync.pipe_barrier(PipeID.PIPE_MTE4), "unsupported"),
    ],
)
def test_flags_and_barriers_keep_their_rules(call, kind):
    assert kinds(run_plain(call)) == [kind]
