"""Casts, fused casts, dequantising and the scalar unit's bit counts."""

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, in_ub, kinds, noise, run_plain, without

from npucore import asc

Mode = asc.RoundMode
INF, NAN = np.inf, np.nan


def padded(values, dtype, size=128):
    return np.array([*values, *[0] * (size - len(values))], dtype)


def cast(values, source, target, mode, soc=V220):
    src, dst = padded(values, source), padded([], target)
    found = without(
        "overflow", in_ub(lambda d, s: asc.cast(d, s, mode, len(values)), dst, src, soc=soc)
    )
    return kinds(found) or dst[: len(values)].tolist()


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [
        (Mode.CAST_NONE, [2, 2, -2, 0, 127, -128, 0]),
        (Mode.CAST_RINT, [2, 2, -2, 0, 127, -128, 0]),
        (Mode.CAST_FLOOR, [1, 2, -3, -1, 127, -128, 0]),
        (Mode.CAST_CEIL, [2, 3, -2, 0, 127, -128, 0]),
        (Mode.CAST_ROUND, [2, 3, -3, 0, 127, -128, 0]),
        (Mode.CAST_TRUNC, [1, 2, -2, 0, 127, -128, 0]),
    ],
)
def test_an_integer_is_rounded_and_saturated(mode, wanted):
    assert cast([1.5, 2.5, -2.5, -0.25, 300, -INF, NAN], "f2", "i1", mode) == wanted


def test_a_float_overflows_as_its_generation_does():
    values = [1e6, -INF, NAN]
    np.testing.assert_equal(cast(values, "f4", "f2", Mode.CAST_NONE), [INF, -INF, NAN])
    assert cast(values, "f4", "f2", Mode.CAST_NONE, V100) == [65504, -65504, 0]


def test_float_to_float_gives_whole_numbers_and_no_negative_zero():
    assert repr(cast([0.5, -0.0, -1.5], "f4", "f4", Mode.CAST_CEIL)) == "[1.0, 0.0, -1.0]"


def test_bfloat16_keeps_eight_bits():
    def body(dst, src, scratch):
        narrow = scratch.reinterpret_cast(asc.bfloat16)
        asc.cast(narrow, src, Mode.CAST_CEIL, 2)
        asc.cast(dst, narrow, Mode.CAST_NONE, 2)

    dst = padded([], "f4")
    assert not in_ub(body, dst, padded([257, -257], "f4"), padded([], "f2"))
    assert dst[:2].tolist() == [258, -256]


@pytest.mark.parametrize(
    ("source", "target", "mode", "socs"),
    [
        ("f4", "i1", Mode.CAST_RINT, []),
        ("f2", "f4", Mode.CAST_RINT, []),
        ("f2", "i4", Mode.CAST_NONE, []),
        ("f4", "f2", Mode.CAST_RINT, [V220]),
        ("f2", "i2", Mode.CAST_RINT, [V200, V220]),
        ("f4", "i4", Mode.CAST_FLOOR, [V100, V200, V220]),
    ],
)
def test_each_generation_has_its_own_casts(source, target, mode, socs):
    for soc in (V100, V200, V220):
        assert cast([1], source, target, mode, soc) == ([1] if soc in socs else ["unsupported"])


def test_the_wider_type_sets_the_lanes_of_a_repeat():
    src, dst = noise(512, "f2"), np.zeros(512, "f4")
    wanted = dst.copy()
    for repeat in range(2):
        for lane in range(50):
            block, within = divmod(lane, 16)
            wanted[repeat * 72 + lane] = src[(repeat * 9 + block * 2) * 16 + within]
    params = asc.UnaryRepeatParams(1, 2, 9, 9)
    assert not in_ub(lambda d, s: asc.cast(d, s, Mode.CAST_NONE, 50, 2, params), dst, src)
    np.testing.assert_array_equal(dst, wanted)


def test_narrowing_in_place_is_fine_but_widening_is_not():
    data = noise(256, "f4")
    wanted = data.astype("f2")
    assert not in_ub(lambda t: asc.cast(t.reinterpret_cast(asc.half), t, Mode.CAST_NONE, 256), data)
    np.testing.assert_array_equal(data.view("f2")[:256], wanted)
    found = in_ub(lambda t: asc.cast(t, t.reinterpret_cast(asc.half), Mode.CAST_NONE, 256), data)
    assert kinds(found) == ["bad-parameter"]


