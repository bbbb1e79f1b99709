"""pyasc's ways to say which elements a vector call works on, translated for the instructions."""

from dataclasses import dataclass
from functools import lru_cache
from operator import index
from typing import Any, SupportsIndex

import numpy as np

from npucore.contract.operands import Pointer
from npucore.isa.vector.addressing import Form, Repeats, Stride

__all__ = ["BinaryRepeatParams", "UnaryRepeatParams"]

# Making a named tuple takes several times as long as finding one.
_stride = lru_cache(maxsize=256)(Stride)


@dataclass
class UnaryRepeatParams:
    """The strides of a call with one source, in blocks of 32 bytes."""

    dst_blk_stride: SupportsIndex = 1
    src_blk_stride: SupportsIndex = 1
    dst_rep_stride: SupportsIndex = 8
    src_rep_stride: SupportsIndex = 8


@dataclass
class BinaryRepeatParams:
    """The strides of a call with two sources, in blocks of 32 bytes."""

    dst_blk_stride: SupportsIndex = 1
    src0_blk_stride: SupportsIndex = 1
    src1_blk_stride: SupportsIndex = 1
    dst_rep_stride: SupportsIndex = 8
    src0_rep_stride: SupportsIndex = 8
    src1_rep_stride: SupportsIndex = 8


def integer(call: str, parameter: str, value: Any) -> int:
    """A run-time integer as a Python int, or a TypeError that names the call."""
    try:
        return index(value)
    except TypeError:
        raise wrong_type(call, parameter, "an integer", value) from None


def wrong_type(call: str, parameter: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"asc.{call}: {parameter} must be {wanted}, not {type(value).__name__}")


def require_tensors(call: str, **tensors: object) -> None:
    for parameter, tensor in tensors.items():
        if not isinstance(tensor, Pointer):
            raise wrong_type(call, parameter, "a LocalTensor", tensor)


def repeats(call: str, mask: Any, repeat_times: Any, is_set_mask: object = True) -> Repeats:
    """The mask form (`mask` is an integer) or the bit-mask form (a list of 64-bit words)."""
    times = integer(call, "repeat_times", repeat_times)
    if is_set_mask is not True and not isinstance(is_set_mask, int | np.integer | np.bool_):
        raise wrong_type(call, "is_set_mask", "True or False", is_set_mask)
    lanes: int | tuple[int, int]
    if not isinstance(mask, list | tuple):
        lanes = integer(call, "mask", mask)
    elif len(mask) in (1, 2):
        low, high, *_ = (
            *[integer(call, "each word of mask", word) for word in mask],
            0,
        )
        lanes = (low, high)
    else:
        raise TypeError(f"asc.{call}: a bit mask has one or two words, not {len(mask)}")
    return Repeats(lanes if is_set_mask else None, times)


def stride(call: str, block: Any, repeat: Any) -> Stride:
    if type(block) is not int or type(repeat) is not int:
        block = integer(call, "a block stride", block)
        repeat = integer(call, "a repeat stride", repeat)
    return _stride(block, repeat)


def strides(call: str, params: Any, kind: type[Any]) -> tuple[Stride, ...]:
    """The destination's stride and then each source's, from `params` of class `kind`."""
    if not isinstance(params, kind):
        raise wrong_type(call, "repeat_params", f"a {kind.__name__}", params)
    dst = stride(call, params.dst_blk_stride, params.dst_rep_stride)
    if kind is UnaryRepeatParams:
        return dst, stride(call, params.src_blk_stride, params.src_rep_stride)
    return (
        dst,
        stride(call, params.src0_blk_stride, params.src0_rep_stride),
        stride(call, params.src1_blk_stride, params.src1_rep_stride),
    )


def form_and_strides(
    call: str, kind: type, args: tuple[Any, ...], kwargs: dict[str, Any], bare_count: bool = False
) -> tuple[Form, tuple[Stride, ...]]:
    """Translate `count`, or `mask, repeat_times, repeat_params`, after a call's operands.

    The count form has no strides. With `bare_count`, it has no is_set_mask either.
    """
    if len(args) + len(kwargs) == 1 and (args or "count" in kwargs):
        return integer(call, "count", args[0] if args else kwargs["count"]), ()
    if len(args) == 3 and not kwargs:
        return repeats(call, args[0], args[1]), strides(call, args[2], kind)
    given = bind(call, ("repeat_params",), args, kwargs)
    if "count" in given:
        if bare_count:
            raise TypeError(f"asc.{call} takes is_set_mask with a mask, not with a count")
        return integer(call, "count", given["count"]), ()
    form = repeats(call, given["mask"], given["repeat_times"], given.get("is_set_mask", True))
    return form, strides(call, given["repeat_params"], kind)


def bind(
    call: str,
    stride_names: tuple[str, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> dict[str, Any]:
    """Name the arguments of the count form or of the mask forms. Both may end in is_set_mask."""
    masked = ("mask", "repeat_times", *stride_names)
    for required in (("count",), masked):
        given = dict(zip((*required, "is_set_mask"), args, strict=False), **kwargs)
        if (
            len(given) == len(args) + len(kwargs)
            and given.keys() - {"is_set_mask"} == {*required}
            # Or `mask, repeat_times` without strides would pass for a count form.
            and (required is masked or isinstance(given.get("is_set_mask", True), bool))
        ):
            return given
    got = ", ".join([type(value).__name__ for value in args] + [f"{key}=" for key in kwargs])
    raise TypeError(
        f"asc.{call} takes, after its operands, (count) or ({', '.join(masked)}[, is_set_mask]); "
        f"it got ({got})"
    )
