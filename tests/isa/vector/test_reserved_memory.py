"""The top 8 KiB of UB, in which the library's select, add_deq_relu and brcb work."""

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, in_ub, kinds, lines, marked, run_plain

from npucore import asc

F16, F32, I32, U8 = asc.float16, asc.float32, asc.int32, asc.uint8
SCALAR, TENSOR = asc.SelMode.VSEL_TENSOR_SCALAR_MODE, asc.SelMode.VSEL_TENSOR_TENSOR_MODE
REPEATED = asc.SelMode.VSEL_CMPMASK_SPR
TOP = {V100: 248 * 1024, V200: 248 * 1024, V220: 184 * 1024}


def at(address, dtype=F32, count=64):
    return asc.LocalTensor(dtype, asc.TPosition.VECCALC, address, count)


def settle():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def filled(address, dtype=F32, count=64):
    tensor = at(address, dtype, count)
    asc.duplicate(tensor, 1, count)
    return tensor


def select(mode=SCALAR, dtype=F32):
    data, bits = filled(0, dtype), filled(512, asc.uint16).reinterpret_cast(U8)
    asc.select(data, bits, data, 0.0 if mode is SCALAR else data, mode, 64)


def add_deq_relu(count):
    asc.set_deq_scale(1.0)
    asc.add_deq_relu(at(0, F16, count), filled(16384, I32, count), filled(32768, I32, count), count)


def brcb(dtype, block_stride=1):
    asc.brcb(at(0, dtype, 512), filled(4096, dtype), 1, asc.BrcbRepeatParams(block_stride, 8))


def severities(findings):
    return [f"{finding.kind} {finding.severity}" for finding in findings]


def after_keeping_data(call, offset, soc):
    """The findings when 32 bytes at `offset` of the reserved memory outlive `call`."""

    def body(out):
        kept = filled(TOP[soc] + offset, count=8)
        call()
        settle()
        asc.data_copy(out, kept, 8)

    return severities(run_plain(body, np.zeros(8, np.float32), soc=soc))


@pytest.mark.parametrize(
    ("call", "soc", "start", "stop"),
    [
        (select, V220, 0, 128),
        (select, V200, 0, 128),
        (lambda: select(SCALAR, F16), V220, 0, 64),
        (lambda: select(TENSOR, F16), V220, 0, 128),
        (lambda: add_deq_relu(256), V220, 0, 1024),
        (lambda: brcb(F32), V200, 0, 256),
        (lambda: brcb(F16), V200, 1024, 1792),
    ],
)
def test_the_bytes_that_a_call_overwrites(call, soc, start, stop):
    assert after_keeping_data(call, -32, soc) == []
    assert after_keeping_data(call, start, soc) == ["capacity error"]
    assert after_keeping_data(call, stop - 32, soc) == ["capacity error"]
    assert after_keeping_data(call, stop, soc) == ["capacity warning"]


@pytest.mark.parametrize(("soc", "expected"), [(V220, ["capacity warning"]), (V200, [])])
def test_a_routine_for_which_only_the_guide_reserves_it(soc, expected):
    def routine(call):
        return lambda: call(at(0), filled(1024), 64, at(4096, U8, 2048))

    assert after_keeping_data(routine(asc.adv.sign), 0, soc) == expected
    assert after_keeping_data(routine(asc.adv.tanh), 0, soc) == []


def test_a_long_add_deq_relu_takes_all_of_it():
    assert after_keeping_data(lambda: add_deq_relu(3000), 8160, V220) == ["capacity error"]


@pytest.mark.parametrize(
    ("call", "soc"),
    [
        (lambda: select(REPEATED), V220),
        (lambda: select(REPEATED), V100),
        (lambda: add_deq_relu(256), V200),
        (lambda: brcb(F32), V220),
        (lambda: brcb(F32, block_stride=2), V200),
    ],
)
def test_calls_that_leave_it_alone(call, soc):
    assert after_keeping_data(call, 0, soc) == after_keeping_data(call, 4096, soc) == []