@pytest.mark.parametrize(
    ("call", "source", "target", "left", "right", "wanted"),
    [
        (asc.add_relu_cast, "i2", "i1", [32767, -5, 3], [32767, 1, 4], [127, 0, 7]),
        (asc.add_relu_cast, "f4", "f2", [2049, NAN, INF], [0, 1, 1], [2048, 0, INF]),
        (asc.sub_relu_cast, "f2", "i1", [3, 1, INF], [0.5, 2, INF], [2, 0, 0]),
        (asc.mul_cast, "f2", "u1", [1.5, -1, 100], [3, 2, 3], [4, 0, 255]),
    ],
)
def test_fused_casts(call, source, target, left, right, wanted):
    dst = padded([], target)
    assert not without(
        "overflow", in_ub(lambda *t: call(*t, 3), dst, padded(left, source), padded(right, source))
    )
    assert dst[:3].tolist() == wanted


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        (lambda d, s: asc.cast(d, s, Mode.CAST_CEIL, 3), [2048, -2, INF]),
        (lambda d, s: asc.cast_deq(d, s, 3), [2048, -2, INF]),
        (lambda d, s: asc.add_deq_relu(d, s, s, 3), [4096, 0, INF]),
    ],
)
def test_int32_is_scaled_to_half(call, wanted):
    def body(dst, src):
        asc.set_deq_scale(0.25)
        call(dst, src)

    dst, src = padded([], "f2"), padded([8196, -8, 10**6], "i4")
    assert not without("overflow", in_ub(body, dst, src))
    assert dst[:3].tolist() == wanted
    assert kinds(without("overflow", in_ub(call, dst, src))) == ["uninitialized"]


def test_cast_deq_fills_half_of_each_block_with_a_shortened_scale():
    def body(dst, src):
        # With all its bits, this scale would round every odd source's tie upwards.
        asc.set_deq_scale(0.5 + 2**-12, -4, True)
        asc.cast_deq(dst, src, 32)

    src, dst = np.arange(32, dtype="i2") * 9, np.full(64, 99, "i1")
    assert not without("overflow", in_ub(body, dst, src))
    assert dst.reshape(2, 32)[:, :16].ravel().tolist() == [
        min(round(value / 2 - 4), 127) for value in src.tolist()
    ]
    assert (dst.reshape(2, 32)[:, 16:] == 99).all()
    assert kinds(without("overflow", in_ub(body, dst.view("u1"), src))) == ["bad-parameter"]


def test_cast_deq_takes_a_scale_per_lane_from_a_table():
    def body(dst, src, table):
        asc.set_deq_scale(table, asc.VdeqInfo(range(16), [3] * 16, [False] * 16))
        asc.cast_deq(dst, src, 20, 1, asc.UnaryRepeatParams(2, 1, 8, 8), half_block=True)

    dst = np.zeros(96, "u1")
    assert kinds(
        without("overflow", in_ub(body, dst, np.full(32, 20, "i2"), np.zeros(16, "u8")))
    ) == ["not-portable"]
    row = [min(20 * lane + 3, 255) for lane in range(16)]
    assert dst.tolist() == [0] * 16 + row + [0] * 48 + row[:4] + [0] * 12


def test_a_scale_of_the_wrong_form_is_refused():
    def body(dst, src):
        asc.set_deq_scale(1.0)
        asc.cast_deq(dst, src, 16)

    (finding,) = in_ub(body, padded([], "i1"), padded([], "i2"))
    assert finding.hint == "call set_deq_scale(scale, offset, sign_mode) first"


@pytest.mark.parametrize("value", [0, -1, 1, -2, 0x0100000000000020, -(2**63), 2**63 - 1, -77])
def test_bit_counts_match_the_digits(value):
    digits = f"{value % 2**64:064b}"
    run = len(digits) - len(digits.lstrip(digits[0]))

    def body():
        assert asc.scalar_count_leading_zero(value) == 64 - len(digits.lstrip("0"))
        assert asc.count_bits_cnt_same_as_sign_bit(value) == (run - 1 if run < 64 else -1)
        for bit in (0, 1):
            assert asc.scalar_get_count_of_value(value, bit) == digits.count(str(bit))
            assert asc.scalar_get_sff_value(value, bit) == digits[::-1].find(str(bit))

    assert not run_plain(body)
    assert kinds(run_plain(body, soc=V100)) == ["unsupported"]


def test_scalar_cast():
    def body():
        assert asc.scalar_cast(-2.5, asc.int32, Mode.CAST_ROUND) == -3
        assert asc.scalar_cast(2048.5, asc.half, Mode.CAST_ODD) == 2050
        asc.scalar_cast(1.0, asc.int32, Mode.CAST_TRUNC)

    (finding,) = run_plain(body)
    assert "scalar_cast for int32:trunc" in finding.message


@pytest.mark.parametrize("call", [asc.scalar_get_count_of_value, asc.scalar_get_sff_value])
def test_a_bit_to_count_is_0_or_1(call):
    (finding,) = run_plain(lambda: call(5, 2))
    assert finding.kind == "bad-parameter"
    assert "count_value 2; it must be 0 or 1" in finding.message
