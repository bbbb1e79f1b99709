"""pyasc's lane-wise calls and mask calls, and the argument forms that all vector calls share."""

from functools import wraps
from typing import Annotated

from npucore.asc._binder import Call, Function, bound
from npucore.asc._conversions import Flag, MisfitError, mutable
from npucore.ascendc import vector
from npucore.ascendc.enums import MaskMode
from npucore.ascendc.kernel import not_portable
from npucore.ascendc.vector import CountUnderMask, Repeats
from npucore.contract.operands import Immediate, Operand, Pointer
from npucore.numerics.dtypes import DType

__all__ = [
    "BinaryRepeatParams",
    "UnaryRepeatParams",
    "abs",
    "add",
    "add_relu",
    "adds",
    "axpy",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "div",
    "duplicate",
    "exp",
    "fused_mul_add",
    "fused_mul_add_relu",
    "leaky_relu",
    "ln",
    "max",
    "maxs",
    "min",
    "mins",
    "mul",
    "mul_add_dst",
    "muls",
    "reciprocal",
    "relu",
    "reset_mask",
    "rsqrt",
    "set_mask_count",
    "set_mask_norm",
    "set_vector_mask",
    "shift_left",
    "shift_right",
    "sqrt",
    "sub",
    "sub_relu",
]

UnaryRepeatParams = mutable(vector.UnaryRepeatParams)
BinaryRepeatParams = mutable(vector.BinaryRepeatParams)


def _two_words(words: tuple[int, ...]) -> tuple[int, ...]:
    if len(words) not in (1, 2):
        raise MisfitError(f"must have one or two words, not {len(words)}")
    return (*words, 0)[:2]


# The number of leading lanes, or one bit per lane in 64-bit words.
Mask = int | Annotated[tuple[int, ...], _two_words]
# An op's `form`, as a count alone.
COUNT = ("count", int)


def repeats(
    mask: Mask, times: int, params: vector.RepeatParams | None = None, is_set_mask: bool = True
) -> Repeats:
    # This takes half the time of `Repeats(...)`.
    return tuple.__new__(Repeats, (mask if is_set_mask else None, times, params))


def unary_repeats(
    mask: Mask, repeat_times: int, repeat_params: vector.UnaryRepeatParams, is_set_mask: bool = True
) -> Repeats:
    return repeats(mask, repeat_times, repeat_params, is_set_mask)


def binary_repeats(
    mask: Mask,
    repeat_times: int,
    repeat_params: vector.BinaryRepeatParams,
    is_set_mask: bool = True,
) -> Repeats:
    return repeats(mask, repeat_times, repeat_params, is_set_mask)


def _two_forms(op: Function, counted: Function, masked: Function) -> Call:
    params = masked.__annotations__["repeat_params"].__name__
    doc = (
        f"In each lane, `{op.__doc__}`.\n\nAfter the operands give `count`, or `mask, "
        f"repeat_times, repeat_params, is_set_mask=True` with a {params}."
    )
    # A scalar has the type of src, which for axpy is not that of dst.
    changes = {"form": COUNT} if counted is op else {}
    call = bound(counted, op.__name__, doc, like="src", **changes)
    call.form(op, like="src", form=masked)
    return call


def _unary(op: vector.Unary) -> Call:
    return _two_forms(op, op, unary_repeats)


def binary(op: vector.Binary) -> Call:
    # pyasc accepts is_set_mask with a count here, and drops it.
    def counted(
        dst: Pointer, src0: Pointer, src1: Pointer, count: int, is_set_mask: Flag = True
    ) -> None:
        op(dst, src0, src1, count)

    return _two_forms(op, counted, binary_repeats)


def _with_scalar(op: vector.WithScalar) -> Call:
    def counted(
        dst: Pointer, src: Pointer, scalar: Immediate, count: int, is_set_mask: Flag = True
    ) -> None:
        op(dst, src, scalar, count if is_set_mask else CountUnderMask(count))

    return _two_forms(op, counted, unary_repeats)


@wraps(vector.mul_add_dst)
def _mul_add_dst(dst: Operand, src0: Operand, src1: Operand, form: vector.Form) -> None:
    vector.mul_add_dst(dst, src0, src1, form)
    if dst.element is not src0.element:
        not_portable(
            f"pyasc rejects mul_add_dst from {src0.element} to {dst.element}, though the card "
            "has it",
            f"cast the sources to {dst.element} first",
        )


abs = _unary(vector.abs)
exp = _unary(vector.exp)
ln = _unary(vector.ln)
reciprocal = _unary(vector.reciprocal)
relu = _unary(vector.relu)
rsqrt = _unary(vector.rsqrt)
sqrt = _unary(vector.sqrt)
bitwise_not = _unary(vector.bitwise_not)

add = binary(vector.add)
sub = binary(vector.sub)
mul = binary(vector.mul)
div = binary(vector.div)
max = binary(vector.max)
min = binary(vector.min)
add_relu = binary(vector.add_relu)
sub_relu = binary(vector.sub_relu)
bitwise_and = binary(vector.bitwise_and)
bitwise_or = binary(vector.bitwise_or)
fused_mul_add = binary(vector.fused_mul_add)
fused_mul_add_relu = binary(vector.fused_mul_add_relu)
mul_add_dst = binary(_mul_add_dst)

adds = _with_scalar(vector.adds)
muls = _with_scalar(vector.muls)
maxs = _with_scalar(vector.maxs)
mins = _with_scalar(vector.mins)
leaky_relu = _with_scalar(vector.leaky_relu)
shift_left = _with_scalar(vector.shift_left)
shift_right = _with_scalar(vector.shift_right)
# Its count form has no is_set_mask.
axpy = _two_forms(vector.axpy, vector.axpy, unary_repeats)


@bound
def duplicate(dst: Pointer, scalar: Immediate, count: int, is_set_mask: Flag = True) -> None:
    """Write `scalar` to each lane.

    After it give `count`, or `mask, repeat_times, dst_block_stride, dst_repeat_stride,
    is_set_mask=True`.
    """
    # pyasc accepts is_set_mask with a count here, and drops it.
    vector.duplicate(dst, scalar, count)


@duplicate.form
def _duplicate_masked(
    dst: Pointer,
    scalar: Immediate,
    mask: Mask,
    repeat_times: int,
    dst_block_stride: int,
    dst_repeat_stride: int,
    is_set_mask: bool = True,
) -> None:
    stride = vector.Stride(dst_block_stride, dst_repeat_stride)
    vector.duplicate(dst, scalar, repeats(mask, repeat_times, stride, is_set_mask))


@bound
def set_vector_mask(length: int, /, *, dtype: DType, mode: MaskMode) -> None:
    """Set the mask for calls with `is_set_mask=False`, from `length` or `mask_high, mask_low`.

    `mode` says how to read `length`; set_mask_count and set_mask_norm switch the core's mode.
    """
    vector.set_vector_mask(length, dtype, mode)


@set_vector_mask.form
def _set_mask_words(mask_high: int, mask_low: int, /, *, dtype: DType, mode: MaskMode) -> None:
    vector.set_vector_mask((mask_low, mask_high), dtype, mode)


reset_mask = bound(vector.reset_mask)
set_mask_count = bound(vector.set_mask_count)
set_mask_norm = bound(vector.set_mask_norm)
