"""Masks, repeats and strides against a plain loop, and the findings for bad ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, in_ub, kinds, noise, run_plain

from npucore import asc
from npucore.isa.vector.lanes import Repeats, Stride
from npucore.isa.vector.masks import select_lanes
from npucore.machine.core import current_core

UNARY, BINARY = asc.UnaryRepeatParams, asc.BinaryRepeatParams
words = st.one_of(st.integers(0, 2**64 - 1), st.sampled_from([0, 0x5555555555555555, 2**64 - 1]))
masks = st.one_of(
    st.integers(0, 130), st.sampled_from([8, 32, 64, 128]), st.lists(words, min_size=2, max_size=2)
)
# First block, block stride, repeat stride.
places = st.tuples(
    st.sampled_from([0, 0, 1, 8, 60]), st.sampled_from([0, 1, 1, 2]), st.sampled_from([0, 4, 8, 17])
)


def lanes_of(mask, times, width, counter):
    """The lanes of each repeat."""
    if counter:
        return [range(min(width, mask[0] - done)) for done in range(0, mask[0], width)]
    if isinstance(mask, int):
        return [range(min(mask, width))] * times
    return [[i for i in range(width) if mask[i // 64] >> i % 64 & 1]] * times


def position(place, repeat, lane, size):
    first, block_stride, repeat_stride = place
    block, within = divmod(lane, 32 // size)
    return (first + repeat * repeat_stride + block * block_stride) * 32 // size + within


@settings(max_examples=150)
@given(
    dtype=st.sampled_from(["int16", "int32"]),
    mask=masks,
    count=st.none() | st.integers(0, 250),
    times=st.integers(0, 4),
    where=st.tuples(places.filter(lambda place: place[1]), places, places),
)
def test_operands_in_one_buffer_behave_as_a_loop_over_repeats(dtype, mask, count, times, where):
    size = np.dtype(dtype).itemsize
    memory = noise(4096 // size, dtype, -99, 99)
    expected, mask = memory.tolist(), mask if count is None else [count, 0]
    for repeat, lanes in enumerate(lanes_of(mask, times, 256 // size, count is not None)):
        before = list(expected)
        for lane in lanes:
            dst, a, b = (position(place, repeat, lane, size) for place in where)
            expected[dst] = before[a] - before[b]

    def body(tensor):
        firsts, blocks, repeats = zip(*where, strict=True)
        if count is not None:
            asc.set_mask_count()
        operands = [tensor[first * 32 // size :] for first in firsts]
        asc.sub(*operands, mask, times, BINARY(*blocks, *repeats))
        asc.set_mask_norm()

    for finding in in_ub(body, memory):
        assert finding.kind == "not-portable" or "reference does not allow" in finding.message
    assert memory.tolist() == expected


@given(mask=masks, times=st.integers(0, 3), to=places.filter(lambda p: p[1]), source=places)
def test_mixed_widths_step_by_their_own_blocks(mask, times, to, source):
    dst, src = np.ones(1024, "float32"), noise(2048, "int8", -99, 99).astype("float16")
    expected = dst.tolist()
    for repeat, lanes in enumerate(lanes_of(mask, times, 64, False)):
        for lane in lanes:
            product = 2 * src[position(source, repeat, lane, 2)].item()
            expected[position(to, repeat, lane, 4)] += product

    def body(dst, src):
        params = UNARY(to[1], source[1], to[2], source[2])
        asc.axpy(dst[to[0] * 8 :], src[source[0] * 16 :], 2, mask, times, params)

    for finding in in_ub(body, dst, src):
        assert finding.kind == "not-portable" or "reference does not allow" in finding.message
    assert dst.tolist() == expected


def test_accesses_are_as_plain_as_the_lanes_allow():
    def body(tensor):
        def access(mask, stride):
            return select_lanes(current_core(), "test", Repeats(mask, 2), 4).span(tensor, stride)

        assert access(64, Stride(1, 8)).layout is None
        assert access(16, Stride(1, 2)).layout is None
        assert access(10, Stride(1, 8)).layout.strides == (256, 4)
        assert access(16, Stride(2, 8)).layout.strides == (256, 64, 4)
        assert access(10, Stride(2, 8)).layout.strides is None

    assert in_ub(body, np.zeros(128, "float32")) == []


def filled_after(prepare, soc=V220):
    """Which of 256 floats a one-repeat call sets when it leaves the mask alone."""
    data = np.zeros(256, "float32")

    def body(tensor, other):
        prepare(other)
        asc.duplicate(tensor, 1, 0, 1, 1, 8, is_set_mask=False)
        if soc != V100:
            asc.set_mask_norm()
        asc.reset_mask()

    assert in_ub(body, data, data.copy(), soc=soc) == []
    return np.flatnonzero(data).tolist()


def set_mask(*values, mode="NORMAL"):
    asc.set_vector_mask(*values, dtype=asc.float32, mode=asc.MaskMode[mode])


def count_to(count):
    asc.set_mask_count()
    set_mask(count, mode="COUNTER")


@pytest.mark.parametrize(
    ("prepare", "expected"),
    [
        (lambda _: None, range(64)),
        (lambda _: set_mask(5), range(5)),
        (lambda _: set_mask(0, 0b1010), [1, 3]),
        (lambda _: (set_mask(5), asc.reset_mask()), range(64)),
        (lambda _: count_to(150), range(150)),
        (lambda _: (count_to(150), asc.init_soc_state()), range(64)),
        (lambda x: asc.abs(x, x, 7, 1, UNARY()), range(7)),
        (lambda x: (asc.abs(x, x, 7, 1, UNARY()), asc.abs(x, x, 9)), range(64)),
        (lambda x: (asc.abs(x, x, 9), asc.abs(x, x, 7, 1, UNARY()), asc.abs(x, x, 9)), range(64)),
    ],
)
def test_the_mask_register_outlives_the_call_that_set_it(prepare, expected):
    assert filled_after(prepare) == list(expected)


def test_without_a_counter_the_count_form_leaves_its_last_mask():
    assert filled_after(lambda x: asc.abs(x, x, 70), V100) == list(range(6))
    assert filled_after(lambda x: asc.abs(x, x, 70), V200) == list(range(64))
    assert kinds(run_plain(asc.set_mask_count, soc=V100)) == ["unsupported"]


@pytest.mark.parametrize(("soc", "expected"), [(V220, [0, 1]), (V100, [0, 1, 64, 65])])
def test_a_scalar_count_form_can_leave_the_mask_alone(soc, expected):
    data = np.zeros(128, "float32")

    def body(x):
        set_mask(2)
        asc.adds(x, x, 1, 100, is_set_mask=False)
        asc.reset_mask()

    found = in_ub(body, data, soc=soc)
    assert (found, np.flatnonzero(data).tolist()) == ([], expected)


def test_src1_may_fold_the_repeats():
    rows, total = np.arange(256, dtype="float32"), np.zeros(64, "float32")
    fold = BINARY(1, 1, 1, 0, 8, 0)
    assert in_ub(lambda t, r: asc.add(t, r, t, 64, 4, fold), total, rows) == []
    assert total.tolist() == rows.reshape(4, 64).sum(0).tolist()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x, y: asc.abs(x, y, 64, 257, UNARY()), "bad-parameter", "repeat_times 257"),
        (lambda x, y: asc.abs(x, y, -1, 1, UNARY()), "bad-parameter", "mask -1"),
        (lambda x, y: asc.abs(x, y, -8), "bad-parameter", "count -8"),
        (lambda x, y: asc.abs(x, y, 8, 2, UNARY(1, 1, 8, 256)), "bad-parameter", "src repeat"),
        (lambda x, y: asc.add(x, y, y, 8, 1, BINARY(1, 1, 256)), "bad-parameter", "src1 block"),
        (lambda x, y: asc.abs(x, y, 9, 1, UNARY(0)), "bad-parameter", "block stride 0"),
        (lambda x, y: asc.abs(x, y.reinterpret_cast(asc.half), 8), "bad-parameter", "one type"),
        (
            lambda x, y: (asc.set_mask_count(), asc.abs(x, y, [-1], 1, UNARY())),
            "bad-parameter",
            "counter",
        ),
        (lambda x, y: asc.abs(x, y, 2**31 - 1), "out-of-bounds", "count"),
        (lambda x, y: asc.abs(x[1:], y, 8), "misaligned", "32 bytes"),
        (lambda x, y: asc.abs(x, x[8:], 64), "bad-parameter", "in part"),
        (lambda x, y: asc.abs(x[64:], x, 128), "bad-parameter", "earlier repeat"),
        (lambda x, y: asc.add(x, x, y, 64, 2, BINARY(1, 1, 1, 0, 0, 8)), "bad-parameter", "src0"),
        (
            lambda x, y: (asc.set_mask_count(), asc.abs(x, y, 9, 1, UNARY()), asc.set_mask_norm()),
            "not-portable",
            "plain",
        ),
    ],
)
def test_bad_operands_are_named(call, kind, words):
    [finding] = in_ub(call, np.zeros(256, "float32"), np.zeros(256, "float32"))
    assert finding.kind == kind
    assert words in finding.message


@pytest.mark.parametrize(
    "call",
    [
        lambda x: asc.abs(x, x, 256),
        lambda x: asc.abs(x, x[64:], 192),
        lambda x: asc.abs(x, x[64:], 64, 2, UNARY(1, 1, 16, 16)),
        lambda x: asc.abs(x, x, 8, 4, UNARY(0, 0, 1, 1)),
        lambda x: asc.abs(x[248:], x, 8, 1, UNARY(9, 9, 99, 99)),
        lambda x: asc.abs(x, x, 0),
    ],
)
def test_sound_operands_raise_no_alarm(call):
    assert in_ub(call, np.zeros(256, "float32")) == []


def test_global_memory_is_out_of_reach():
    [finding] = run_plain(lambda x: asc.abs(x, x, 8), np.zeros(8, "float32"))
    assert "unified buffer" in finding.message


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: asc.add(x, x, 1.0, 8), "asc.add: src1 must be a tensor, not 1.0"),
        (lambda x: asc.adds(x, x, x, 8), "asc.adds: scalar must be a number"),
        (lambda x: asc.exp(x, x, 8.0), "asc.exp: count must be an integer"),
        (lambda x: asc.add(x, x, x, 8, 1), r"no form of add takes .*int, int"),
        (lambda x: asc.add(x, x, x, 8, 1, UNARY()), "must be a BinaryRepeatParams"),
        (lambda x: asc.exp(x, x, [1, 2, 3], 1, UNARY()), "one or two words"),
        (lambda x: asc.exp(x, x, 8, is_set_mask=False), "no form of exp takes .*is_set_mask="),
        (lambda x: asc.duplicate(x, 0, size=8), "no form of duplicate takes .*size="),
    ],
)
def test_wrong_arguments_name_the_call(call, words):
    def body(tensor):
        with pytest.raises(TypeError, match=words):
            call(tensor)

    assert in_ub(body, np.zeros(8, "float32")) == []


def test_one_line_follows_the_mask_and_the_overlap_of_each_call():
    data = np.zeros(512, "float32")
    calls = [(0, 256, 8), (64, 256, 16), (128, 128, 8), (192, 200, 16), (320, 256, 24)]

    def body(tensor):
        for dst, src, lanes in calls:
            set_mask(lanes)
            asc.adds(tensor[dst:], tensor[src:], 1, 0, 1, UNARY(), is_set_mask=False)
        asc.reset_mask()

    (finding,) = in_ub(body, data)
    assert ("overlap in part" in finding.message, finding.count) == (True, 1)
    written = [dst + lane for dst, _, lanes in calls for lane in range(lanes)]
    assert np.flatnonzero(data).tolist() == written
