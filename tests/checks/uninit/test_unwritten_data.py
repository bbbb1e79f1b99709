"""The `uninitialized` finding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import findings_of, kinds, lines, marked, noise, run_plain

from npucore import asc
from npucore.backend import Site
from npucore.checks.uninit.shadow import NEVER_WRITTEN, LocalShadow
from npucore.contract.hardware import KernelMode, Space
from npucore.contract.operands import Pointer, Region, Storage
from npucore.device import current_device
from npucore.machine.core import current_core

F32, U8, AT = asc.float32, asc.uint8, asc.TPosition
LT = asc.CMPMODE.LT
BY_TENSOR = asc.SelMode.VSEL_TENSOR_TENSOR_MODE


def local(slot, count=128, dtype=F32):
    return asc.LocalTensor(dtype, AT.VECCALC, slot * 1024, count)


@asc.jit
def drain():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def check(body, size=128):
    """The findings of a kernel that gets an input, an output and three on-chip tensors."""

    def kernel(x, y):
        a, b, c = local(0), local(1), local(2)
        asc.data_copy(a, x, 40)
        drain()
        body(a, b, c, y)

    return run_plain(kernel, noise(size, np.float32), np.zeros(size, np.float32))


@asc.jit
def store(y, tensor, count):
    drain()
    asc.data_copy(y, tensor, count)
    drain()


@pytest.mark.parametrize(("count", "expected"), [(40, []), (48, ["uninitialized"])])
def test_padding_matters_only_where_it_is_stored(count, expected):
    @asc.jit
    def body(a, b, c, y):
        asc.exp(b, a, 64)  # here
        store(y, b, count)

    found = check(body)
    assert kinds(found) == expected
    for finding in found:
        assert marked(body) < lines(finding)
        assert finding.vendor_code == "ErrorRead2"
        assert "stores 32 bytes without data, the first at arg1+160" in finding.message


def test_a_reduction_and_a_scalar_are_reported_at_their_lines():
    @asc.jit
    def body(a, b, c, y):
        asc.reduce_sum(b, a, c, 64)  # here
        drain()
        a.get_value(39)
        a.get_value(40)  # here

    found = check(body)
    assert kinds(found) == ["uninitialized"] * 2
    assert {finding.locations[0].line for finding in found} == marked(body)


@pytest.mark.parametrize(("index", "expected"), [(4, []), (5, ["uninitialized"])])
def test_each_result_of_a_block_reduction_has_its_own_mark(index, expected):
    def body(a, b, c, y):
        asc.block_reduce_sum(b, a, 1, 64, 1, 1, 8)
        drain()
        b.get_value(index)

    assert kinds(check(body)) == expected


def test_a_work_buffer_holds_no_data_afterwards():
    @asc.jit
    def body(a, b, c, y):
        asc.duplicate(c, 1.0, 128)
        drain()
        asc.reduce_max(b, a, c, 40)  # here
        store(y, c, 8)

    (finding,) = check(body)
    assert "scratch" in finding.message
    assert marked(body) < lines(finding)


@pytest.mark.parametrize(("is_pad", "expected"), [(True, []), (False, ["uninitialized"])])
def test_arbitrary_padding_replaces_what_was_written(is_pad, expected):
    def kernel(x, y):
        a = local(0)
        asc.duplicate(a, 0.0, 8)
        drain()
        padding = asc.DataCopyPadExtParams(F32, is_pad, 0, 3, 0)
        asc.data_copy_pad(a, x, asc.DataCopyExtParams(1, 20, 0, 0, 0), padding)
        store(y, a, 8)

    assert kinds(run_plain(kernel, noise(8, np.float32), np.zeros(8, np.float32))) == expected


@pytest.mark.parametrize(("tail", "expected"), [(64, []), (40, ["uninitialized"])])
def test_a_reallocated_buffer_does_not_keep_the_last_tile(tail, expected):
    @asc.jit
    def kernel(x, y):
        pipe, queue = asc.TPipe(), asc.TQue(AT.VECIN, 1)
        pipe.init_buffer(queue, 1, 256)
        for turn in range(3):
            tile = queue.alloc_tensor(F32)  # here
            asc.data_copy(tile, x, 64 - turn // 2 * (64 - tail))
            store(y, tile, 64)
            queue.free_tensor(tile)

    found = run_plain(kernel, noise(64, np.float32), np.zeros(64, np.float32))
    assert kinds(found) == expected
    assert all(marked(kernel) < lines(finding) for finding in found)


@pytest.mark.parametrize(("address", "expected"), [(256, []), (224, ["uninitialized"])])
def test_a_reallocation_voids_only_the_tensors_that_share_its_bytes(address, expected):
    @asc.jit
    def kernel(x, y):
        pipe, queue = asc.TPipe(), asc.TQue(AT.VECIN, 1)
        pipe.init_buffer(queue, 1, 256)
        placed = asc.LocalTensor(F32, AT.VECCALC, address, 64)
        asc.data_copy(placed, x, 64)
        store(y, placed, 64)
        tile = queue.alloc_tensor(F32)
        asc.data_copy(tile, x, 8)
        store(y, placed, 64)
        queue.free_tensor(tile)

    found = run_plain(kernel, noise(64, np.float32), np.zeros(64, np.float32))
    assert [finding.kind for finding in found if finding.severity == "error"] == expected


@pytest.mark.parametrize("rows", [3, 40])
@pytest.mark.parametrize("stop", [100, 400])
def test_a_strided_fill_marks_its_bytes_inside_the_region(rows, stop):
    region = Region(Storage(Space.UB, np.zeros(400, np.uint8)), 10, stop, "tile")
    marks = LocalShadow()
    marks.fill(Pointer(region, 88, U8.element).strided((rows, 3), (5, 1)), 0)
    touched = [88 + 5 * row + byte for row in range(rows) for byte in range(3)]
    written = [at for at in range(400) if marks.all_are(at, at + 1, 0)]
    assert written == [at for at in touched if at < stop]


@pytest.mark.parametrize("rows", [3, 40])
def test_a_strided_access_has_data_only_if_each_of_its_rows_has(rows):
    region, shadow = (
        Region(Storage(Space.UB, np.zeros(400, np.uint8)), 0, 400, "tile"),
        LocalShadow(),
    )
    first = Pointer(region, 88, U8.element)
    shadow.fill(first.strided((rows, 3), (5, 1)), 0)
    assert shadow.has_data(first.strided((rows, 3), (5, 1)))
    assert shadow.has_data(first.moved(1).strided((rows, 2), (5, 1)))
    assert not shadow.has_data(first.strided((rows, 4), (5, 1)))
    assert not shadow.has_data(first.strided((rows + 1, 3), (5, 1)))


@pytest.mark.parametrize("blocks", [0, 2], ids=["not written", "written with a gap"])
def test_a_full_buffer_loses_its_data_when_it_is_allocated_again(blocks):
    def kernel(x, y):
        pipe, queue = asc.TPipe(), asc.TQue(AT.VECIN, 1)
        pipe.init_buffer(queue, 1, 96)
        tile = queue.alloc_tensor(F32)
        asc.data_copy(tile, x, 24)
        store(y, tile, 24)
        queue.free_tensor(tile)
        tile = queue.alloc_tensor(F32)
        if blocks:
            asc.data_copy(tile, x, asc.DataCopyParams(blocks, 1, 0, 1))
        store(y, tile, 24)
        queue.free_tensor(tile)

    (finding,) = run_plain(kernel, noise(24, np.float32), np.zeros(24, np.float32))
    assert f"stores {96 - 32 * blocks} bytes without data" in finding.message
    assert "since alloc_tensor" in finding.message


@asc.jit
def relay(x: asc.GlobalAddress, y: asc.GlobalAddress, count: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    tile = asc.LocalTensor(F32, AT.VECIN, 0, 64)
    asc.data_copy(tile, x_gm, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y_gm, tile, count)


@pytest.mark.parametrize("writer", ["host", "kernel"])
@pytest.mark.parametrize(("written", "expected"), [(64, []), (56, ["uninitialized"])])
def test_an_allocation_holds_only_what_was_written_to_it(writer, written, expected):
    def launch():
        memory = current_device().memory
        held = memory.allocate(256).view(np.float32)
        # The same bits as memory that nobody wrote.
        data = np.full(written, -1, np.int32).view(np.float32)
        if writer == "host":
            memory.write(held, data)
        else:
            relay[1](data, held, written)
        relay[1](held, np.zeros(64, np.float32), 64)

    assert kinds(findings_of(launch)) == expected


@pytest.mark.parametrize(("rows", "expected"), [(8, []), (9, ["uninitialized"])])
def test_unwritten_rows_of_a_spoil_only_their_rows_of_c(rows, expected):
    def kernel(x, y):
        staged = [asc.LocalTensor(asc.float16, AT.A1, at, 256) for at in (0, 512)]
        a, b = (asc.LocalTensor(asc.float16, at, 0, 256) for at in (AT.A2, AT.B2))
        c = asc.LocalTensor(F32, AT.CO1, 0, 256)
        for source, target, count in zip(staged, (a, b), (128, 256), strict=True):
            asc.data_copy(source, x, count)
            drain()
            asc.load_data(target, source, asc.LoadData2DParams(0, 1, 1, 0, 0, False, 0))
        drain()
        asc.mmad(
            c,
            a,
            b,
            asc.MmadParams(16, 16, 16, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True),
        )
        drain()
        asc.fixpipe(y, c, asc.FixpipeParamsV220(16, rows, 16, 16))

    arrays = noise(256, np.float16), np.zeros(256, np.float32)
    found = run_plain(kernel, *arrays, mode=KernelMode.AIC_ONLY)
    assert kinds(found) == expected, [finding.message for finding in found]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(0, 2))))
def test_stretches_agree_with_a_mark_per_byte(changes):
    marks, plain = LocalShadow(), np.full(12, NEVER_WRITTEN)
    for start, stop, mark in changes:
        marks.assign(start, stop, mark)
        plain[start:stop] = mark
        assert all(marks.all_are(at, at + 1, plain[at]) for at in range(12))


SLOT, START, COUNT = st.integers(0, 2), st.sampled_from([0, 8, 64]), st.integers(1, 64)
STEP = st.tuples(
    st.sampled_from(["load", "fill", "add", "scale", "copy", "brcb", "select", "blocks"]),
    SLOT,
    START,
    COUNT,
)


def play(steps, garbage, x, y):
    """Sums of positive numbers cannot cancel, so a result shows each unwritten lane it took in."""
    slots = [local(slot) for slot in range(3)]
    bits, half = local(3, 32, U8), local(4)
    current_core().storage(half.space).data.view(np.float32)[:] = garbage
    for name, slot, start, count in steps:
        dst, src, other = slots[slot][start:], slots[slot - 1], slots[slot - 2]
        if name == "load":
            asc.data_copy(dst, x, count + -count % 8)
        elif name == "fill":
            asc.duplicate(dst, 2.0, count)
        elif name == "add":
            asc.add(dst, dst, src, count)
        elif name == "scale":
            asc.muls(dst, src, 2.0, count)
        elif name == "copy":
            asc.data_copy(dst, src, count + -count % 8)
        elif name == "brcb":
            asc.brcb(dst, src, 1, asc.BrcbRepeatParams(1, 8))
        elif name == "blocks":
            asc.block_reduce_sum(dst, src, 1, 64, 1, 1, 8)
        else:
            asc.data_copy(half, x, 64)
            drain()
            asc.compare_scalar(bits, half, 1.5, LT, 64)
            drain()
            asc.select(dst, bits, src, other, BY_TENSOR, count)
        drain()
    return slots


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(STEP, min_size=3, max_size=12))
def test_the_marks_are_the_lanes_that_change_with_the_garbage(steps):
    steps = [("load", 0, 0, 64), ("load", 1, 0, 24), *steps]
    outputs = []

    def run(garbage):
        def kernel(x, y):
            core = current_core()
            for slot, tensor in enumerate(play(steps, garbage, x, y)):
                for lane in range(0, 128, 3):
                    # A line of its own for each lane keeps the findings apart.
                    core.site = Site("lanes", slot * 128 + lane)
                    outputs.append((core.site[1], tensor.get_value(lane)))

        return run_plain(kernel, noise(64, np.float32, 1, 2), np.zeros(8, np.float32))

    run(1e3)
    first = dict(outputs)
    found = run(1e15)
    changed = {lane for lane, value in dict(outputs).items() if value != first[lane]}
    places = [finding.locations[0] for finding in found if finding.kind == "uninitialized"]
    flagged = {place.line for place in places if place.file == "lanes"}
    # A reduction that mixes data with unwritten bytes is reported at once, and followed no more.
    if len(flagged) == len(places):
        assert flagged == changed
    else:
        assert flagged <= changed


@pytest.mark.parametrize(("row", "expected"), [(0, []), (1, ["uninitialized"])])
def test_the_sum_of_a_padding_row_matters_only_if_it_is_used(row, expected):
    @asc.jit
    def body(a, b, c, y):
        for i in range(2):
            asc.reduce_sum(b[8 * i :], a[40 * i :], c, 40)  # here
            drain()
        b.get_value(8 * row)

    found = check(body)
    assert kinds(found) == expected
    assert all(marked(body) < lines(finding) for finding in found)


@pytest.mark.parametrize(
    ("declared", "count", "expected"),
    [(True, 32, []), (True, 64, ["uninitialized"]), (False, 64, [])],
)
def test_a_declared_workspace_holds_only_what_the_kernel_stored(declared, count, expected):
    @asc.jit
    def kernel(space, y, count):
        space_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
        space_gm.set_global_buffer(space)
        y_gm.set_global_buffer(y)
        tile = asc.LocalTensor(F32, AT.VECCALC, 0, 64)
        asc.duplicate(tile, 1.0, 64)
        store(space_gm, tile, 32)
        asc.data_copy(tile, space_gm, 64)
        store(y_gm, tile, count)

    if declared:
        kernel.set_arg_info_list(space=("workspace", "output"))
    arrays = np.zeros(64, np.float32), np.zeros(64, np.float32)
    found = findings_of(lambda: kernel[1](*arrays, count))
    assert kinds(found) == expected
