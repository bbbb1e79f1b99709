"""`data_copy_pad`: rows of any length between global memory and the unified buffer."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow, PaddingEffect
from npucore.contract.layout import whole_blocks
from npucore.contract.operands import POISON, Access, Operand, Span
from npucore.isa.copy.atomics import store
from npucore.isa.copy.bursts import BURST_RANGES, DataCopyParams
from npucore.isa.copy.paths import copy_path
from npucore.isa.fields import MAX_UINT32, Bits, fields_fit
from npucore.isa.operands import move, require_copied_type, require_ends, rows
from npucore.machine.context import RegisterValue
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import Array, DType

_NAME = "data_copy_pad"
_RANGES = BURST_RANGES | {
    "block_len": 2**21 - 1,
    "src_stride": MAX_UINT32,
    "dst_stride": MAX_UINT32,
}


class DataCopyExtParams(NamedTuple):
    """Rows of `block_len` bytes. A gap is in bytes in GM, and in blocks of 32 bytes on chip."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    # Reserved: the hardware never sees it.
    rsv: int = 0


class DataCopyPadParams(NamedTuple):
    """The elements to add on each side of a row. `padding_value` is a bit pattern."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0


@dataclass(frozen=True)
class _PadValue(RegisterValue):
    # None before `set_pad_value`. Until then, a kernel cannot rely on the register.
    bits: Bits | None = None
    # Where `set_pad_value` gave the bits, unless a copy has replaced them.
    site: Site | None = None


@instruction("set_pad_value")
def set_pad_value(core: Decoder, bits: Bits) -> None:
    """Set the padding of later copies that give none."""
    core.write(_PadValue(bits, core.site))


@instruction(_NAME)
def data_copy_pad(
    core: Decoder,
    dst: Operand,
    src: Operand,
    params: DataCopyExtParams | DataCopyParams,
    padding: DataCopyPadParams | None = None,
) -> None:
    """Copy rows of any length: in, padded to whole blocks, or out, to the exact byte."""
    # The short struct has narrower fields than the instruction.
    short = isinstance(params, DataCopyParams)
    if short and not fields_fit(core, _NAME, params, BURST_RANGES, " in a DataCopyParams"):
        return
    _require_direction(core, dst, src, padded=padding is not None)
    pipe = core.path(_NAME, src.space, dst.space)
    if pipe is None:
        return
    require_copied_type(core, _NAME, dst, src)
    if not fields_fit(core, _NAME, params, _RANGES):
        return
    count, length, src_gap, dst_gap = params[:4]
    if length % src.element.size:
        core.report(
            Kind.MISALIGNED,
            f"[[{_NAME}]] has [[block_len]] {length}, which splits an element of {src.element}",
            f"[[block_len]] is in bytes: multiply the number of elements by {src.element.size}",
        )
    if not count or length < src.element.size:
        return
    if padding is None:
        read = rows(src, count, length, whole_blocks(length) + src_gap * BLOCK_BYTES)
        write = rows(dst, count, length, length + dst_gap)
        store(core, _NAME, pipe, Flow.COPY, move, (read,), write)
    else:
        _copy_in(core, pipe, dst, rows(src, count, length, length + src_gap), dst_gap, padding)


@instruction("data_copy_pad_nd2nz")
def data_copy_pad_nd2nz(core: Decoder, dst: Operand, src: Operand) -> None:
    """From UB to L1 as NZ. Where it exists, it is always a message to the cube core."""
    require_ends(core, f"[[{_NAME}]] with Nd2NzParams", dst, src, "UB", "L1")
    if copy_path(core, _NAME, dst, src) is not None:
        core.unsupported(f"[[{_NAME}]] on a direct path from UB to L1", lambda chip: False)


def _require_direction(core: Decoder, dst: Operand, src: Operand, *, padded: bool) -> None:
    ends = (src.space, dst.space)
    if set(ends) == {Space.GM, Space.L1}:
        core.unsupported(f"[[{_NAME}]] between GM and L1", lambda chip: False)
    if ends != ((Space.GM, Space.UB) if padded else (Space.UB, Space.GM)):
        core.refuse(
            f"[[{_NAME}]] {'with' if padded else 'without'} [[pad_params]] cannot go "
            f"from {src.space} to {dst.space}",
            "it goes from GM to UB with [[pad_params]], and from UB to GM without",
        )


def _copy_in(
    core: Decoder, pipe: Pipe, dst: Operand, read: Span, gap: int, padding: DataCopyPadParams
) -> None:
    size, left, right = dst.element.size, padding.left_padding, padding.right_padding
    ranges = dict.fromkeys(("left_padding", "right_padding"), BLOCK_BYTES // size)
    if not fields_fit(core, _NAME, padding, ranges):
        return
    count, width = read.shape
    start, stop = left * size, (left + width) * size
    end = whole_blocks(stop + right * size)

    def columns(first: int, last: int) -> Span:
        # Only the row's own start has to lie on a block.
        return rows(dst.moved(first), count, last - first, end + gap * BLOCK_BYTES, min(first, 1))

    data = columns(start, stop)
    margins = [columns(*edges) for edges in ((0, start), (stop, end)) if edges[0] < edges[1]]
    setting = _pad_setting(core, padding)
    if not (left or right):
        effect = _pad_with_first if margins else move
        core.issue(_NAME, pipe, Flow.COPY, effect, (read,), (data, *margins))
    elif setting.bits is not None:
        effect = partial(_pad_with, _pad_element(core, setting.bits, setting.site, dst.element))
        core.issue(_NAME, pipe, Flow.COPY, effect, (read,), (data, *margins))
    else:
        # Arbitrary padding is not data, so observers are not told that it was written.
        core.then(_check_margins, columns(0, end), data)
        core.issue(_NAME, pipe, Flow.COPY, _arbitrary_padding, (read,), (data,), scalars=margins)


def _pad_setting(core: Decoder, padding: DataCopyPadParams) -> _PadValue:
    """The call's own value, which then replaces that of `set_pad_value`, or else the register's."""
    register = core.read(_PadValue)
    if not padding.is_pad:
        return register
    own = _PadValue(Bits.of(np.uint64(padding.padding_value % 2**64)))
    if register.bits is not None:
        core.write(own)
    return own


def _pad_element(core: Decoder, bits: Bits, set_at: Site | None, element: DType) -> Array:
    value, meant = bits.read_as(element), bits.value
    if element.size == 8 and any(bits.raw):
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{_NAME}]] can pad {element} only with 0, not with {value}",
            "pad with 0, then write the value that you need",
        )
    elif set_at and meant.dtype != value.dtype and float(meant) != float(value):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[set_pad_value]] was given the {meant.dtype} {meant}, whose bits pad this "
            f"{element} tensor with {value}",
            "give the value in DataCopyPadExtParams, and turn [[is_pad]] on",
            locations=[core.locate(), core.locate(set_at, note="value set here")],
        )
    return value


def _check_margins(core: Core, whole: Access, data: Access) -> None:
    """Report the faults that lie in the padding alone."""
    if data.in_bounds and not whole.in_bounds:
        core.report(
            Kind.OUT_OF_BOUNDS,
            f"[[{_NAME}]] writes padding outside {whole.region.name}",
            "make the buffer large enough for the padded rows",
        )
    if data.start != whole.start and whole.start % whole.alignment:
        core.report(
            Kind.MISALIGNED,
            f"[[{_NAME}]] writes {whole.region.describe(whole.start)}, at an address that is "
            f"no multiple of {whole.alignment} bytes",
            "start the padded row on a block",
        )


def _pad_with(value: Array, source: Array, data: Array, *margins: Array) -> None:
    data[...] = source
    for margin in margins:
        margin[...] = value


def _pad_with_first(source: Array, data: Array, *margins: Array) -> None:
    _pad_with(source[:, :1], source, data, *margins)


def _arbitrary_padding(core: Core, *margins: Access) -> Effect:
    def pad_with_poison(source: Array, data: Array) -> None:
        data[...] = source
        for margin in margins:
            count, width = margin.shape
            poison = np.full((count, width * margin.element.size), POISON, np.uint8)
            margin.store(poison.view(margin.element.numpy))

    return PaddingEffect(pad_with_poison, margins)
