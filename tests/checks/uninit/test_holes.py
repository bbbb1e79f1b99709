"""Unwritten bytes in global memory: outputs with holes, stored padding, and the host's reads."""

import ctypes
import time
from contextlib import suppress

import numpy as np
import pytest
from hole_kit import ALL, accumulate, fill, filler, peek, severities, view
from kernel_kit import V100, V200, V220, findings_of, lines, marked, without

from npucore import asc
from npucore.asc.lib import runtime
from npucore.asc.lib.runtime.support import MemcpyKind
from npucore.device import Device, FindingWarning, KernelError, current_device

pytestmark = pytest.mark.filterwarnings("ignore::npucore.device.FindingWarning")
produce = filler(out="output")


def allocation(count=64, **options):
    return current_device().memory.allocate(4 * count, name="block", **options).view(np.float32)


def zeros(count=64):
    return np.zeros(count, np.float32)


@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize("make", [zeros, allocation])
def test_a_declared_output_is_left_with_holes(soc, make):
    def launch(start=8, count=40):
        produce[1](make(), start, count)  # here

    (finding,) = findings_of(launch, soc)
    assert (finding.kind, finding.severity) == ("uninitialized", "warning")
    assert "elements 0 to 7, 48 to 63 of the output out: 96 of its 256 bytes" in finding.message
    assert marked(launch) < lines(finding)
    assert not findings_of(lambda: launch(0, 64), soc)


@pytest.mark.parametrize("role", [(), "input", "inout", ("workspace", "output")])
def test_no_other_argument_has_to_be_filled(role):
    assert not findings_of(lambda: filler(out=role)[1](zeros(), 8, 40))


@pytest.mark.parametrize("make", [zeros, allocation])
def test_the_launch_that_completes_an_output_is_clean(make):
    def launch():
        out = make()
        filler(out="output")[1](out, 0, 32)  # npucore: ignore[uninitialized]
        produce[1](out, 32, 32)

    assert not findings_of(launch)


def test_a_host_array_that_was_once_filled_must_be_filled_again():
    out = zeros()
    assert not findings_of(lambda: produce[1](out, 0, 64))
    assert severities(findings_of(lambda: produce[1](out, 0, 56))) == ["warning"]


def test_a_declared_output_may_start_from_the_hosts_zeros():
    kernel = asc.jit(accumulate.fn)
    kernel.set_arg_info_list(out="output")
    assert not findings_of(lambda: kernel[2](zeros(8)))


@pytest.mark.parametrize("make", [zeros, allocation])
def test_each_member_of_a_list_is_an_output(make):
    @asc.jit
    def kernel(outs):
        table = asc.ListTensorDesc(data=outs, length=0xFFFFFFFF, shape_size=0xFFFFFFFF)
        for member in range(2):
            fill(table.get_data_ptr(member, asc.float32), 0, 64 - 8 * member, 64)
            asc.pipe_barrier(ALL)

    kernel.set_arg_info_list(outs="output")
    (finding,) = without("not-portable", findings_of(lambda: kernel[1]([make(), make()])))
    assert "elements 56 to 63 of the output outs[1]" in finding.message


def test_many_holes_are_counted():
    @asc.jit
    def kernel(out):
        tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
        asc.duplicate(tile, 1.0, 64)
        asc.pipe_barrier(ALL)
        asc.data_copy(view(out), tile, asc.DataCopyParams(8, 1, 0, 1))

    kernel.set_arg_info_list(out="output")
    (finding,) = findings_of(lambda: kernel[1](zeros(128)))
    assert "8 to 15, 24 to 31, 40 to 47, 56 to 63 and 4 more ranges" in finding.message


def test_a_launch_that_was_cut_short_leaves_no_further_finding():
    @asc.jit
    def hangs(out):
        asc.wait_flag(asc.HardEvent.V_S, 0)

    hangs.set_arg_info_list(out="output")
    with Device() as device:
        out = allocation()
        with suppress(KernelError):
            hangs[1](out)
        device.memory.read(out)
    assert [finding.kind for finding in device.findings] == ["deadlock"]


