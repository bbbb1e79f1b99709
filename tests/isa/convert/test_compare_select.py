"""Comparisons, selections and the compare register."""

import operator
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V220, in_ub, kinds, noise, run_plain

from npucore import asc
from npucore.support.errors import NotModelledError

Sel, Cmp = asc.SelMode, asc.CMPMODE
PACKED = asc.BinaryRepeatParams()
STRIDES = st.tuples(st.integers(0, 2), st.integers(0, 16))


def bit(packed, number):
    return int(packed[number // 8]) >> number % 8 & 1


def place(repeat, lane, stride, dtype):
    per_block = 32 // np.dtype(dtype).itemsize
    return (repeat * stride[1] + lane // per_block * stride[0]) * per_block + lane % per_block


def params(*strides):
    return asc.BinaryRepeatParams(*(step[0] for step in strides), *(step[1] for step in strides))


@settings(max_examples=30, deadline=None)
@given(st.sampled_from(["f2", "f4"]), st.sampled_from(Cmp), st.integers(0, 3), STRIDES, STRIDES)
def test_compare_matches_a_loop_and_ignores_the_mask(dtype, mode, times, first, second):
    left, right = (noise(1024, dtype, seed=seed).round() for seed in (1, 2))
    of_tensors, of_scalar = np.zeros(64, "u1"), np.zeros(64, "u1")

    def body(dst, scalar_dst, src0, src1):
        asc.compare(dst, src0, src1, mode, 5, times, params((1, 8), first, second))
        steps = asc.UnaryRepeatParams(1, first[0], 8, first[1])
        asc.compare_scalar(scalar_dst, src0, 1, mode, [5, 0], times, steps)

    assert not in_ub(body, of_tensors, of_scalar, left, right)
    holds, width = getattr(operator, mode.name.lower()), 256 // left.itemsize
    for number in range(times * width):
        value = left[place(*divmod(number, width), first, dtype)]
        other = right[place(*divmod(number, width), second, dtype)]
        assert bit(of_tensors, number) == holds(value, other)
        assert bit(of_scalar, number) == holds(value, 1)
    assert not of_tensors[times * width // 8 :].any()


def test_nan_is_not_even_unequal():
    dst, src = np.ones(32, "u1"), np.full(64, np.nan, "f4")
    assert not in_ub(lambda d, s: asc.compare(d, s, s, Cmp.NE, 64), dst, src)
    assert not dst[:8].any()


def test_a_count_that_leaves_part_of_a_repeat_is_reported():
    dst = np.zeros(32, "u1")
    (finding,) = in_ub(lambda d, s: asc.compare(d, s, s, Cmp.EQ, 100), dst, noise(128, "f4"))
    assert "the last 36 elements" in finding.message
    assert dst.tolist() == [255] * 8 + [0] * 24


@pytest.mark.parametrize(
    ("mode", "soc", "wanted"),
    [(Cmp.EQ, V220, []), (Cmp.LT, V220, ["unsupported"]), (Cmp.EQ, V100, ["unsupported"])],
)
def test_int32_has_only_equality(mode, soc, wanted):
    arrays = np.zeros(32, "u1"), np.zeros(64, "i4")
    assert kinds(in_ub(lambda d, s: asc.compare(d, s, s, mode, 64), *arrays, soc=soc)) == wanted


@settings(max_examples=50, deadline=None)
@given(
    st.sampled_from(["f2", "f4"]),
    st.sampled_from(Sel),
    st.one_of(st.integers(1, 2**128 - 1), st.integers(1, 128).map(lambda n: 2**n - 1)),
    st.integers(0, 3),
    STRIDES,
    STRIDES,
)
def test_select_matches_a_loop(dtype, mode, mask, times, first, second):
    out, left, right = (noise(1024, dtype, seed=seed) for seed in range(3))
    selector, wanted, width = noise(64, "u1", 0, 256), out.copy(), 256 // out.itemsize
    with_scalar = mode is Sel.VSEL_TENSOR_SCALAR_MODE
    for number in range(times * width):
        repeat, lane = divmod(number, width)
        if mask >> lane & 1:
            value = 7 if with_scalar else right[place(repeat, lane, second, dtype)]
            if bit(selector, lane if mode is Sel.VSEL_CMPMASK_SPR else number):
                value = left[place(repeat, lane, first, dtype)]
            wanted[place(repeat, lane, (2, 16), dtype)] = value

    def body(dst, sel, src0, src1):
        words, steps = [mask % 2**64, mask >> 64], params((2, 16), first, second)
        asc.select(dst, sel, src0, 7 if with_scalar else src1, mode, words, times, steps)

    assert not in_ub(body, out, selector, left, right)
    np.testing.assert_array_equal(out, wanted)


def by_bits(dst, bits, left, right, scratch):
    asc.compare(left, right, Cmp.GT, 64, PACKED)
    asc.get_cmp_mask(bits)
    asc.select(dst, left, right, 1, PACKED, Sel.VSEL_CMPMASK_SPR)


def by_address(dst, bits, left, right, scratch):
    asc.compare(bits, left, right, Cmp.GT, 64)
    asc.duplicate(scratch, bits.get_phy_addr(), 8)
    asc.set_cmp_mask(scratch)
    asc.select(dst, left, right, 1, PACKED, Sel.VSEL_TENSOR_TENSOR_MODE)


def by_scalar(dst, bits, left, right, scratch):
    asc.compare(bits, left, right, Cmp.GT, 64)
    asc.set_cmp_mask(right)
    asc.select(dst, bits, left, 1, PACKED)


@pytest.mark.parametrize("body", [by_bits, by_address, by_scalar])
def test_select_takes_an_operand_from_the_register(body):
    dst, bits, left = np.zeros(64, "f4"), np.zeros(32, "u1"), noise(64, "f4")
    assert not in_ub(body, dst, bits, left, np.ones(64, "f4"), np.zeros(8, "u4"))
    np.testing.assert_array_equal(dst, np.maximum(left, 1))
    assert [bit(bits, lane) for lane in range(64)] == (left > 1).tolist()


def test_the_register_must_be_set_and_not_overwritten():
    def overwritten(bits, data):
        asc.select(data, bits, data, 0.0, Sel.VSEL_TENSOR_SCALAR_MODE, 64)
        asc.get_cmp_mask(bits)

    assert kinds(in_ub(asc.get_cmp_mask, np.zeros(32, "u1"))) == ["uninitialized"]
    with pytest.raises(NotModelledError, match="compare register"):
        in_ub(overwritten, np.zeros(32, "u1"), np.zeros(64, "f4"))


def test_select_refuses_a_mode_that_does_not_suit():
    def found(mode, soc):
        arrays = np.zeros(32, "u1"), np.zeros(64, "f4")
        return kinds(in_ub(lambda b, t: asc.select(t, b, t, t, mode, 64), *arrays, soc=soc))

    assert found(Sel.VSEL_TENSOR_SCALAR_MODE, V220) == ["bad-parameter"]
    assert found(Sel.VSEL_TENSOR_TENSOR_MODE, V100) == ["unsupported"]
    assert found(Sel.VSEL_CMPMASK_SPR, V100) == []


@pytest.mark.parametrize(("count", "expected"), [(60, [3, 9]), (64, [3, 9, 60])])
def test_unknown_bits_reach_only_the_lanes_that_use_them(count, expected):
    def zeros(address, unwritten=()):
        tensor = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, address, 64)
        asc.duplicate(tensor, 0.0, [2**64 - 1 - sum(1 << lane for lane in unwritten), 0], 1, 1, 8)
        return tensor

    def read(lane):
        dst, key, left = zeros(0), zeros(256, [3, 60]), zeros(512, [9])
        right = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 768, 64)
        bits = asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, 1024, 32)
        asc.compare(bits, key, zeros(1280), Cmp.EQ, 64)
        asc.select(dst, bits, left, right, Sel.VSEL_TENSOR_TENSOR_MODE, count)
        dst.get_value(lane)

    found = {lane: kinds(run_plain(partial(read, lane))) for lane in range(64)}
    assert {lane: each for lane, each in found.items() if each} == {
        lane: ["uninitialized"] for lane in expected
    }
