"""Calls that scale as they convert."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from npucore.asc._overloads import overloaded
from npucore.asc._vector.calls import binary
from npucore.asc._vector.forms import UnaryRepeatParams, integer, repeats, strides, wrong_type
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.isa.convert.dequantize import TABLE_ENTRIES, Quantization, holds_table
from npucore.isa.vector.addressing import Form, Stride
from npucore.machine.core import current_core
from npucore.support.errors import UsageError

__all__ = ["VdeqInfo", "add_deq_relu", "cast_deq", "set_deq_scale"]

add_deq_relu = binary("add_deq_relu", "dst = max((src0 + src1) * scale, 0)")


@dataclass
class VdeqInfo:
    """A scale, an offset and a sign mode for each of the 16 lanes of a block."""

    scale: Sequence[float]
    offset: Sequence[int]
    sign_mode: Sequence[bool]

    def __post_init__(self) -> None:
        for field, values in vars(self).items():
            if not isinstance(values, Sized):
                raise wrong_type("VdeqInfo", field, "a list", values)
            if len(values) != TABLE_ENTRIES:
                raise UsageError(
                    f"asc.VdeqInfo: {field} needs {TABLE_ENTRIES} values, not {len(values)}"
                )


def _quantization(scale: Any, offset: Any, sign_mode: Any) -> Quantization:
    return Quantization(float(scale), integer("set_deq_scale", "offset", offset), bool(sign_mode))


@overloaded
def set_deq_scale(scale: float) -> None:
    """Set the scale of later conversions.

    `(scale)` serves int32 to float16. `(scale, offset, sign_mode)` serves int16 to bytes, as does
    `(vdeq, vdeq_info)`, which stores a table of 128 bytes in `vdeq`.
    """
    core = current_core()
    core.ops["set_deq_scale"](core, np.float16(scale))


@set_deq_scale.form
def _for_bytes(scale: float, offset: int, sign_mode: bool) -> None:
    core = current_core()
    core.ops["set_deq_scale"](core, _quantization(scale, offset, sign_mode))


@set_deq_scale.form
def _per_lane(vdeq: Pointer, vdeq_info: VdeqInfo) -> None:
    table = list(map(_quantization, vdeq_info.scale, vdeq_info.offset, vdeq_info.sign_mode))
    core = current_core()
    core.ops["set_deq_scale"](core, vdeq, table)


@overloaded
def cast_deq(
    dst: Pointer,
    src: Pointer,
    count: int,
    is_vec_deq: bool | None = None,
    half_block: bool | None = None,
) -> None:
    """Scale and convert each lane, as `set_deq_scale` has said.

    A block of int16 fills the first half of a block of bytes, or with `half_block` the second.
    Instead of `count`, give `mask, repeat_times, repeat_params, is_set_mask=True`.
    """
    _cast_deq(dst, src, int(count), (), is_vec_deq, half_block)


@cast_deq.form
def _masked(
    dst: Pointer,
    src: Pointer,
    mask: int | list[int] | tuple[int, ...],
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
    is_vec_deq: bool | None = None,
    half_block: bool | None = None,
) -> None:
    form = repeats("cast_deq", mask, repeat_times, is_set_mask)
    steps = strides("cast_deq", repeat_params, UnaryRepeatParams)
    _cast_deq(dst, src, form, steps, is_vec_deq, half_block)


def _cast_deq(
    dst: Pointer,
    src: Pointer,
    form: Form,
    steps: tuple[Stride, ...],
    is_vec_deq: bool | None,
    half_block: bool | None,
) -> None:
    core = current_core()
    per_lane = holds_table(core) if is_vec_deq is None else bool(is_vec_deq)
    if per_lane or is_vec_deq is not None or half_block is not None:
        core.report(
            Kind.NOT_PORTABLE,
            "pyasc 1.1.1 rejects cast_deq's is_vec_deq and half_block, and compiles both as False, "
            "so it cannot use a table of scales; npucore runs the call as it was meant",
            "leave both out, and use set_deq_scale(scale, offset, sign_mode)",
        )
    core.ops["cast_deq"](
        core, dst, src, form, steps, per_lane=per_lane, upper_half=bool(half_block)
    )