@pytest.mark.parametrize(
    ("count", "known", "expected"),
    [(8, 8, []), (8, 1, ["warning"]), (64, 57, ["warning"]), (64, 56, ["error"])],
)
def test_padding_that_only_rounds_a_store_up_is_a_warning(count, known, expected):
    assert severities(findings_of(lambda: fill[1](zeros(), 0, count, known))) == expected


@pytest.mark.parametrize(
    ("lanes", "store", "expected"),
    [
        (0x1F1F, lambda y, t: asc.data_copy(y, t, asc.DataCopyParams(2, 1, 0, 1)), "warning"),
        (0x1F1F, lambda y, t: asc.data_copy(y, t, 16), "error"),
        (0xDF, lambda y, t: asc.data_copy(y, t, 8), "error"),
        (
            0x07,
            lambda y, t: asc.data_copy_pad(y, t, asc.DataCopyExtParams(1, 20, 0, 0, 0)),
            "error",
        ),
        (0x07, lambda y, t: [asc.set_atomic_add(asc.float32), asc.data_copy(y, t, 8)], "error"),
    ],
)
def test_which_stores_only_round_up(lanes, store, expected):
    @asc.jit
    def kernel(out):
        tile = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)
        asc.duplicate(tile, 1.0, [lanes, 0], 1, 1, 8)
        asc.pipe_barrier(ALL)
        store(view(out), tile)
        asc.set_atomic_none()

    found = findings_of(lambda: kernel[1](zeros()))
    assert [each.severity for each in found if each.kind == "uninitialized"] == [expected]


def test_a_warning_does_not_hide_an_error_at_the_same_line():
    @asc.jit
    def kernel(out):
        for turn in range(2):
            fill(out, 16 * turn, 8 + 8 * turn, 5)
            asc.pipe_barrier(ALL)

    assert severities(findings_of(lambda: kernel[1](zeros()))) == ["warning", "error"]


@pytest.mark.parametrize("make", [zeros, allocation])
@pytest.mark.parametrize(("at", "expected"), [(4, ["warning"]), (5, ["warning", "error"])])
def test_padding_stays_marked(make, at, expected):
    @asc.jit
    def both(out, at):
        view(out)  # pyasc loses track of a helper that it first meets inside another
        fill(out, 0, 8, 5)
        asc.pipe_barrier(ALL)
        peek(out, at)

    def one_after_another():
        out = make()
        fill[1](out, 0, 8, 5)
        peek[1](out, at)

    for launch in (lambda: both[1](make(), at), one_after_another):
        found = findings_of(launch)
        assert severities(found) == expected
        (line,) = marked(fill, "# store")
        assert all(f"padding without data, at line {line}" in each.message for each in found[1:])


@pytest.mark.parametrize("writer", ["host", "kernel"])
def test_padding_in_a_host_array_can_be_overwritten(writer):
    def launch():
        out = zeros()
        fill[1](out, 0, 8, 5)
        if writer == "host":
            out[5:] = np.nan
        else:
            fill[1](out, 0, 8)
        peek[1](out, 5)

    assert severities(findings_of(launch)) == ["warning"]


def test_reading_holes_names_both_lines():
    def launch(size=None):
        out = allocation()
        fill[1](out, 0, 56)  # here
        peek[1](out, 0)
        current_device().memory.read(out, size)  # here

    (finding,) = findings_of(launch)
    assert (finding.severity, finding.kernel, finding.soc) == ("warning", "fill", V220)
    assert "elements 56 to 63 of out, which nothing has written" in finding.message
    assert lines(finding) == marked(launch)
    assert not findings_of(lambda: launch(4 * 56))


