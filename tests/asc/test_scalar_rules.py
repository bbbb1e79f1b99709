import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npucore.asc as asc
from npucore.asc._scalars import (
    Bit,
    Float16,
    Float32,
    Int8,
    Int32,
    Int64,
    UInt32,
    scalar_type,
    to_element,
)
from npucore.numerics.dtypes import DTYPES
from npucore.support.errors import NotModelledError, UsageError

WRAPPING = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor]
INT32S = st.integers(-(2**31), 2**31 - 1)


@given(st.data(), st.sampled_from([name for name in DTYPES if "int" in name]))
def test_integers_wrap_as_numpy_does(data, name):
    kind, limits = scalar_type(DTYPES[name]), np.iinfo(name)
    a, b = (data.draw(st.integers(limits.min, limits.max)) for _ in "ab")
    for op in WRAPPING:
        expected = op(np.array([a], name), np.array([b], name)).item()
        for result in (op(kind(a), kind(b)), op(kind(a), b), op(a, kind(b))):
            assert (type(result), int(result)) == (kind, expected)


@given(INT32S, INT32S.filter(lambda n: n not in (0, -1)))
def test_division_truncates(a, b):
    quotient = math.trunc(Fraction(a, b))
    assert int(Int32(a) / b) == int(a // Int32(b)) == quotient
    assert int(Int32(a) % Int32(b)) == int(a % Int32(b)) == a - quotient * b


@given(st.data(), st.sampled_from([(Float16, 16), (Float32, 32)]))
def test_floats_round_as_numpy_does(data, case):
    kind, width = case
    a, b = (data.draw(st.floats(width=width)) for _ in "ab")
    native = kind.element.numpy.type
    for op in (operator.add, operator.sub, operator.mul, operator.truediv):
        with np.errstate(all="ignore"):
            np.testing.assert_equal(float(op(kind(a), b)), float(op(native(a), native(b))))


def test_the_left_operand_sets_the_type():
    assert int(Int32(3) * 0.5) == 0
    assert int(Int32(1) + Int64(2**32)) == 1
    assert int(Int64(1) + Int32(2**31 - 1)) == 2**31
    assert float(Float32(7) // Int32(2)) == 3.5
    assert type(Int32(1) < 2) is Bit


def test_methods_and_conversions():
    assert int(Int32(7).ceildiv(2)) == 4
    assert int(Int32(-7).ceildiv(2)) == -3
    assert int(Int32(-1).cast(asc.uint32) >> 28) == 15
    assert int(-Int8(-128)) == -128
    assert UInt32(1).dtype is asc.uint32
    assert type(operator.index(Int32(1))) is int
    assert {5: "found"}[Int32(5)] == "found"
    assert to_element(300, DTYPES["int8"]) == 44
    assert to_element(-2.9, DTYPES["int32"]) == -2


def test_what_c_or_pyasc_lacks_is_refused():
    for attempt in (lambda: Int32(2) ** 2, lambda: ~Int32(2), lambda: Float32(2) % 2):
        with pytest.raises(UsageError, match="pyasc has no"):
            attempt()
    with pytest.raises(NotModelledError, match="shift by 32"):
        1 << Int32(32)
