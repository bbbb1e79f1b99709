import math

import ml_dtypes
import numpy as np
import pytest
from cube_kit import P, as_result, contents, on_cube, padded, placed, word
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V200, V220, kinds, noise, without

from npucore import asc
from npucore.support.errors import NotModelledError

Q, Params, NZ = asc.QuantModes, asc.FixpipeParamsV220, asc.FixpipeConfig.cfg_nz


def errors(findings):
    return [kind for kind in kinds(findings) if kind != "overflow"]


@settings(max_examples=25, deadline=None)
@given(m=st.integers(1, 33), n=st.integers(1, 50), slack=st.integers(0, 5), count=st.integers(1, 3))
def test_row_major_against_a_loop(m, n, slack, count):
    rows, pitch = padded(m) + slack, n + slack
    step = padded(rows * padded(n), 256) // 256
    sums = np.arange(count * step * 256, dtype=np.int32)
    out = np.full(count * (m * pitch + 3), -1, np.int32)
    expected = out.copy()
    for b, i, j in np.ndindex(count, m, n):
        source = b * step * 256 + (j // 16 * rows + i) * 16 + j % 16
        expected[b * (m * pitch + 3) + i * pitch + j] = sums[source]
    params = Params(n, m, rows, pitch, Q.NoQuant, 0, count, step, m * pitch + 3)
    assert not on_cube(lambda gm: asc.fixpipe(gm, placed(P.CO1, sums), params), out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("dtype", "mode", "width", "n"),
    [
        (np.float32, Q.NoQuant, 16, 48),
        (np.float32, Q.NoQuant, 8, 24),
        (np.float16, Q.F322F16, 16, 48),
        (ml_dtypes.bfloat16, Q.F322BF16, 16, 32),
        (np.int8, Q.QF322B8_PRE, 32, 80),
    ],
)
def test_nz_splits_and_merges_channels(dtype, mode, width, n):
    c, pitch = np.rint(noise((20, n), np.float32, -99, 99)), 50
    per_block = 32 // np.dtype(dtype).itemsize
    out = np.ones(4 * pitch * per_block, dtype)
    expected = out.copy()
    for i, j in np.ndindex(c.shape):
        group = j // width
        expected[group * pitch * per_block + i * min(width, n - group * width) + j % width] = c[
            i, j
        ]
    params = Params(n, 20, 32, pitch, mode, word(1, signed=True), is_channel_split=width == 8)

    def body(gm):
        sums = placed(P.CO1, as_result(c))
        asc.fixpipe(gm, sums, params, NZ)
        if mode != Q.NoQuant:
            in_l1 = placed(P.C1, np.ones_like(out))
            asc.fixpipe(in_l1, sums, params, NZ())
            assert contents(in_l1, out.size).tobytes() == expected.tobytes()

    assert not on_cube(body, out)
    assert out.tobytes() == expected.tobytes()


INTS, FLOATS = np.int32([-1000, -5, 3, 5, 1000]), np.float32([-1000, -2.5, 0.5, 1.5, 1e5])


@pytest.mark.parametrize(
    ("sums", "mode", "scale", "relu", "expected"),
    [
        (FLOATS, Q.NoQuant, 0, True, np.float32([0, 0, 0.5, 1.5, 1e5])),
        (FLOATS, Q.F322F16, 0, False, np.float16([-1000, -2.5, 0.5, 1.5, np.inf])),
        (FLOATS, Q.QF322B8_PRE, word(1, signed=True), False, np.int8([-128, -2, 0, 2, 127])),
        (FLOATS, Q.QF322B8_PRE, word(1, offset=3), False, np.uint8([0, 1, 3, 5, 255])),
        (INTS, Q.REQ8, word(0.5, offset=-9, signed=True), True, np.int8([-9, -9, -7, -7, 127])),
        (INTS, Q.REQ8, word(1, signed=True, shift=3), False, np.int8([-125, -1, 0, 0, 125])),
        (INTS, Q.DEQF16, word(-0.25, offset=9), True, np.float16([0, 0, -0.75, -1.25, -250])),
        # The scale's eleventh mantissa bit is dropped.
        (INTS, Q.DEQF16, word(1 + 2**-11), False, np.float16(INTS)),
    ],
)
def test_conversions_worked_by_hand(sums, mode, scale, relu, expected):
    out, again = np.zeros_like(expected), np.zeros_like(expected)

    def body(gm, other):
        source = placed(P.CO1, as_result(sums[None]))
        asc.fixpipe(gm, source, Params(5, 1, 16, 5, mode, scale, relu_en=relu))
        asc.data_copy(
            other, source, asc.DataCopyCO12DstParams(5, 1, 5, 16, mode, relu, False, True)
        )

    assert not errors(on_cube(body, out, again))
    np.testing.assert_array_equal([out, again], [expected, expected])


@pytest.mark.parametrize(
    ("mode", "source", "dtype"),
    [
        (Q.VDEQF16, np.int32, np.float16),
        (Q.VREQ8, np.int32, np.int8),
        (Q.VQF322B8_PRE, np.float32, np.int8),
    ],
)
def test_a_scale_for_each_column(mode, source, dtype):
    c, scales = noise((3, 40), np.int32, -3, 3).astype(source), np.arange(40) - 20
    words, out = np.uint64([word(s, signed=True) for s in scales]), np.zeros((3, 40), dtype)

    def body(gm):
        sums, table = placed(P.CO1, as_result(c)), placed(P.C1, words)
        asc.fixpipe(gm, sums, table, Params(40, 3, 16, 40, mode))

    assert not on_cube(body, out)
    np.testing.assert_array_equal(out, c * scales)


def quantised(value, dtype, relu, scale, offset, shift):
    """One element, by the reference's table of the word's fields."""
    if shift and isinstance(value, int):
        value = min(max(value // 2**shift, -32768), 32767)
    fraction, exponent = math.frexp(scale)
    scale = 0 if relu and value < 0 else math.ldexp(int(fraction * 2048), exponent - 11)
    scaled = float(np.float32(value * scale))
    if dtype is np.float16:
        return dtype(scaled)
    whole = min(max(round(scaled), -256), 255) + offset
    return min(max(whole, np.iinfo(dtype).min), np.iinfo(dtype).max)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize(
    ("mode", "source", "dtype"),
    [
        ("DEQF16", np.int32, np.float16),
        ("REQ8", np.int32, np.int8),
        ("REQ8", np.int32, np.uint8),
        ("QF322B8_PRE", np.float32, np.int8),
        ("QF322B8_PRE", np.float32, np.uint8),
    ],
)
def test_every_quantisation_against_a_loop(mode, source, dtype, by_column, relu):
    rng, (m, n) = np.random.default_rng(0), (9, 48)
    c = (rng.standard_normal((m, n)) * 10 ** rng.uniform(1, 5, (m, n))).astype(source)
    scales = rng.uniform(-0.1, 0.1, n).astype(np.float32).tolist()
    fields = list(zip(scales, rng.integers(-256, 256, n).tolist(), [2, None, 1] * 16, strict=True))
    fields = fields if by_column else [(scales[0], 20, 2)] * n
    words = [word(s, offset=o, shift=by, signed=dtype is np.int8) for s, o, by in fields]
    out, mode = np.zeros((m, n), dtype), Q["V" * by_column + mode]

    def body(gm):
        table = [placed(P.C1, np.uint64(words))] * by_column
        params = Params(n, m, 16, n, mode, words[0], relu_en=relu)
        asc.fixpipe(gm, placed(P.CO1, as_result(c)), *table, params)

    assert not without("overflow", on_cube(body, out))
    expected = [
        [quantised(row[j], dtype, relu, *fields[j]) for j in range(n)] for row in c.tolist()
    ]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("bits", "warns"), [(2, True), (word(np.inf), True), (0, False)])
def test_a_scale_must_be_a_normal_number(bits, warns):
    params, out = Params(16, 16, 16, 16, Q.REQ8, bits), np.zeros(256, np.uint8)
    found = on_cube(lambda gm: asc.fixpipe(gm, placed(P.CO1, np.ones(256, np.int32)), params), out)
    assert errors(found) == ["not-portable"] * warns


def test_atomic_add_and_the_scale_register():
    out = np.ones(256, np.float16)

    def body(gm):
        sums = placed(P.CO1, np.arange(256, dtype=np.int32))
        asc.set_fix_pipe_pre_quant_flag(word(2))
        asc.set_atomic_add(asc.float16)
        asc.data_copy(gm, sums, asc.DataCopyCO12DstParams(16, 16, 16, 16, Q.DEQF16))
        asc.set_atomic_none()

    assert not on_cube(body, out)
    np.testing.assert_array_equal(out, 1 + 2 * np.arange(256))


@pytest.mark.parametrize(
    ("soc", "arguments", "kind"),
    [
        (V200, [Params(16, 16, 16, 16)], "unsupported"),
        (V220, [Params(16, 16, 16, 16, Q.F322F16)], "unsupported"),
        (V220, [Params(16, 16, 16, 8)], "bad-parameter"),
        (V220, [Params(8, 16, 16, 32), NZ], "bad-parameter"),
        (V220, [Params(16, 16, 16, 16, is_channel_split=True)], "bad-parameter"),
        (V220, [Params(16, 16, 16, 16, Q.VREQ8)], "bad-parameter"),
        (V220, [Params(16, 16, 16, 16, unit_flag=1)], "bad-parameter"),
        (V220, [Params(16, 16, 16, 17)], "out-of-bounds"),
    ],
)
def test_faults(soc, arguments, kind):
    out = np.zeros(256, np.float32)
    found = on_cube(lambda gm: asc.fixpipe(gm, placed(P.CO1, out), *arguments), out, soc=soc)
    assert kinds(found) == [kind]


def test_scales_by_column_need_fixpipe():
    params, out = asc.DataCopyCO12DstParams(16, 16, 16, 16, Q.VREQ8), np.zeros(256, np.int8)
    with pytest.raises(NotModelledError, match="cbuf_workspace"):
        on_cube(lambda gm: asc.data_copy(gm, placed(P.CO1, np.zeros(256, np.int32)), params), out)


@pytest.mark.parametrize(("last", "expected"), [(0x40000000, []), (2, ["not-portable"])])
def test_each_column_needs_a_normal_scale(last, expected):
    def body(gm):
        words = placed(P.A1, np.uint64([0x40000000] * 15 + [last]))
        params = asc.FixpipeParamsV220(16, 16, 16, 16, quant_pre=asc.QuantModes.VDEQF16)
        asc.fixpipe(gm, placed(P.CO1, np.ones(256, np.int32)), words, params)

    assert kinds(on_cube(body, np.zeros(256, np.float16))) == expected