@pytest.mark.parametrize(("size", "expected"), [(32, []), (36, ["warning"])])
def test_memcpy_carries_holes_within_the_device_and_names_them_on_the_way_out(size, expected):
    def launch():
        first, second, host = runtime.malloc(64), runtime.malloc(64), zeros(16)
        pointer = host.ctypes.data_as(ctypes.c_void_p)
        runtime.memcpy(first, 64, pointer, 32, MemcpyKind.RT_MEMCPY_HOST_TO_DEVICE)
        runtime.memcpy(second, 64, first, 64, MemcpyKind.RT_MEMCPY_DEVICE_TO_DEVICE)
        runtime.copy_data_from_device(pointer, second, size)  # here

    found = findings_of(launch)
    assert severities(found) == expected
    assert all(lines(each) == marked(launch) for each in found)


def test_the_hosts_read_obeys_the_devices_options_and_comments():
    device = Device()
    with pytest.warns(FindingWarning, match="bytes 0 to 3 of fresh"):
        device.memory.read(device.memory.allocate(4, name="fresh"))
    device.memory.read(device.memory.allocate(4))  # npucore: ignore[uninitialized]
    assert (len(device.findings), len(device.silenced)) == (1, 1)
    for options, silenced in ({"check": "off"}, 0), ({"ignore": "uninitialized"}, 1):
        device = Device(**options)
        device.memory.read(device.memory.allocate(4))
        assert (device.findings, len(device.silenced)) == ([], silenced)


@pytest.mark.parametrize(
    ("check", "at", "expected"), [("error", 7, []), ("error", 8, ["error"]), ("off", 7, [])]
)
def test_a_shared_allocation_knows_what_the_other_side_wrote(check, at, expected):
    def launch():
        shared = allocation(shared=True)
        key = current_device().memory.share(shared)
        with Device(check=check) as other:
            fill[1](other.memory.attach(key).view(np.float32), 0, 8)
        peek[1](shared, at)

    assert severities(findings_of(launch)) == expected


def test_a_huge_allocation_is_poison_and_costs_little():
    count = 1 << 29
    with Device(check="warn") as device:
        start = time.process_time()
        block = allocation(count)
        fill[1](block, 8, 8)
        peek[1](block, count - 1)
        assert time.process_time() - start < 1
        assert device.memory.read(block.address + 4 * count - 2).tolist() == [0xFF, 0xFF]
        assert device.memory.read(block, 64)[8:].tolist() == [3] * 8
    assert device.findings[0].severity == "error"


def test_an_array_straight_from_numpy_empty_is_unwritten():
    def launch():
        count, out = 8, np.empty(8, np.float32)
        assert out.size == len(out) == count
        accumulate[1](out)

    (finding,) = findings_of(launch)
    assert (finding.severity, lines(finding)) == ("error", marked(accumulate))


def test_its_holes_show_as_nan():
    out = np.empty_like(zeros(16))
    fill[1](out, 0, 8)
    assert np.isnan(out).tolist() == [False] * 8 + [True] * 8


def test_an_array_that_the_host_may_have_written_counts_as_written():
    def assigned():
        out = np.empty(8, np.float32)
        out[:] = 0
        accumulate[1](out)
        return out

    def aliased():
        out = other = np.empty(8, np.float32)
        other.fill(0)
        accumulate[1](out)
        return out

    def captured():
        def clear():
            out.fill(0)

        out = np.empty(8, np.float32)
        clear()
        accumulate[1](out)
        return out

    def looped():
        out = np.empty(8, np.float32)
        for turn in range(2):
            if turn:
                accumulate[1](out)
            else:
                out.fill(0)
        return out

    def in_the_call():
        out = np.empty(8, np.float32)
        accumulate[out.fill(0) or 1](out)
        return out

    def another_empty(empty=zeros):
        out = empty(8)
        accumulate[1](out)
        return out

    for launch in (assigned, aliased, captured, looped, in_the_call, another_empty):
        with Device():
            assert launch().tolist() == [1] * 8
