"""Every lane-by-lane call against Python's own arithmetic, rounded with `struct`."""

import math
import struct

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, in_ub, kinds, noise

from npucore import asc
from npucore.isa.vector import arithmetic
from npucore.numerics.dtypes import INT16, INT32

INF, NAN, MAX = math.inf, math.nan, 65504.0
FLOATS = ("float16", "float32")
NUMBERS = (*FLOATS, "int16", "int32")
WORDS = ("int16", "uint16")
INTEGERS = (*WORDS, "int32", "uint32")
SCALAR = 3

# Per call: its operands after dst, its types, and (round, dst, a, b) -> dst. b may be the scalar.
REFERENCE = {
    "abs": ("a", FLOATS, lambda r, d, a, b: abs(a)),
    "exp": ("a", FLOATS, lambda r, d, a, b: math.exp(a)),
    "ln": ("+", FLOATS, lambda r, d, a, b: math.log(a)),
    "relu": ("a", (*FLOATS, "int32"), lambda r, d, a, b: max(a, 0)),
    "sqrt": ("+", FLOATS, lambda r, d, a, b: math.sqrt(a)),
    "bitwise_not": ("a", WORDS, lambda r, d, a, b: ~a),
    "add": ("ab", NUMBERS, lambda r, d, a, b: a + b),
    "sub": ("ab", NUMBERS, lambda r, d, a, b: a - b),
    "mul": ("ab", NUMBERS, lambda r, d, a, b: a * b),
    "div": ("ab", FLOATS, lambda r, d, a, b: a / b),
    "max": ("ab", NUMBERS, lambda r, d, a, b: max(a, b)),
    "min": ("ab", NUMBERS, lambda r, d, a, b: min(a, b)),
    "bitwise_and": ("ab", WORDS, lambda r, d, a, b: a & b),
    "bitwise_or": ("ab", WORDS, lambda r, d, a, b: a | b),
    "add_relu": ("ab", (*FLOATS, "int16"), lambda r, d, a, b: max(r(a + b), 0)),
    "sub_relu": ("ab", (*FLOATS, "int16"), lambda r, d, a, b: max(r(a - b), 0)),
    "mul_add_dst": ("ab", FLOATS, lambda r, d, a, b: r(a * b) + d),
    "fused_mul_add": ("ab", FLOATS, lambda r, d, a, b: r(a * d) + b),
    "fused_mul_add_relu": ("ab", FLOATS, lambda r, d, a, b: max(r(a * d) + b, 0)),
    "adds": ("as", NUMBERS, lambda r, d, a, b: a + b),
    "muls": ("as", NUMBERS, lambda r, d, a, b: a * b),
    "maxs": ("as", NUMBERS, lambda r, d, a, b: max(a, b)),
    "mins": ("as", NUMBERS, lambda r, d, a, b: min(a, b)),
    "leaky_relu": ("as", FLOATS, lambda r, d, a, b: a if a >= 0 else a * b),
    "axpy": ("as", FLOATS, lambda r, d, a, b: r(a * b) + d),
    "shift_left": ("as", ("uint16", "uint32"), lambda r, d, a, b: a << b),
    "shift_right": ("as", INTEGERS, lambda r, d, a, b: a >> b),
    "duplicate": ("s", (*FLOATS, *INTEGERS), lambda r, d, a, b: b),
}


def rounder(dtype):
    if dtype in FLOATS:
        code = np.dtype(dtype).char
        return lambda value: struct.unpack(code, struct.pack(code, value))[0]
    info = np.iinfo(dtype)
    return lambda value: (value - info.min) % 2**info.bits + info.min


def sample(length, dtype, seed):
    if dtype in FLOATS:
        return noise(length, dtype, seed=seed)
    return noise(length, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max, seed)


def test_every_instruction_has_a_reference():
    calls = [each for each in vars(arithmetic).values() if hasattr(each, "__wrapped__")]
    assert set(REFERENCE) == {call.__name__ for call in calls} - {"reciprocal", "rsqrt"}


@pytest.mark.parametrize("form", ["count", "mask", "bits"])
@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name, row in REFERENCE.items() for dtype in row[1]]
)
def test_call_matches_python(name, dtype, form):
    shape, _, formula = REFERENCE[name]
    width = 256 // np.dtype(dtype).itemsize
    dst, a, b = (sample(2 * width, dtype, seed) for seed in range(3))
    a = np.abs(a) if shape == "+" else a
    params = {"ab": [asc.BinaryRepeatParams()], "s": [1, 8]}.get(shape, [asc.UnaryRepeatParams()])
    tail, lanes = {
        "count": ([width + 5], range(width + 5)),
        "mask": ([21, 2, *params], [*range(21), *range(width, width + 21)]),
        "bits": ([[0b10110, 0], 2, *params], [r * width + i for r in (0, 1) for i in (1, 2, 4)]),
    }[form]
    fit, expected = rounder(dtype), dst.copy()
    for i in lanes:
        second = SCALAR if "s" in shape else b[i].item()
        expected[i] = fit(formula(fit, dst[i].item(), a[i].item(), second))

    def body(dst, a, b):
        operands = {"a": a, "+": a, "b": b, "s": SCALAR}
        getattr(asc, name)(dst, *[operands[letter] for letter in shape], *tail)

    assert in_ub(body, dst, a, b) == []
    if name in ("exp", "ln"):
        np.testing.assert_array_max_ulp(dst, expected, 4)
    else:
        np.testing.assert_array_equal(dst, expected)


