"""The `overflow` warning."""

import numpy as np
import pytest
from kernel_kit import V100, V220, in_ub, kinds, lines, marked, run_plain

from npucore import asc
from npucore.contract.findings import Severity
from npucore.contract.observer import CoreObserver, Observer
from npucore.hookspecs import hookimpl
from npucore.plugins import registry


@asc.jit
def drain():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def exp_then_add(x, y):
    asc.exp(x, x, 64)  # here
    drain()
    asc.add(y, x, y, 64)


def halves(*first):
    return np.array([*first, *[1] * (64 - len(first))], np.float16)


@pytest.mark.parametrize(("soc", "does"), [(V220, "makes Inf"), (V100, "saturates float16")])
def test_only_the_instruction_that_overflows_is_named(soc, does):
    (finding,) = in_ub(exp_then_add, halves(1, 12), halves(0, -100), soc=soc)
    assert (finding.kind, finding.severity) == ("overflow", Severity.WARNING)
    assert lines(finding) == marked(exp_then_add)
    assert f"exp {does}" in finding.message
    assert "1 of 64 elements" in finding.message


def test_inputs_that_are_not_finite_earn_no_warning():
    assert not in_ub(exp_then_add, halves(np.inf, -np.inf, np.nan), halves(-np.inf))


@pytest.mark.parametrize(("value", "expected"), [(0, ["overflow"]), (np.inf, [])])
def test_nan_counts_only_from_finite_inputs_even_in_place(value, expected):
    found = in_ub(lambda x, y: asc.div(x, x, y, 64), halves(value), halves(value))
    assert kinds(found) == expected


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([127] * 64, np.int8, []),
        # A scale of 128 / peak, and outliers beyond a calibrated range.
        ([128] * 64, np.int8, []),
        ([140, -300, 200, 180], np.int8, []),
        ([-3, 260, 300], np.uint8, []),
        # No scale at all, one wild value, and no zero point.
        ([200, -200] * 16, np.int8, ["overflow"]),
        ([1000], np.int8, ["overflow"]),
        ([-40, 40] * 32, np.uint8, ["overflow"]),
    ],
)
def test_quantisation_may_clamp_its_outliers(values, dtype, expected):
    def body(x, y):
        asc.cast(y, x, asc.RoundMode.CAST_RINT, 64)

    assert kinds(in_ub(body, halves(*values), np.zeros(64, dtype))) == expected


@pytest.mark.parametrize(("scale", "expected"), [(40.0, []), (400.0, ["overflow"])])
def test_a_fused_cast_follows_the_same_rule(scale, expected):
    x, y = np.linspace(-3.5, 3.5, 64).astype(np.float16), np.zeros(64, np.int8)
    scales = np.full(64, scale, np.float16)
    found = in_ub(lambda x, scales, y: asc.mul_cast(y, x, scales, 64), x, scales, y)
    assert (kinds(found), y.max()) == (expected, 127)


@pytest.mark.parametrize(("value", "expected"), [(32767, []), (32768, ["overflow"])])
def test_one_element_saturates_a_wider_integer(value, expected):
    def body(x, y):
        asc.cast(y, x, asc.RoundMode.CAST_RINT, 64)

    x = np.array([value, *[1] * 63], np.float32)
    assert kinds(in_ub(body, x, np.zeros(64, np.int16))) == expected


@pytest.mark.parametrize(("tail", "expected"), [(16, []), (64, ["overflow"])])
def test_lanes_without_data_are_ignored(tail, expected):
    def kernel(x):
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
        pipe.init_buffer(queue, 1, 128)
        tile = queue.alloc_tensor(asc.float16)
        asc.data_copy(tile, x, 64)
        queue.free_tensor(tile)
        drain()
        tile = queue.alloc_tensor(asc.float16)
        asc.data_copy(tile, x, tail)
        drain()
        asc.exp(tile, tile, 64)
        queue.free_tensor(tile)

    assert kinds(run_plain(kernel, halves(*[1] * 63, 50))) == expected


def test_other_observers_see_which_instruction_overflowed():
    seen = []

    class Plugin(Observer, CoreObserver):
        @hookimpl
        def npucore_observer(self, launch):
            return self

        def watch(self, core):
            return self

        def after(self, instruction):
            seen.extend([instruction.name] * instruction.overflowed)

        def finish(self, error=None):
            pass

    errors = np.geterr()
    with registry().registered(Plugin()):
        in_ub(exp_then_add, halves(12), halves())
    assert seen == ["exp"]
    assert (np.geterr(), np.geterrcall()) == (errors, None)


@pytest.mark.parametrize(("value", "expected"), [(3.3e38, []), (3.4e38, ["overflow"])])
def test_a_cast_to_bfloat16_that_rounds_up_to_inf(value, expected):
    def body(x, y):
        asc.cast(y.reinterpret_cast(asc.bfloat16), x, asc.RoundMode.CAST_RINT, 64)

    assert kinds(in_ub(body, np.full(64, value, np.float32), halves())) == expected


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (lambda x, y: asc.ln(y, x, 64), "in 1 of"),
        (lambda x, y: asc.sqrt(x, x, 64), "in up to 1 of"),
    ],
)
def test_nan_that_the_core_clamps_to_zero(body, count):
    (finding,) = in_ub(body, halves(-2), halves(), soc=V100)
    assert f"clamps it to 0 {count}" in finding.message
    assert not in_ub(body, halves(2), halves(), soc=V100)
