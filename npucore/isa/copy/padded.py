"""`data_copy_pad`: rows of any length between global memory and the unified buffer."""

from functools import partial
from typing import NamedTuple

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Op, PaddingEffect
from npucore.contract.layout import whole_blocks
from npucore.contract.operands import POISON, Access, Pointer
from npucore.isa.copy.atomics import AtomicMode
from npucore.isa.copy.operands import (
    Bursts,
    bursts_fit,
    copy_path,
    fits,
    move,
    require_ends,
    require_one_type,
    rows,
)
from npucore.machine.core import Core
from npucore.numerics.dtypes import UNSIGNED_OF_SIZE, Array, DType

_NAME = "data_copy_pad"
_MAX_LENGTH = 2**21 - 1
_MAX_GAP = 2**32 - 1


class Padding(NamedTuple):
    """The elements to add on each side of a row, and their bits if the call gives a value."""

    left: int
    right: int
    bits: int | None


class _PadRegister:
    """The value from `set_pad_value`. Without that call its content is not to be relied on."""

    def __init__(self, core: Core) -> None:
        self.bits: int | None = None
        # The number that the bits were meant as, and where it was given.
        self.meant: tuple[Array, Site] | None = None


def data_copy_pad(
    core: Core, dst: Pointer, src: Pointer, bursts: Bursts, padding: Padding | None = None
) -> None:
    """Lengths and gaps in GM are in bytes. On chip, rows take whole blocks and gaps count them."""
    ends = (src.space, dst.space)
    if ends != ((Space.UB, Space.GM) if padding is None else (Space.GM, Space.UB)):
        if set(ends) == {Space.GM, Space.L1}:
            core.unsupported("data_copy_pad between GM and L1", lambda chip: False)
        core.fail(
            Kind.BAD_PARAMETER,
            f"data_copy_pad {'without' if padding is None else 'with'} pad_params cannot go "
            f"from {src.space} to {dst.space}",
            "it goes from GM to UB with pad_params, and from UB to GM without",
        )
    pipe = core.path(_NAME, *ends)
    if pipe is None:
        return
    require_one_type(core, _NAME, dst, src)
    if not bursts_fit(core, _NAME, bursts, _MAX_LENGTH, _MAX_GAP):
        return
    count, length, src_gap, dst_gap = bursts
    if length % src.element.size:
        core.report(
            Kind.MISALIGNED,
            f"data_copy_pad has block_len {length}, which splits an element of {src.element}",
            f"block_len is in bytes: multiply the number of elements by {src.element.size}",
        )
    if not count or length < src.element.size:
        return
    if padding is not None:
        _copy_in(core, pipe, dst, rows(src, count, length, length + src_gap), dst_gap, padding)
        return
    read = rows(src, count, length, whole_blocks(length) + src_gap * BLOCK_BYTES)
    write = rows(dst, count, length, length + dst_gap)
    core.state(AtomicMode).issue(_NAME, pipe, Flow.COPY, move, (read,), (write,))


def data_copy_pad_nd2nz(core: Core, dst: Pointer, src: Pointer) -> None:
    """From UB to L1 as NZ. Where it exists, it is always a message to the cube core."""
    require_ends(core, "data_copy_pad with Nd2NzParams", dst, src, "UB", "L1")
    if copy_path(core, _NAME, dst, src) is not None:
        core.unsupported("data_copy_pad on a direct path from UB to L1", lambda chip: False)


def set_pad_value(core: Core, value: Array) -> None:
    """Set the padding of later copies that give none. `value` is an array without axes."""
    register = core.state(_PadRegister)
    register.bits = int(value.view(UNSIGNED_OF_SIZE[value.itemsize].numpy))
    register.meant = (value, core.site)


