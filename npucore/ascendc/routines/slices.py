"""`data_copy` of evenly spaced slices of an array with several axes."""

from math import prod
from typing import NamedTuple, NoReturn

import numpy as np

from npucore.ascendc.tensors import Tensor
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Operand, Span
from npucore.isa.copy.atomics import store
from npucore.isa.fields import MAX_UINT12, MAX_UINT16, fits
from npucore.isa.operands import require_copied_type, require_ends
from npucore.machine.core import current_core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import Array

_NAME, _OP = "data_copy", "data_copy_slices"
_CALL = "[[data_copy]] with SliceInfo"
_MAX_AXES = 8
# The routine lists the start of every row in an array of this length.
_MAX_ROWS = 1536


class SliceInfo(NamedTuple):
    """One axis, in elements. The end is included, and `stride` is the gap between pieces.

    A piece is `burst_len` blocks on the innermost axis, which comes first, and one row on others.
    """

    start_index: int = 0
    end_index: int = BLOCK_BYTES - 1
    stride: int = 0
    burst_len: int = BLOCK_BYTES
    shape_value: int = 0


Axes = tuple[SliceInfo, ...]


def data_copy_slices(
    dst: Tensor, src: Tensor, dst_axes: Axes, src_axes: Axes, dim_value: int
) -> None:
    """Copy slices of `dim_value` axes. A `shape_value` of 0 stands for the tensor's own shape."""
    if not 0 < dim_value == len(dst_axes) == len(src_axes):
        current_core().refuse(
            f"[[data_copy]] has [[dim_value]] {dim_value}, but {len(dst_axes)} slices for dst "
            f"and {len(src_axes)} for src",
            "give one SliceInfo per axis on each side",
        )
    # The source's first slice decides for both sides where the lengths come from.
    if not src_axes[0].shape_value:
        dst_axes, src_axes = _with_shape(dst, dst_axes), _with_shape(src, src_axes)
    _copy(dst, src, dst_axes, src_axes)


def _with_shape(tensor: Tensor, axes: Axes) -> Axes:
    lengths = tensor.shape_info.dims
    if len(lengths) < len(axes):
        current_core().refuse(
            f"[[data_copy]] slices {len(axes)} axes of a tensor whose shape has {len(lengths)}",
            "give each SliceInfo a [[shape_value]], or call [[set_shape_info]] on both tensors",
        )
    return tuple(axis._replace(shape_value=n) for axis, n in zip(axes, lengths, strict=False))


@instruction(_OP)
def _copy(core: Decoder, dst: Operand, src: Operand, dst_axes: Axes, src_axes: Axes) -> None:
    """Copy the selected pieces of `src`, in order, to those of `dst`."""
    require_ends(core, _CALL, dst, src, "GM UB", "UB" if src.space is Space.GM else "GM")
    pipe = core.path(_NAME, src.space, dst.space)
    if pipe is None:
        return
    require_copied_type(core, _OP, dst, src)
    read, write = _selected(core, src, src_axes), _selected(core, dst, dst_axes)
    if read.shape[-2:] != write.shape[-2:] or prod(read.shape) != prod(write.shape):
        _refuse(core, f"selects the shape {read.shape} of src but {write.shape} of dst")
    far, near = (src_axes, dst_axes) if src.space is Space.GM else (dst_axes, src_axes)
    if not _fits_routine(core, read.shape, far[0].stride * src.element.size, near[0].stride):
        return
    if any(axis.start_index == axis.end_index for axis in (*src_axes, *dst_axes)):
        core.report(
            Kind.NOT_PORTABLE,
            "the reference asks each SliceInfo for a [[start_index]] below its [[end_index]]",
            "leave out an axis of which one row is copied, and start the tensor at that row",
        )
    flow = Flow.COPY if read.shape == write.shape else Flow.REARRANGE
    store(core, _NAME, pipe, flow, _move_in_order, (read,), write)


def _fits_routine(core: Decoder, shape: tuple[int, ...], gap: int, gap_in_ub: int) -> bool:
    """The library makes one copy for each row, of pieces that are `gap` bytes apart in GM."""
    pieces, uneven = shape[-2], gap % BLOCK_BYTES
    if uneven and pieces > (1 if gap_in_ub else 2) and not core.chip.has("data_copy_pad"):
        core.report(
            Kind.NOT_PORTABLE,
            f"{_CALL} runs here as documented, but on {core.chip.soc.name} Ascend C's routine "
            "misplaces the pieces if their gap in GM is no multiple of 32 bytes",
            "copy each piece with a call of its own",
        )
    what, units = ("gap in bytes", gap) if uneven else ("gap in blocks", gap // BLOCK_BYTES)
    return (
        fits(core, _NAME, "number of rows", prod(shape[:-2]), _MAX_ROWS)
        and fits(core, _NAME, "number of pieces in a row", pieces, MAX_UINT12)
        and (pieces < 2 or fits(core, _NAME, what, units, MAX_UINT16))
    )


def _selected(core: Decoder, tensor: Operand, axes: Axes) -> Span:
    """The pieces, outermost axis first."""
    if not 1 <= len(axes) <= _MAX_AXES:
        _refuse(core, f"takes 1 to {_MAX_AXES} axes, not {len(axes)}")
    size = tensor.element.size
    burst = axes[0].burst_len * BLOCK_BYTES // size
    shape, strides, start, pitch = [burst], [size], 0, size
    for number, axis in enumerate(axes):
        if min(axis) < 0 or not axis.start_index <= axis.end_index <= axis.shape_value:
            order = "0 <= [[start_index]] <= [[end_index]] <= [[shape_value]]"
            _refuse(core, f"needs {order}, unlike {axis}")
        if axis.burst_len < 1 or (number and axis.burst_len != 1):
            _refuse(core, f"cannot take [[burst_len]] {axis.burst_len} on axis {number}")
        step = (1 if number else burst) + axis.stride
        count, rest = divmod(axis.end_index - axis.start_index + 1 + axis.stride, step)
        if rest and not number:
            _refuse(core, f"needs [[end_index]] at the last element of a burst, unlike {axis}")
        if tensor.space is Space.UB and count > 1 and step * pitch % BLOCK_BYTES:
            core.report(
                Kind.MISALIGNED,
                f"[[data_copy]] has slices in UB that start {step * pitch} bytes apart",
                "make the gaps and rows in UB multiples of 32 bytes",
            )
        shape.insert(0, count)
        strides.insert(0, step * pitch)
        start += axis.start_index * pitch
        pitch *= axis.shape_value
    return tensor.moved(start).strided(tuple(shape), tuple(strides))


def _refuse(core: Decoder, reason: str) -> NoReturn:
    core.refuse(
        f"{_CALL} {reason}",
        "list the innermost axis first; only its [[burst_len]] counts blocks, and the others' is 1",
    )


def _move_in_order(source: Array, destination: Array) -> None:
    destination[...] = np.reshape(source, destination.shape)
