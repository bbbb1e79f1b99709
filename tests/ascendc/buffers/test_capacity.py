"""A capacity finding counts every buffer, also those that come after the first misfit."""

import tracemalloc

import numpy as np
import pytest
from kernel_kit import V100, V220, findings_of, kinds, lines, marked, run_plain

from npucore import asc
from npucore.contract.findings import KernelError
from npucore.contract.hardware import KernelMode
from npucore.device import Device

P, F32, KIB = asc.TPosition, asc.float32, 1024
UB_BYTES = 192 * KIB


@asc.jit
def phases(address, size):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(address)
    pipe, early, late = asc.TPipe(), asc.TQue(P.VECIN, 1), asc.TBuf(P.VECCALC)
    small = asc.TBuf(P.VECCALC)
    pipe.init_buffer(small, 64)
    pipe.init_buffer(early, 2, size)  # here
    tile = early.alloc_tensor(F32)
    asc.data_copy(tile, gm, 8)
    early.enque(tile)
    tile = early.deque(F32)
    if tile.get_value(0) == 1.0:
        pipe.init_buffer(late, 1000)  # here
    early.free_tensor(tile)


def test_buffers_that_come_after_some_work_count_too():
    x = np.ones(8, np.float32)
    assert findings_of(lambda: phases[2](x, 95 * KIB)) == []
    (finding,) = findings_of(lambda: phases[2](x, 100 * KIB))
    total = 64 + 200 * KIB + 1024
    assert (finding.kind, lines(finding)) == ("capacity", marked(phases))
    assert f"need {total} bytes" in finding.message
    assert f"save {total - UB_BYTES} bytes" in finding.hint


@pytest.mark.parametrize("options", [{"check": "off"}, {"ignore": ["capacity"]}])
def test_it_still_ends_the_launch(options):
    with Device(V220, **options), pytest.raises(KernelError, match="late"):
        phases[1](np.ones(8, np.float32), 100 * KIB)


def buffers(supplier, *sizes):
    for size in sizes:
        supplier.init_buffer(asc.TBuf(P.VECCALC), size)


def test_a_huge_buffer_takes_no_memory_of_the_host():
    def body(gm):
        pipe, queue = asc.TPipe(), asc.TQue(P.VECIN, 1)
        pipe.init_buffer(queue, 2, 2**40)
        buffers(pipe, 32)
        asc.data_copy(queue.alloc_tensor(F32), gm, 8)
        raise AssertionError("the first access ends the launch")

    run_plain(body, np.ones(8, np.float32))
    tracemalloc.start()
    (finding,) = run_plain(body, np.ones(8, np.float32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert f"need {2**41 + 32} bytes" in finding.message
    assert peak < 2**24


def test_an_endless_loop_of_buffers_ends():
    def body():
        pipe = asc.TPipe()
        while True:
            buffers(pipe, 64 * KIB)

    found = run_plain(body)
    assert kinds(found) == ["capacity"]
    assert "need at least" in found[0].message


@pytest.mark.parametrize("then", [asc.trap, lambda: 1 / 0, lambda: asc.get_tpipe_ptr().reset()])
def test_what_follows_does_not_hide_it(then):
    (finding,) = run_plain(lambda: (buffers(asc.TPipe(), UB_BYTES, 32, 64), then()))
    assert f"need {UB_BYTES + 96} bytes" in finding.message


def test_a_pool_counts_all_its_buffers():
    def body():
        pool = asc.TBufPool(P.VECCALC)
        asc.TPipe().init_buf_pool(pool, 256)
        buffers(pool, 128, 256, 512)

    (finding,) = run_plain(body)
    assert "need 896 bytes, but pool has 256" in finding.message


def test_an_allocator_counts_all_its_tensors():
    def body():
        allocator = asc.LocalMemAllocator()
        for count in (32 * KIB, 32 * KIB, 8):
            asc.duplicate(allocator.alloc(P.VECCALC, F32, count), 0.0, 8)

    (finding,) = run_plain(body)
    assert f"need {256 * KIB + 32} bytes" in finding.message


def test_every_slot_counts():
    assert run_plain(lambda: buffers(asc.TPipe(), *[32] * 64)) == []
    (finding,) = run_plain(lambda: buffers(asc.TPipe(), *[32] * 70))
    assert "this makes 70 buffers, and a TPipe holds 64" in finding.message


def cycle(queue, turns):
    for _ in range(turns):
        queue.free_tensor(queue.alloc_tensor(F32))


def queues_of(pipe, position, *counts):
    made = [asc.TQue(position, 1) for _ in counts]
    for queue, count in zip(made, counts, strict=True):
        pipe.init_buffer(queue, count, 512)
    return made


@pytest.mark.parametrize(("soc", "limit"), [(V100, 4), (V220, 8)])
@pytest.mark.parametrize("turns", [0, 2])
def test_every_event_id_counts(soc, limit, turns):
    def body(count):
        for queue in queues_of(asc.TPipe(), P.VECIN, *[2] * count):
            cycle(queue, turns)

    assert run_plain(lambda: body(limit // 2), soc=soc) == []
    (finding,) = run_plain(lambda: body(7), soc=soc)
    assert finding.kind == "capacity"
    assert "14 buffers each need an id of V_MTE2" in finding.message


@pytest.mark.parametrize(("yielding", "expected"), [(3, []), (1, []), (0, ["capacity"])])
def test_queues_may_take_turns_with_their_ids(yielding, expected):
    def body():
        for number, queue in enumerate(queues_of(asc.TPipe(), P.VECIN, 4, 4, 4)):
            cycle(queue, 4)
            if number < yielding:
                queue.free_all_event()

    assert kinds(run_plain(body)) == expected


@pytest.mark.parametrize(("counts", "fits"), [((2, 3), True), ((3, 3), False)])
def test_the_ids_that_a_cube_cores_tpipe_keeps_count(counts, fits):
    def body():
        for queue in queues_of(asc.TPipe(), P.A2, *counts):
            cycle(queue, 3)

    found = run_plain(body, mode=KernelMode.AIC_ONLY)
    assert ["of which the TPipe keeps 3" in f.message for f in found] == [True] * (not fits)