def _copy_in(
    core: Core, pipe: Pipe, dst: Pointer, read: Access, gap: int, padding: Padding
) -> None:
    size = dst.element.size
    if not (
        fits(core, _NAME, "left_padding", padding.left, BLOCK_BYTES // size)
        and fits(core, _NAME, "right_padding", padding.right, BLOCK_BYTES // size)
    ):
        return
    count, width = read.shape
    start, stop = padding.left * size, (padding.left + width) * size
    end = whole_blocks(stop + padding.right * size)
    pitch = end + gap * BLOCK_BYTES

    def columns(first: int, last: int) -> Access:
        # Only the row's own start has to lie on a block.
        return rows(dst.moved(first), count, last - first, pitch, 1 if first else 0)

    data = columns(start, stop)
    margins = tuple(columns(*edges) for edges in ((0, start), (stop, end)) if edges[0] < edges[1])
    value = _pad_value(core, dst.element, padding)
    if not (padding.left or padding.right):
        core.issue(_NAME, pipe, Flow.COPY, _pad_with_first, (read,), (data, *margins))
    elif value is not None:
        core.issue(_NAME, pipe, Flow.COPY, partial(_pad_with, value), (read,), (data, *margins))
    else:
        # Arbitrary padding is not data, so observers are not told that it was written.
        _check_unlisted(core, dst, columns(0, end), data, listed_start=not start)
        effect = PaddingEffect(partial(_pad_with_poison, margins), margins)
        core.issue(_NAME, pipe, Flow.COPY, effect, (read,), (data,))


def _check_unlisted(
    core: Core, dst: Pointer, whole: Access, data: Access, *, listed_start: bool
) -> None:
    """Report the faults that lie in the padding alone."""
    if data.in_bounds and not whole.in_bounds:
        core.report(
            Kind.OUT_OF_BOUNDS,
            f"data_copy_pad writes padding outside {dst.region.name}",
            "make the buffer large enough for the padded rows",
        )
    if not listed_start and whole.start % whole.alignment:
        core.report(
            Kind.MISALIGNED,
            f"data_copy_pad writes {dst.region.describe(whole.start)}, at an address that is "
            f"no multiple of {whole.alignment} bytes",
            "start the padded row on a block",
        )


def _pad_value(core: Core, element: DType, padding: Padding) -> Array | None:
    """The element that fills the margins, or None if it is arbitrary."""
    register, bits = core.state(_PadRegister), padding.bits
    if bits is None:
        bits = register.bits
    elif register.bits is not None:
        register.bits, register.meant = bits, None  # the call's value goes through the register
    if bits is None or not (padding.left or padding.right):
        return None
    bits %= 1 << 8 * element.size
    value = np.array(bits, UNSIGNED_OF_SIZE[element.size].numpy).view(element.numpy)
    if bits and element.size == 8:
        core.report(
            Kind.BAD_PARAMETER,
            f"data_copy_pad can pad {element} only with 0, not with {value}",
            "pad with 0, then write the value that you need",
        )
    elif register.meant is not None:
        meant, site = register.meant
        if meant.dtype != value.dtype and float(meant) != float(value):
            core.report(
                Kind.NOT_PORTABLE,
                f"set_pad_value was given the {meant.dtype} {meant}, whose bits pad this "
                f"{element} tensor with {value}",
                "give the value in DataCopyPadExtParams, with is_pad=True",
                locations=[core.locate(), core.locate(site, note="value set here")],
            )
    return value


def _pad_with(value: Array, source: Array, data: Array, *margins: Array) -> None:
    data[...] = source
    for margin in margins:
        margin[...] = value


def _pad_with_first(source: Array, data: Array, *margins: Array) -> None:
    _pad_with(source[:, :1], source, data, *margins)


def _pad_with_poison(margins: tuple[Access, ...], source: Array, data: Array) -> None:
    data[...] = source
    for margin in margins:
        count, width = margin.shape
        poison = np.full((count, width * margin.element.size), POISON, np.uint8)
        margin.store(poison.view(margin.element.numpy))


OPS = (
    Op(_NAME, data_copy_pad),
    Op("data_copy_pad_nd2nz", data_copy_pad_nd2nz),
    Op("set_pad_value", set_pad_value),
)
