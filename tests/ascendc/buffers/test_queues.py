import pytest
from kernel_kit import V100, V220, findings_of, kinds, run_plain

from npucore import asc

E, P, F32 = asc.HardEvent, asc.TPosition, asc.float32


def queue(buffers=2, depth=2, size=64):
    pipe, made = asc.TPipe(), asc.TQue(P.VECIN, depth)
    pipe.init_buffer(made, buffers, size)
    return made


def test_buffers_are_whole_blocks_packed_from_zero_and_taken_in_turn():
    addresses = []

    def body():
        q = queue(buffers=3, size=40)
        for _ in range(4):
            tensor = q.alloc_tensor(F32)
            addresses.append(int(tensor.get_phy_addr()))
            q.free_tensor(tensor)

    assert run_plain(body) == []
    assert addresses == [0, 64, 128, 0]


def test_deque_gives_the_oldest_tensor():
    seen = []

    def body():
        q = queue()
        first, second = q.alloc_tensor(F32), q.alloc_tensor(F32)
        q.enque(second)
        q.enque(first)
        seen.append(int(q.get_tensor_count_in_que()))
        for _ in range(2):
            tensor = q.deque(F32)
            seen.append(int(tensor.get_phy_addr()))
            q.free_tensor(tensor)

    assert run_plain(body) == []
    assert seen == [2, 64, 0]


def alloc_too_many():
    q = queue(buffers=1)
    q.alloc_tensor(F32)
    q.alloc_tensor(F32)


def free_twice():
    q = queue()
    tensor = q.alloc_tensor(F32)
    q.free_tensor(tensor)
    q.free_tensor(tensor)


def use_freed():
    q = queue()
    tensor = q.alloc_tensor(F32)
    q.free_tensor(tensor)
    asc.duplicate(tensor, 0.0, 8)


def overfill():
    q = queue(depth=1)
    q.enque(q.alloc_tensor(F32))
    q.enque(q.alloc_tensor(F32))
    q.free_tensor(q.deque(F32))
    q.free_tensor(q.deque(F32))


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (alloc_too_many, "deadlock"),
        (lambda: queue().deque(F32), "deadlock"),
        (free_twice, "use-after-free"),
        (use_freed, "use-after-free"),
        (overfill, "capacity"),
        (lambda: asc.TQue(P.VECIN, 1).alloc_tensor(F32), "bad-parameter"),
        (lambda: asc.TBuf(P.VECCALC).get(F32), "bad-parameter"),
        (lambda: asc.LocalTensor(F32, P.VECIN, 192 * 1024 - 32, 16), "capacity"),
    ],
)
def test_misuse(body, kind):
    assert kinds(run_plain(body)) == [kind]


@pytest.mark.parametrize(("soc", "most"), [(V100, 4), (V220, 8)])
def test_a_position_has_as_many_buffers_as_event_ids(soc, most):
    assert run_plain(lambda: queue(buffers=most), soc=soc) == []
    assert kinds(run_plain(lambda: queue(buffers=most + 1), soc=soc)) == ["capacity"]


@asc.jit
def too_big():
    pipe, tiles, scratch = asc.TPipe(), asc.TQue(P.VECIN, 1), asc.TBuf(P.VECCALC)
    pipe.init_buffer(tiles, 2, 96 * 1024)
    pipe.init_buffer(scratch, 32)


def test_the_budget_names_each_buffer_as_the_kernel_does():
    (finding,) = findings_of(too_big[1])
    assert finding.kind == "capacity"
    assert "tiles" in finding.message
    assert "2 x 98304" in finding.message
    assert "scratch" in finding.message
    assert "save 32 bytes" in finding.hint


def test_reset_lays_memory_out_anew_and_only_alloc_reserves_an_id():
    seen = []

    def body():
        q, pipe = queue(), asc.get_tpipe_ptr()
        q.free_tensor(q.alloc_tensor(F32))
        calls = (pipe.fetch_event_id, pipe.alloc_event_id, pipe.fetch_event_id)
        seen.extend(int(call(E.MTE2_V)) for call in calls)
        pipe.reset()
        scratch = asc.TBuf(P.VECCALC)
        pipe.init_buffer(scratch, 32)
        seen.extend([int(scratch.get(F32).get_phy_addr()), int(pipe.fetch_event_id(E.MTE2_V))])

    assert run_plain(body) == []
    assert seen == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(("cut_again", "expected"), [(True, []), (False, ["use-after-free"])])
def test_a_slice_stays_freed_when_its_buffer_is_allocated_again(cut_again, expected):
    def body():
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
        pipe.init_buffer(queue, 1, 512)
        tile = queue.alloc_tensor(asc.float32)
        upper = tile[64:]
        queue.free_tensor(tile)
        tile = queue.alloc_tensor(asc.float32)
        asc.duplicate(tile[64:] if cut_again else upper, 0.0, 64)
        queue.free_tensor(tile)

    assert kinds(run_plain(body)) == expected