def one_lane(name, dtype, *values, dst=0, scalar=None, soc=V220, saturate=False):
    """The result and the findings of a call on one element."""
    arrays = [np.full(16, value, dtype) for value in (dst, *values)]

    def body(*tensors):
        getattr(asc, name)(*tensors, *([] if scalar is None else [scalar]), 1)

    findings = in_ub(body, *arrays, soc=soc, saturate=saturate)
    return arrays[0][0].item(), [kind for kind in kinds(findings) if kind != "overflow"]


# From the vendor's boundary tables: the call, its sources, dst or scalar, Inf/NaN mode, saturated.
BOUNDARIES = [
    ("exp", [MAX], {}, INF, MAX),
    ("ln", [0.0], {}, -INF, -MAX),
    ("ln", [-MAX], {}, NAN, 0.0),
    ("abs", [-INF], {}, INF, MAX),
    ("rsqrt", [-0.0], {}, -INF, -MAX),
    ("relu", [-0.0], {}, 0.0, 0.0),
    ("relu", [NAN], {}, NAN, 0.0),
    ("add", [MAX, MAX], {}, INF, MAX),
    ("add", [INF, -INF], {}, NAN, 0.0),
    ("max", [0.0, -0.0], {}, 0.0, 0.0),
    ("max", [-0.0, 0.0], {}, 0.0, 0.0),
    ("max", [MAX, NAN], {}, NAN, 0.0),
    ("min", [0.0, -0.0], {}, -0.0, -0.0),
    ("mins", [0.0], {"scalar": -0.0}, -0.0, -0.0),
    ("maxs", [-INF], {"scalar": -INF}, -INF, -MAX),
    ("leaky_relu", [-0.0], {"scalar": -MAX}, 0.0, 0.0),
    ("leaky_relu", [MAX], {"scalar": NAN}, MAX, MAX),
    ("axpy", [MAX], {"scalar": MAX, "dst": -MAX}, INF, 0.0),
    ("mul_add_dst", [MAX, MAX], {"dst": -INF}, NAN, -MAX),
    ("fused_mul_add_relu", [MAX, INF], {"dst": -MAX}, NAN, MAX),
    ("add_relu", [-0.0, -0.0], {}, 0.0, 0.0),
]


@pytest.mark.parametrize(("name", "values", "extra", "plain", "clamped"), BOUNDARIES)
def test_boundary_values(name, values, extra, plain, clamped):
    def shown(**where):
        return repr(one_lane(name, "float16", *values, **extra, **where)[0])

    assert shown() == repr(plain)
    assert shown(saturate=True) == shown(soc=V200) == repr(clamped)


def test_older_generations_saturate_float32_too():
    largest = float(np.finfo("float32").max)
    results = [one_lane("mul", "float32", 1e30, 1e30, soc=soc)[0] for soc in (V100, V200, V220)]
    assert results == [largest, largest, INF]


@pytest.mark.parametrize(
    ("name", "element", "values", "wrapped", "clamped"),
    [
        ("add", INT16, (32767, 32767), -2, 32767),
        ("sub", INT16, (-32768, 32767), 1, -32768),
        ("mul", INT32, (-(2**31), -(2**31)), 0, 2**31 - 1),
    ],
)
def test_integers_wrap_unless_the_core_saturates_them(name, element, values, wrapped, clamped):
    assert one_lane(name, element.name, *values) == (wrapped, [])
    assert one_lane(name, element.name, *values, saturate=True) == (clamped, [])


def test_signed_left_shift_keeps_the_sign_and_warns_where_c_would_not():
    pattern, shifted = 0b1010101010101010 - 2**16, 0b1101010101010100 - 2**16
    assert one_lane("shift_left", "int16", pattern, scalar=1) == (shifted, ["not-portable"])
    assert one_lane("shift_left", "int16", -3, scalar=2) == (-12, [])


def test_shift_distance_reaches_the_width_and_no_further():
    assert one_lane("shift_right", "int16", -5, scalar=16) == (-1, [])
    assert one_lane("shift_left", "uint16", 5, scalar=16) == (0, [])
    assert one_lane("shift_right", "int16", 5, scalar=17)[1] == ["bad-parameter"]


def test_half_sources_multiply_in_the_float_destination():
    src, dst = np.full(144, 300, "float16"), np.ones((2, 144), "float32")
    assert in_ub(lambda d, s: asc.axpy(d, s, 301, 130), dst[0], src) == []
    found = in_ub(lambda d, s: asc.mul_add_dst(d, s, s, 130), dst[1], src)
    assert kinds(found) == ["not-portable"]
    assert dst.tolist() == [[90301] * 130 + [1] * 14, [90001] * 130 + [1] * 14]


@pytest.mark.parametrize(
    ("name", "dtype", "values", "scalar", "soc"),
    [
        ("add", "int16", (1, 1), None, V100),
        ("maxs", "float16", (1,), 1, V100),
        ("shift_left", "int16", (1,), 1, V200),
        ("exp", "int32", (1,), None, V220),
    ],
)
def test_what_a_generation_lacks(name, dtype, values, scalar, soc):
    assert one_lane(name, dtype, *values, scalar=scalar, soc=soc)[1] == ["unsupported"]
