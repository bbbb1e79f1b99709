"""`reciprocal` and `rsqrt` against the integer steps that define Arm's FRECPE and FRSQRTE."""

import math

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, in_ub, kinds

from npucore import asc

INF, NAN = math.inf, math.nan


def reciprocal_of(x):
    fraction, exponent = math.frexp(abs(x))
    doubled = 2**19 // (2 * int(fraction * 512) + 1)
    return math.copysign(math.ldexp((doubled + 1) // 2, -8 - exponent), x)


def rsqrt_of(x):
    fraction, exponent = math.frexp(x)
    step = int(fraction * 256)
    a = 2 * step + 1 if exponent % 2 else 4 * step + 2
    b = math.isqrt((2**28 - 1) // a)
    return math.ldexp((b + 1) // 2, -8 - (exponent + 1) // 2)


def computed(name, values, dtype, soc=V220):
    x = np.resize(np.array(values, dtype), -(-len(values) // 16) * 16)
    found = in_ub(lambda x: getattr(asc, name)(x, x, len(values)), x, soc=soc)
    return x[: len(values)], kinds(found)


@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize(
    ("name", "given", "printed"),
    [
        ("reciprocal", [-7.152, 1.771, -1.339, 4.473], [-0.1396, 0.5645, -0.748, 0.2231]),
        ("rsqrt", [0.8335, 2.2, 2.672, 2.312, 5.36], [1.094, 0.676, 0.6113, 0.6562, 0.4316]),
    ],
)
def test_the_values_that_the_reference_prints(name, given, printed, soc):
    result, found = computed(name, given, np.float16, soc)
    assert (result.tolist(), found) == (np.float16(printed).tolist(), [])


@pytest.mark.parametrize(("name", "expected"), [("reciprocal", reciprocal_of), ("rsqrt", rsqrt_of)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_whole_range_with_its_subnormals(name, expected, dtype):
    if dtype is np.float16:
        values = np.arange(0x100, 0x7C00, dtype=np.uint16).view(dtype)
    else:
        values = np.arange(0x200000, 0x7F800000, 99991, dtype=np.uint32).view(dtype)
    # A tile of normal numbers takes another way than one with a subnormal.
    for tile in (values, values[len(values) // 8 :]):
        signed = tile * np.resize(
            np.array([1, -1 if name == "reciprocal" else 1], dtype), len(tile)
        )
        result, found = computed(name, signed, dtype)
        assert (result.tolist(), found) == ([expected(x) for x in signed.tolist()], [])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_special_values(dtype):
    given = [0.0, -0.0, INF, -INF, NAN, -4.0]
    wanted = {
        "reciprocal": [INF, -INF, 0.0, -0.0, NAN, -0.998046875 / 4],
        "rsqrt": [INF, -INF, 0.0, NAN, NAN, NAN],
    }
    for name, results in wanted.items():
        assert list(map(repr, computed(name, given, dtype)[0].tolist())) == list(map(repr, results))


def test_a_nan_whose_first_bits_are_those_of_inf():
    nan = np.array([0x7F800001], np.uint32).view(np.float32)
    assert np.isnan(computed("reciprocal", nan, np.float32)[0]).all()


@pytest.mark.parametrize(
    ("name", "given", "on_v220", "saturated"),
    [("reciprocal", 0, INF, 65504), ("reciprocal", -1e-5, -INF, -65504), ("rsqrt", -1, NAN, 0)],
)
def test_overflow_is_reported_and_saturates(name, given, on_v220, saturated):
    for soc, wanted in ((V220, on_v220), (V200, saturated)):
        x, y = np.full(16, given, np.float16), np.zeros(16, np.float16)
        assert kinds(in_ub(lambda y, x: getattr(asc, name)(y, x, 16), y, x, soc=soc)) == [
            "overflow"
        ]
        np.testing.assert_equal(y[0], wanted)


def test_lgamma_inherits_the_error_from_stirlings_series():
    x, y = np.resize(np.float32([4.0, 8.0]), 8), np.zeros(8, np.float32)
    assert in_ub(lambda y, x: asc.adv.lgamma(y, x, 8), y, x) == []
    assert y[0] == np.float32(math.lgamma(4))
    assert y[1] == np.float32(math.lgamma(8) + (0.998046875 - 1) / 8 / 12)