@asc.jit
def crowded(out: asc.GlobalAddress, place: asc.ConstExpr[str], harm: asc.ConstExpr[str]):
    out_gm = asc.GlobalTensor()
    out_gm.set_global_buffer(out)
    pipe, low = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(low, 184 * 1024)
    data, bits = low.get(F32), low.get(U8)[512:]
    asc.duplicate(data, 1.0, 256)
    if harm == "is loaded next":
        asc.select(data, bits, data, 0.0, SCALAR, 64)  # is loaded next
    high = asc.TBuf(asc.TPosition.VECCALC)
    if place == "pipe":
        pipe.init_buffer(high, 256)  # pipe
        tile = high.get(F32)
    elif place == "queue":
        queue = asc.TQue(asc.TPosition.VECOUT, 1)
        pipe.init_buffer(queue, 1, 256)  # queue
        tile = queue.alloc_tensor(F32)
    elif place == "pool":
        pool = asc.TBufPool(asc.TPosition.VECCALC, 4)
        pipe.init_buf_pool(pool, 1024)
        pool.init_buffer(high, 256)  # pool
        tile = high.get(F32)
    else:
        tile = asc.LocalTensor(F32, asc.TPosition.VECCALC, 184 * 1024, 64)  # address
    if harm == "is loaded next":
        asc.data_copy(tile, out_gm, 64)
    else:
        asc.duplicate(tile, 2.0, 64)
        if harm == "is read later":
            asc.select(data, bits, data, 0.0, SCALAR, 64)  # is read later
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(out_gm, tile, 64)
        if harm == "is being stored":
            asc.select(data, bits, data, 0.0, SCALAR, 64)  # is being stored
    if place == "queue":
        queue.free_tensor(tile)


@pytest.mark.parametrize("place", ["pipe", "queue", "pool", "address"])
@pytest.mark.parametrize("harm", ["is read later", "is being stored", "is loaded next"])
def test_the_error_names_the_buffer_and_the_call(place, harm):
    (finding,) = findings_of(lambda: crowded[1](np.zeros(64, np.float32), place, harm))
    assert severities([finding]) == ["capacity error"]
    assert marked(crowded, f"# {place}") | marked(crowded, f"# {harm}") < lines(finding)
    assert "the library's top 8 KiB of UB" in finding.message
    assert "below byte 188416" in finding.hint


@pytest.mark.parametrize("offset", [0, 4096])
def test_a_buffer_there_that_keeps_nothing_across_the_call(offset):
    def body(out):
        tile = at(TOP[V220] + offset)
        for _ in range(2):
            asc.duplicate(tile, 2.0, 64)
            settle()
            asc.data_copy(out, tile, 64)
            settle()
            select()

    out = np.zeros(64, np.float32)
    assert run_plain(body, out) == []
    assert (out == 2).all()


@pytest.mark.parametrize(("soc", "expected"), [(V220, ["uninitialized"]), (V200, [])])
@pytest.mark.parametrize(("source", "lost"), [(0, 64), (1, 32)])
def test_add_deq_relu_works_in_its_sources(soc, expected, source, lost):
    def run(first):
        def body(out):
            sources = filled(1024, I32, 72), filled(2048, I32, 72)
            asc.set_deq_scale(1.0)
            asc.add_deq_relu(at(0, F16), *sources, 64)
            settle()
            asc.data_copy(out, sources[source][first:], 8)

        return kinds(run_plain(body, np.zeros(8, np.int32), soc=soc))

    assert (run(lost - 8), run(lost)) == (expected, [])


def test_add_deq_relu_in_place_keeps_its_result():
    def body(out):
        first, second = filled(0, I32), filled(1024, I32)
        asc.set_deq_scale(1.5)
        asc.add_deq_relu(first.reinterpret_cast(F16), first, second, 64)
        settle()
        asc.data_copy(out, first.reinterpret_cast(F16), 64)

    out = np.zeros(64, np.float16)
    assert run_plain(body, out) == []
    assert (out == 3).all()


@pytest.mark.parametrize(
    ("soc", "neighbour", "expected"), [(V200, 256, ["race"]), (V200, 512, []), (V220, 256, [])]
)
def test_brcb_of_halves_rewrites_what_follows_dst(soc, neighbour, expected):
    def body(source):
        values = filled(4096, F16)
        asc.data_copy(at(neighbour), source, 64)
        asc.brcb(at(0, F16, 128), values, 1, asc.BrcbRepeatParams())

    assert set(kinds(run_plain(body, np.zeros(64, np.float32), soc=soc))) == set(expected)


def test_what_brcb_rewrites_keeps_its_value():
    data, values = np.full(256, 7, np.float16), np.arange(16, dtype=np.float16)
    params = asc.BrcbRepeatParams()
    assert in_ub(lambda d, s: asc.brcb(d, s, 1, params), data, values, soc=V200) == []
    assert data.tolist() == [*np.arange(8).repeat(16), *[7] * 128]


@pytest.mark.parametrize(
    ("mode", "last", "expected"),
    [(SCALAR, "bits", []), (REPEATED, "data", []), (REPEATED, "bits", ["race"])],
)
def test_the_barriers_inside_select_order_earlier_work(mode, last, expected):
    def body():
        data, bits = filled(0), filled(512, asc.uint16)
        settle()
        asc.duplicate(data if last == "data" else bits, 3, 64)
        other = 0.0 if mode is SCALAR else data
        asc.select(at(1024), bits.reinterpret_cast(U8), data, other, mode, 64)

    assert kinds(run_plain(body, auto_sync=False)) == expected
