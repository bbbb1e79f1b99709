"""What tensors, shapes and queues say about themselves. The values are Ascend C's."""

import numpy as np
import pytest
from kernel_kit import kinds, run_plain

from npucore import asc
from npucore.support.errors import UsageError


def scratch(pipe=None, size=256):
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    (pipe or asc.TPipe()).init_buffer(buffer, size)
    return buffer


def queue_of_two():
    queue = asc.TQue(asc.TPosition.VECIN, 2)
    asc.TPipe().init_buffer(queue, 2, 64)
    return queue


def test_a_tag_travels_with_its_buffer():
    def body():
        queue = queue_of_two()
        for tag in (7, 9):
            tensor = queue.alloc_tensor(asc.float32)
            assert tensor.get_user_tag() == -1
            tensor[8:].set_user_tag(tag)
            queue.enque(tensor)
        for tag in (7, 9):
            tensor = queue.deque(asc.half)
            assert tensor.get_user_tag() == tag
            queue.free_tensor(tensor)
        tensor = queue.alloc_tensor(asc.float32)
        assert tensor.get_user_tag() == 7
        queue.free_tensor(tensor)

    assert run_plain(body) == []


def test_a_queue_reports_its_state():
    def body():
        queue = queue_of_two()

        def state():
            return queue.has_idle_buffer(), queue.has_tensor_in_que(), queue.vacant_in_que()

        assert state() == (True, False, True)
        queue.enque(queue.alloc_tensor(asc.half))
        assert state() == (True, True, True)
        queue.enque(queue.alloc_tensor(asc.half))
        assert state() == (False, True, False)
        queue.free_tensor(queue.deque(asc.half))
        queue.free_tensor(queue.deque(asc.half))
        queue.free_all_event()
        assert state() == (True, False, True)

    assert run_plain(body) == []


def test_a_global_tensors_size_is_only_what_it_was_told():
    def body(unsized):
        sized = asc.GlobalTensor()
        sized.set_global_buffer(unsized.get_phy_addr(), 40)
        assert (sized.get_size(), sized[8:].get_size()) == (40, 40)
        sized.set_global_buffer(unsized.get_phy_addr(), asc.number(0, asc.int32))
        assert sized.get_size() == 0

    x = np.zeros(64, np.float32)
    assert run_plain(body, x) == []
    assert kinds(run_plain(lambda unsized: unsized[8:].get_size(), x)) == ["bad-parameter"]


def test_a_slice_is_shorter_but_a_moved_tensor_is_not():
    def body():
        buffer = scratch()
        whole, moved = buffer.get(asc.float32), asc.LocalTensor(asc.half)
        moved.set_addr_with_offset(whole, 8)
        assert (whole[8:].get_length(), moved.get_length(), moved.get_phy_addr()) == (224, 256, 32)
        part = buffer.get_with_offset(16, 64, asc.half)
        assert (part.get_size(), part.get_phy_addr()) == (16, 64)
        whole.set_size(10)
        part.set_buffer_len(64)
        assert (whole.get_length(), part.get_size()) == (40, 32)

    assert run_plain(body) == []


@pytest.mark.parametrize(("length", "expected"), [(64, []), (256, ["not-portable"])])
def test_a_tbuf_asked_for_more_than_it_holds(length, expected):
    assert kinds(run_plain(lambda: scratch().get(asc.float32, length))) == expected


def test_a_tensor_keeps_its_shape_info():
    def body():
        tensor = scratch().get(asc.float32)
        tensor.set_shape_info(asc.ShapeInfo([4, 16], [4, 13]))
        info = tensor.get_shape_info()
        assert (info.shape(1), info.original_shape(1), asc.get_shape_size(info)) == (16, 13, 64)

    assert run_plain(body) == []


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: asc.LocalTensorAuto(asc.half, [-2, -8]), UsageError, "negative"),
        (lambda: asc.get_shape_size([2, 4]), TypeError, "ShapeInfo"),
        (lambda: scratch().get(asc.half, (4, 8)), TypeError, "shape="),
        (lambda: asc.LocalTensor(asc.half).set_addr_with_offset(0, 8), TypeError, "LocalTensor"),
    ],
)
def test_mistakes_are_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        run_plain(mistake)


def test_a_released_event_id_is_given_out_again():
    def body():
        pipe, event = asc.TPipe(), asc.HardEvent.MTE2_V
        assert [pipe.alloc_event_id(event) for _ in range(2)] == [0, 1]
        assert pipe.fetch_event_id(event) == 2
        pipe.release_event_id(0, event)
        assert pipe.fetch_event_id(event) == 0
        pipe.release_event_id(1, event)

    assert run_plain(body) == []


def test_a_shape_has_no_default():
    def body(shape):
        tensor = scratch().get(asc.float32, shape=shape)
        asc.get_shape_size(tensor.get_shape_info())

    assert run_plain(lambda: body([8, 8])) == []
    assert kinds(run_plain(lambda: body(None))) == ["not-portable"]
