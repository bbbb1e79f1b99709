"""The binder picks a call's form, checks its arguments and converts them."""

from collections.abc import Sequence
from inspect import signature
from typing import Annotated, NamedTuple, SupportsIndex

import numpy as np
import pytest

from npucore import asc
from npucore.asc._binder import Binder, bound
from npucore.asc._conversions import Flag, MisfitError, Rules, mutable
from npucore.contract.hardware import Space
from npucore.contract.operands import Immediate, Operand, Pointer, Region, Storage
from npucore.numerics.dtypes import FLOAT16, INT8, DType
from npucore.support.errors import UsageError

REGION = Region(Storage(Space.UB, np.zeros(64, np.uint8)), 0, 64, "t")
HALVES, BYTES = Pointer(REGION, 0, FLOAT16), Pointer(REGION, 0, INT8)


class Steps(NamedTuple):
    block: int = 1
    mode: asc.RoundMode = asc.RoundMode.CAST_NONE
    pads: tuple[int, int] = (0, 0)


StepParams = mutable(Steps, "StepParams")


def even(value):
    if value % 2:
        raise MisfitError("must be even")
    return value // 2


@bound
def scale(dst: Operand, scalar: Immediate, count: int, keep: Flag = True):
    return "count", scalar, count, keep


@scale.form
def _scale_masked(dst: Operand, scalar: Immediate, mask: int | Sequence[int], n: int, steps: Steps):
    return "mask", mask, n, steps


def test_arguments_arrive_as_plain_values():
    for _ in range(2):
        form, scalar, count, _ = scale(HALVES, 0.1, asc.number(8, asc.int32))
        assert (form, type(scalar), scalar) == ("count", np.float16, np.float16(0.1))
        assert (type(count), count) == (int, 8)
    assert type(scale(BYTES, 3, 8)[1]) is np.int8


def test_a_struct_is_read_anew_at_each_call():
    params = StepParams(mode=1, pads=[np.int8(2), 3])
    for params.block in (2, 3):
        steps = Steps(params.block, asc.RoundMode.CAST_RINT, (2, 3))
        assert scale(HALVES, 1, [1, 2], 4, params) == ("mask", (1, 2), 4, steps)


def test_keywords_come_in_any_order():
    assert scale(keep=False, count=3, scalar=2.0, dst=BYTES) == ("count", 2, 3, False)
    assert scale(BYTES, count=3, scalar=2.0) == ("count", 2, 3, True)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((HALVES, HALVES, 8), "asc.scale: scalar must be a number, not Pointer"),
        ((1.5, 1, 8), "asc.scale: dst must be a tensor, not 1.5"),
        ((HALVES, 1, np.ones(2, int)), "count must be an integer, not ndarray"),
        ((HALVES, 1, 8, 1), "keep must be True or False, not 1"),
        ((HALVES, 1, [1, None], 1, StepParams()), r"mask\[1\] must be an integer, not None"),
        ((HALVES, 1, 8, 1, StepParams(2.0)), r"steps\.block must be an integer, not 2\.0"),
        ((HALVES, 1, 8, 1, StepParams(pads=[1])), r"steps\.pads must have 2 items, not 1"),
        ((HALVES, 1, 8, 1, 1), "steps must be a StepParams, not 1"),
        ((HALVES,), r"no form of scale takes \(Pointer\); its forms are:\n  scale\(dst, scalar"),
    ],
)
def test_an_error_names_the_call_and_the_parameter(args, words):
    with pytest.raises(TypeError, match=words):
        scale(*args)


def test_a_declaration_renames_parameters_and_leaves_out_the_core():
    def fill(core, dst: Operand, src: Operand, value: Immediate, repeats: int = 1): ...

    def op(*operands):
        return operands[2:]

    op.__wrapped__ = fill
    op.__annotations__ = fill.__annotations__
    call = bound(op, "fill", like="src", repeats="repeat_times")
    assert list(signature(call).parameters) == ["dst", "src", "value", "repeat_times"]
    assert call(HALVES, BYTES, 2.9, repeat_times=5) == (2, 5)


def test_further_annotations():
    @bound
    def call(*sizes: Annotated[int, even], dtype: DType, last: bool = False):
        return sizes, dtype, last

    assert call(4, 6, dtype=asc.half) == ((2, 3), FLOAT16, False)
    with pytest.raises(TypeError, match="sizes must be even"):
        call(4, 5, dtype=asc.half)
    with pytest.raises(TypeError, match=r"takes \(\*sizes, dtype, last=\.\.\.\): missing"):
        call(4)


def test_rules_of_a_library():
    @Binder("asc.adv.", Rules(bits=32, loose_enums=True, truncates=True))
    def call(size: int, wide: SupportsIndex = 0, form: asc.CubeFormat = asc.CubeFormat.ND):
        return size, wide, form

    assert call(8.5, 2**40, 1) == (8, 2**40, asc.CubeFormat.NZ)
    with pytest.raises(UsageError, match="size is 2147483648, which does not fit in 32 bits"):
        call(2**31)
    with pytest.raises(UsageError, match="form is 5, but a CubeFormat is ND, NZ"):
        call(1, form=5)
    with pytest.raises(TypeError, match="size must be an integer, not inf"):
        call(np.inf)


def test_a_declaration_can_rename_retype_and_spread_parameters():
    def op(dst: Operand, area: object, step: object, mode: int = 7):
        return dst, area, step, mode

    def area(rows: int, columns: int = 2):
        return rows * columns

    call = bound(op, "op", dst="out", area=("count", int), step=Flag)
    call.form(lambda area, mode=7: (area, mode), area=area)
    assert list(signature(call).parameters) == ["out", "count", "step", "mode"]
    assert call(HALVES, step=True, count=5) == (HALVES, 5, True, 7)
    assert (call(3), call(3, 4, 9), call(mode=1, rows=5)) == ((6, 7), (12, 9), (10, 1))
    with pytest.raises(TypeError, match=r"count must be an integer, not 1\.5"):
        call(HALVES, 1.5, True)
