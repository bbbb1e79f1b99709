"""Inf, NaN and division by zero in the scalar unit."""

import math

import ml_dtypes
import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, in_ub, kinds, lines, marked, without

from npucore import asc
from npucore.asc.runtime.config import KernelType
from npucore.device import Device, KernelError, Severity
from npucore.dump import DumpConfig, OverflowStatus, decode_overflow, read_dump

INF, NAN = math.inf, math.nan


@asc.jit
def keep(out, value):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(out)
    tensor.set_value(0, value)  # here


@asc.jit
def combine(out, left, right, symbol: asc.ConstExpr[str]):
    if symbol == "+":
        result = left + right  # +
    elif symbol == "-":
        result = left - right  # -
    elif symbol == "*":
        result = left * right  # *
    elif symbol == "%":
        result = left % right  # %
    else:
        result = left / right  # /
    keep(out, result)


def run(dtype, left, symbol, right, soc=V220):
    out = np.zeros(1, dtype)
    found = findings_of(lambda: combine[1](out, dtype(left), dtype(right), symbol), soc)
    if dtype is ml_dtypes.bfloat16:
        found = without("not-portable", found)  # pyasc does not have it
    return found, float(out[0])


@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize(
    ("dtype", "left", "symbol", "right", "result"),
    [
        (np.float32, 127, "/", 0, INF),
        (np.float32, 1, "/", -0.0, -INF),
        (np.float32, 0, "/", 0, NAN),
        (np.float32, 1e30, "/", 1e-30, INF),
        (np.float32, 3e38, "+", 3e38, INF),
        (np.float32, -3e38, "-", 3e38, -INF),
        (np.float16, 256, "*", 256, INF),
        (ml_dtypes.bfloat16, 1e30, "*", -1e30, -INF),
    ],
)
def test_the_operator_that_makes_inf_or_nan_is_named(soc, dtype, left, symbol, right, result):
    (finding,), got = run(dtype, left, symbol, right, soc)
    np.testing.assert_equal(got, result)
    assert (finding.kind, finding.severity) == ("overflow", Severity.WARNING)
    assert lines(finding) == marked(combine, f"# {symbol}")
    assert ("NaN" if math.isnan(result) else "Inf") in finding.message


@pytest.mark.parametrize("dtype", [np.float16, np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("left", "symbol", "right"),
    [(255, "*", 255), (0, "/", 2), (INF, "-", INF), (INF, "*", 2), (INF, "/", 0), (NAN, "/", 0)],
)
def test_values_that_fit_or_are_passed_on_earn_nothing(dtype, left, symbol, right):
    assert run(dtype, left, symbol, right)[0] == []


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (np.float16, 65519.0, []),
        (np.float16, 65520.0, ["overflow"]),
        (np.float16, 100_000, ["overflow"]),
        (np.float16, INF, []),
        (np.int8, 127.9, []),
        (np.int8, 128.0, ["overflow"]),
        (np.uint8, -0.9, []),
        (np.uint8, -1.0, ["overflow"]),
        (np.int32, 2.0**31, ["overflow"]),
        (np.int32, NAN, []),
        # Integers keep their low bits by design.
        (np.int8, 255, []),
    ],
)
def test_a_conversion_that_does_not_fit(dtype, value, expected):
    @asc.jit
    def narrow(out, value):
        small = value.cast(out.dtype)  # here
        keep(out, small)

    for kernel in (keep, narrow):
        found = findings_of(lambda kernel=kernel: kernel[1](np.zeros(1, dtype), value))
        found = without("not-portable", found)  # pyasc needs two casts for some of these
        assert kinds(found) == expected
        assert all(lines(finding) == marked(kernel) for finding in found)


@pytest.mark.parametrize(("value", "expected"), [(6e4, []), (1e5, ["overflow"]), (-INF, [])])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, value: asc.duplicate(x, value, 64),
        lambda x, value: asc.muls(x, x, value, 64),
        lambda x, value: asc.number(1.0, asc.float16) / value,
        lambda x, value: value * asc.number(1.0, asc.float16),
    ],
)
def test_an_operand_that_becomes_inf_is_named_once(call, value, expected):
    assert kinds(in_ub(lambda x: call(x, value), np.ones(64, np.float16))) == expected


@pytest.mark.parametrize("symbol", ["/", "%"])
def test_an_integer_division_by_zero_ends_the_launch(symbol):
    assert run(np.int32, 7, symbol, 4) == ([], 1 if symbol == "/" else 3)
    with Device(check="off"), pytest.raises(KernelError, match="7 is divided by 0") as raised:
        combine[1](np.zeros(1, np.int32), 7, 0, symbol)
    assert lines(raised.value.findings[0]) == marked(combine, f"# {symbol}")


def test_the_one_quotient_that_wraps():
    assert kinds(run(np.int32, -(2**31), "/", -1)[0]) == ["not-portable"]


@pytest.mark.parametrize(
    ("right", "status"),
    [(1.0, []), (0.0, [OverflowStatus.FLOAT_ARITHMETIC]), (1e-5, [OverflowStatus.CAST_TO_FLOAT16])],
)
def test_a_scalar_overflow_is_dumped(tmp_path, right, status):
    with Device(check="off", dump=DumpConfig(path=tmp_path, overflow=True)):
        combine[1](np.zeros(1, np.float16), 1.0, right, "/")
    records = [read_dump(path).outputs[0].raw() for path in tmp_path.rglob("Opdebug.*")]
    assert [decode_overflow(record)[0].status for record in records] == status


@pytest.mark.parametrize("dtype", [asc.float32, asc.int32])
@pytest.mark.parametrize("divisor", [2, 0])
def test_the_zero_that_a_cube_core_reads_from_ub_is_no_fault(dtype, divisor):
    @asc.jit(kernel_type=KernelType.MIX_AIC_1_1)
    def kernel():
        tile = asc.LocalTensor(dtype, asc.TPosition.VECCALC, 0, 8)
        asc.duplicate(tile, divisor, 8)
        asc.muls(tile, tile, 4 / tile.get_value(0), 8)

    found = without("not-portable", findings_of(kernel[1]))
    cores = {finding.locations[0].core for finding in found}
    assert cores == (set() if divisor else {"AIV_0"})
