"""pyasc's conversions, comparisons and selection, and the scalar unit's bit counts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from npucore.asc._binder import bound, giving, loosely_bound
from npucore.asc._conversions import Flag, stands_for
from npucore.asc._dtypes import DataType
from npucore.asc._scalars import Int64, number, to_element
from npucore.asc._vector import COUNT, Mask, binary, binary_repeats, repeats, unary_repeats
from npucore.ascendc import scalars, vector
from npucore.ascendc.enums import RoundMode, SelMode
from npucore.ascendc.kernel import current_core, not_portable
from npucore.ascendc.vector import BinaryRepeatParams, Repeats
from npucore.contract.operands import Immediate, Pointer
from npucore.numerics.dtypes import FLOAT32
from npucore.support.errors import UsageError

__all__ = [
    "VdeqInfo",
    "add_deq_relu",
    "add_relu_cast",
    "cast",
    "cast_deq",
    "compare",
    "compare_scalar",
    "count_bits_cnt_same_as_sign_bit",
    "get_cmp_mask",
    "mul_cast",
    "scalar_cast",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
    "select",
    "set_cmp_mask",
    "set_deq_scale",
    "sub_relu_cast",
]

add_relu_cast = binary(vector.add_relu_cast)
sub_relu_cast = binary(vector.sub_relu_cast)
add_deq_relu = binary(vector.add_deq_relu)


@bound
def mul_cast(
    dst: Pointer, src0: Pointer, src1: Pointer, count: int, is_set_mask: Flag | None = None
) -> None:
    """In each lane, `dst = src0 * src1`. The remaining arguments are those of `add`."""
    _mul_cast(dst, src0, src1, count, is_set_mask)


@mul_cast.form
def _mul_cast_masked(
    dst: Pointer,
    src0: Pointer,
    src1: Pointer,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool | None = None,
) -> None:
    form = repeats(mask, repeat_times, repeat_params, is_set_mask is not False)
    _mul_cast(dst, src0, src1, form, is_set_mask)


def _mul_cast(
    dst: Pointer, src0: Pointer, src1: Pointer, form: vector.Form, is_set_mask: bool | None
) -> None:
    vector.mul_cast(dst, src0, src1, form)
    if is_set_mask is not None:
        not_portable("pyasc's mul_cast has no is_set_mask", "leave it out")


cast = loosely_bound(
    vector.cast,
    doc="""Convert each lane to the type of `dst`. The wider type sets the lanes in a repeat.

    After `round_mode` give `count`, or `mask, repeat_times, repeat_params, is_set_mask=True` with
    a UnaryRepeatParams.
    """,
    form=COUNT,
)
cast.form(vector.cast, form=unary_repeats)


@stands_for(vector.VdeqInfo)
@dataclass
class VdeqInfo:
    """A scale, an offset and a sign mode for each of the 16 lanes of a block."""

    scale: Sequence[float]
    offset: Sequence[int]
    sign_mode: Sequence[bool]

    def __post_init__(self) -> None:
        for field, given in vars(self).items():
            if not isinstance(given, Iterable):
                raise TypeError(f"asc.VdeqInfo: {field} must be a list, not {type(given).__name__}")
            values = vars(self)[field] = list(given)
            if len(values) != vector.TABLE_ENTRIES:
                raise UsageError(
                    f"asc.VdeqInfo: {field} needs {vector.TABLE_ENTRIES} values, not {len(values)}"
                )


set_deq_scale = bound(
    vector.set_deq_scale,
    doc="""Set the scale of later conversions.

    `(scale)` serves int32 to float16. `(scale, offset, sign_mode)` serves int16 to bytes, as does
    `(vdeq, vdeq_info)`, which stores a table of 128 bytes in `vdeq`.
    """,
)
set_deq_scale.form(vector.set_deq_quantization)
set_deq_scale.form(vector.set_deq_table)


def _cast_deq(
    dst: Pointer,
    src: Pointer,
    form: vector.Form,
    is_vec_deq: bool | None = None,
    half_block: bool | None = None,
) -> None:
    """Scale and convert each lane, as `set_deq_scale` has said.

    A block of int16 fills the first half of a block of bytes, or with `half_block` the second.
    Instead of `count`, give `mask, repeat_times, repeat_params, is_set_mask=True`.
    """
    by_table = vector.holds_scale_table(current_core()) if is_vec_deq is None else is_vec_deq
    if by_table or is_vec_deq is not None or half_block is not None:
        not_portable(
            "pyasc 1.1.1 rejects cast_deq's is_vec_deq and half_block, and compiles both as False, "
            "so it cannot use a table of scales; npucore runs the call as it was meant",
            "leave both out, and use set_deq_scale(scale, offset, sign_mode)",
        )
    vector.cast_deq(dst, src, form, by_table, bool(half_block))


cast_deq = bound(_cast_deq, "cast_deq", form=COUNT)
cast_deq.form(_cast_deq, form=unary_repeats)


def _one_repeat(mask: Mask, repeat_params: BinaryRepeatParams, is_set_mask: bool = True) -> Repeats:
    return repeats(mask, 1, repeat_params, is_set_mask)


compare = bound(
    vector.compare,
    doc="""Set one bit of `dst` for each lane, lowest bit first. Only whole repeats are compared.

    Instead of `count`, give `mask, repeat_times, repeat_params`; the hardware ignores that mask.
    Without `dst` and `repeat_times`, one masked repeat goes to the compare register.
    """,
    mode="cmp_mode",
    form=COUNT,
)
compare.form(vector.compare, mode="cmp_mode", form=binary_repeats)
compare.form(vector.compare_to_register, mode="cmp_mode", form=_one_repeat)

_SCALAR_NAMES = {"like": "src0", "src": "src0", "scalar": "src1_scalar", "mode": "cmp_mode"}
compare_scalar = bound(
    vector.compare_scalar,
    doc="As `compare`, with one number on the right and a UnaryRepeatParams.",
    form=COUNT,
    **_SCALAR_NAMES,
)
compare_scalar.form(vector.compare_scalar, form=unary_repeats, **_SCALAR_NAMES)
get_cmp_mask = bound(vector.get_cmp_mask)
set_cmp_mask = bound(vector.set_cmp_mask)


@bound
def select(
    dst: Pointer,
    sel_mask: Pointer,
    src0: Pointer,
    src1: Pointer | Immediate,
    sel_mode: SelMode,
    count: int,
) -> None:
    """Take each lane from `src0` where its bit of `sel_mask` is set, and else from `src1`.

    Instead of `count`, give `mask, repeat_times, repeat_params`. The two forms with
    `repeat_times` and no mask take `sel_mask`, or a scalar `src1`, from the compare register.
    """
    _select_with(src1)(dst, sel_mask, src0, src1, sel_mode, count)


@select.form
def _select_masked(
    dst: Pointer,
    sel_mask: Pointer,
    src0: Pointer,
    src1: Pointer | Immediate,
    sel_mode: SelMode,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    form = repeats(mask, repeat_times, repeat_params)
    _select_with(src1)(dst, sel_mask, src0, src1, sel_mode, form, is_set_mask)


def _mask_as_set(repeat_times: int, repeat_params: BinaryRepeatParams) -> Repeats:
    return Repeats(None, repeat_times, repeat_params)


select.form(vector.select_register_scalar, form=_mask_as_set)
select.form(vector.select_by_register, form=_mask_as_set, mode="sel_mode")


def _select_with(src1: Pointer | Immediate) -> Callable[..., None]:
    return vector.select if isinstance(src1, Pointer) else vector.select_scalar


@loosely_bound
def scalar_cast(value_in: float, dtype: DataType, round_mode: RoundMode) -> Any:
    """A float32 as an int32, or with CAST_ODD as a float16."""
    value = to_element(value_in, FLOAT32)
    return number(scalars.scalar_cast(value, dtype.element, round_mode), dtype)


scalar_count_leading_zero = bound(giving(Int64, scalars.scalar_count_leading_zero))
scalar_get_count_of_value = bound(giving(Int64, scalars.scalar_get_count_of_value))
scalar_get_sff_value = bound(giving(Int64, scalars.scalar_get_sff_value))
count_bits_cnt_same_as_sign_bit = bound(giving(Int64, scalars.count_bits_cnt_same_as_sign_bit))
