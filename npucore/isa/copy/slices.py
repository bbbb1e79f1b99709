"""`data_copy` of evenly spaced slices of an array with several axes."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, NoReturn

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.copy.atomics import AtomicMode
from npucore.isa.copy.operands import MAX_BURSTS, fits, require_ends, require_one_type
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array

_NAME = "data_copy_slices"
_MAX_AXES = 8
# The routine lists the start of every row in an array of this length.
_MAX_ROWS = 1536
_MAX_GAP = 0xFFFF


class Slice(NamedTuple):
    """One axis, in elements. The end is included, and `stride` is the gap between pieces.

    A piece is `burst_len` blocks on the innermost axis, which comes first, and one row on others.
    """

    start_index: int
    end_index: int
    stride: int
    burst_len: int
    shape_value: int


def data_copy_slices(
    core: Core, dst: Pointer, src: Pointer, dst_axes: Sequence[Slice], src_axes: Sequence[Slice]
) -> None:
    other = "UB" if src.space is Space.GM else "GM"
    require_ends(core, "data_copy with SliceInfo", dst, src, "GM UB", other)
    pipe = core.path("data_copy", src.space, dst.space)
    if pipe is None:
        return
    require_one_type(core, _NAME, dst, src)
    read, write = _selected(core, src, src_axes), _selected(core, dst, dst_axes)
    if read.shape[-2:] != write.shape[-2:] or prod(read.shape) != prod(write.shape):
        _refuse(core, f"selects the shape {read.shape} of src but {write.shape} of dst")
    far, near = (src_axes, dst_axes) if src.space is Space.GM else (dst_axes, src_axes)
    if not _routine_copes(core, read.shape, far[0].stride * src.element.size, near[0].stride):
        return
    if any(axis.start_index == axis.end_index for axis in (*src_axes, *dst_axes)):
        core.report(
            Kind.NOT_PORTABLE,
            "the reference asks each SliceInfo for a start_index below its end_index",
            "leave out an axis of which one row is copied, and start the tensor at that row",
        )
    flow = Flow.COPY if read.shape == write.shape else Flow.REARRANGE
    issue = core.state(AtomicMode).issue if dst.space is Space.GM else core.issue
    issue("data_copy", pipe, flow, _move_in_order, (read,), (write,))


def _routine_copes(core: Core, shape: tuple[int, ...], gap: int, gap_in_ub: int) -> bool:
    """The library makes one copy for each row, of pieces that are `gap` bytes apart in GM."""
    name, pieces, uneven = "data_copy with SliceInfo", shape[-2], gap % BLOCK_BYTES
    if uneven and pieces > (1 if gap_in_ub else 2) and not core.launch.chip.has("data_copy_pad"):
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} runs here as documented, but on {core.launch.soc.name} Ascend C's routine "
            "misplaces the pieces if their gap in GM is no multiple of 32 bytes",
            "copy each piece with a call of its own",
        )
    unit = "gap in bytes" if uneven else "gap in blocks"
    return (
        fits(core, name, "number of rows", prod(shape[:-2]), _MAX_ROWS)
        and fits(core, name, "number of pieces in a row", pieces, MAX_BURSTS)
        and (pieces < 2 or fits(core, name, unit, gap if uneven else gap // BLOCK_BYTES, _MAX_GAP))
    )


def _selected(core: Core, pointer: Pointer, axes: Sequence[Slice]) -> Access:
    """The pieces, outermost axis first."""
    if not 1 <= len(axes) <= _MAX_AXES:
        _refuse(core, f"takes 1 to {_MAX_AXES} axes, not {len(axes)}")
    size = pointer.element.size
    burst = axes[0].burst_len * BLOCK_BYTES // size
    shape, strides, start, pitch = [burst], [size], 0, size
    for number, axis in enumerate(axes):
        if min(axis) < 0 or not axis.start_index <= axis.end_index <= axis.shape_value:
            _refuse(core, f"needs 0 <= start_index <= end_index <= shape_value, unlike {axis}")
        if axis.burst_len < 1 or (number and axis.burst_len != 1):
            _refuse(core, f"cannot take burst_len {axis.burst_len} on axis {number}")
        step = (1 if number else burst) + axis.stride
        count, rest = divmod(axis.end_index - axis.start_index + 1 + axis.stride, step)
        if rest and not number:
            _refuse(core, f"needs end_index at the last element of a burst, unlike {axis}")
        if pointer.space is Space.UB and count > 1 and step * pitch % BLOCK_BYTES:
            core.report(
                Kind.MISALIGNED,
                f"data_copy has slices in UB that start {step * pitch} bytes apart",
                "make the gaps and rows in UB multiples of 32 bytes",
            )
        shape.insert(0, count)
        strides.insert(0, step * pitch)
        start += axis.start_index * pitch
        pitch *= axis.shape_value
    return pointer.moved(start).strided(tuple(shape), tuple(strides))


def _refuse(core: Core, reason: str) -> NoReturn:
    core.fail(
        Kind.BAD_PARAMETER,
        f"data_copy with SliceInfo {reason}",
        "list the innermost axis first; only its burst_len counts blocks, and the others' is 1",
    )


def _move_in_order(source: Array, destination: Array) -> None:
    destination[...] = np.reshape(source, destination.shape)


OPS = (Op(_NAME, data_copy_slices),)
