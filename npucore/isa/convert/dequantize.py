"""Conversions that scale by the DEQSCALE register."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow
from npucore.contract.operands import Access, Operand, Pointer, Span
from npucore.isa.borrowing import clobber, use_reserved
from npucore.isa.operands import require_type, require_unified_buffer
from npucore.isa.scalar import set_value
from npucore.isa.vector.lanes import (
    REPEAT_BYTES,
    Form,
    Lanes,
    Repeats,
    Stride,
    checked_strides,
    element_offsets,
)
from npucore.isa.vector.lanewise import Formula, step
from npucore.isa.vector.masks import require_normal_mode, select_lanes
from npucore.isa.vector.overlap import byte_offsets, check_no_feeding
from npucore.machine.context import Context
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction, routine
from npucore.numerics.dtypes import FLOAT16, INT8, INT16, INT32, UINT8, UINT64, Array, DType
from npucore.numerics.rounding import convert

# One entry for each int16 of a block.
TABLE_ENTRIES = BLOCK_BYTES // INT16.size
_OFFSET_BIT, _SIGNED_BIT = 37, 46
_OFFSETS = range(-256, 256)
# Of a float32 scale, the hardware keeps the sign, the exponent and 10 bits of the mantissa.
_SCALE_BITS = 0xFFFFE000
_SET_BY: dict[type, str] = {
    np.float16: "[[set_deq_scale]]([[scale]])",
    np.uint64: "[[set_deq_scale]]([[scale]], [[offset]], [[sign_mode]])",
    Pointer: "[[set_deq_scale]]([[vdeq]], [[vdeq_info]])",
}

Setting = TypeVar("Setting")


class VdeqInfo(NamedTuple):
    """A scale, an offset and a sign mode for each of the 16 lanes of a block."""

    scale: Sequence[float]
    offset: Sequence[int]
    sign_mode: Sequence[bool]


class _Register:
    """It holds a scale, a word that turns an int16 into a byte, or a table of such words."""

    def __init__(self, core: Core) -> None:
        self.setting: np.float16 | np.uint64 | Pointer | None = None
        # The call that has replaced the setting with a word of its own, and that call's line.
        self.replaced_by: tuple[str, Site] | None = None


@routine("set_deq_scale", Pipe.V)
def set_deq_scale(core: Core, scale: float) -> None:
    """Set the scale of conversions from int32 to float16."""
    core.state(_Register).setting = np.float16(scale)


@routine("set_deq_scale", Pipe.V)
def set_deq_quantization(core: Core, scale: float, offset: int, sign_mode: bool) -> None:
    """Set how every int16 becomes a byte."""
    core.state(_Register).setting = np.uint64(_word(core, scale, offset, sign_mode))


@routine("set_deq_scale", Pipe.V)
def set_deq_table(core: Core, vdeq: Pointer, vdeq_info: VdeqInfo) -> None:
    """Set how each int16 of a block becomes a byte. The scalar unit stores that in `vdeq`."""
    words = list(map(partial(_word, core), *vdeq_info))
    require_type(core, "set_deq_scale", "[[vdeq]]", vdeq, UINT64)
    if vdeq.address % BLOCK_BYTES:
        core.report(
            Kind.MISALIGNED,
            f"[[set_deq_scale]] has its [[vdeq]] at {vdeq.region.describe(vdeq.offset)}, but the "
            "register holds only the address of a block",
            f"start [[vdeq]] at a multiple of {BLOCK_BYTES} bytes",
        )
    for position, word in enumerate(words):
        set_value(vdeq, position, word)
    core.state(_Register).setting = vdeq


def holds_scale_table(core: Core) -> bool:
    return isinstance(core.state(_Register).setting, Pointer)


def overwrite_scale(core: Context, name: str) -> None:
    """The library's routine `name` uses the register for a word of its own."""
    core.then(_overwrite, name)


def _overwrite(core: Core, name: str) -> None:
    register = core.state(_Register)
    if register.setting is not None:
        register.setting, register.replaced_by = None, (name, core.site)


def _word(core: Core, scale: float, offset: int, signed: bool) -> int:
    if offset not in _OFFSETS:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[set_deq_scale]] has [[offset]] {offset}, outside {_OFFSETS[0]} to "
            f"{_OFFSETS[-1]}; the card keeps only its low 9 bits",
        )
    bits = int(np.float32(scale).view(np.uint32))
    return signed << _SIGNED_BIT | (offset & 0x1FF) << _OFFSET_BIT | bits


def _setting(core: Core, name: str, kind: type[Setting]) -> Setting:
    """What the register holds. End the launch unless that is of the `kind` which `name` needs."""
    register = core.state(_Register)
    if isinstance(register.setting, kind):
        return register.setting
    hint = f"call {_SET_BY[kind]} first"
    if register.setting is not None:
        last = next(call for known, call in _SET_BY.items() if isinstance(register.setting, known))
        core.refuse(f"[[{name}]] cannot use the scale that {last} left", hint)
    if register.replaced_by is None:
        core.fail(Kind.UNINITIALIZED, f"[[{name}]] uses a scale that this core has not set", hint)
    other, site = register.replaced_by
    core.fail(
        Kind.BAD_PARAMETER,
        f"[[{name}]] uses a scale that [[{other}]] has replaced with its own",
        f"call {_SET_BY[kind]} again after it",
        locations=[core.locate(), core.locate(site, note="replaced here")],
    )


def _scale(scale: np.float16, src: Array, out: Array) -> None:
    out[...] = src * np.float64(scale)


def _add_scale_relu(scale: np.float16, src0: Array, src1: Array, out: Array) -> None:
    scaled = (src0 + src1).astype(np.float32) * np.float32(scale)
    out[...] = np.maximum(scaled, 0) + 0  # turns -0 into +0


def scaling(name: str, compute: Effect = _scale, qualifier: str = "") -> Formula:
    """A lane-wise instruction whose scalar is the register's scale."""

    def bind(effect: Effect, core: Core) -> Effect:
        return partial(effect, _setting(core, name, np.float16))

    return Formula(name, step(compute), converts=True, qualifier=qualifier, bind=bind)


@instruction("add_deq_relu", Pipe.V)
def add_deq_relu(core: Decoder, dst: Operand, src0: Operand, src1: Operand, form: Form) -> None:
    """dst = max((src0 + src1) * scale, 0)"""
    name, library = "add_deq_relu", core.chip.rules.vector_library
    formula, operands = scaling(name, _add_scale_relu), (dst, src0, src1)
    if not library.software_add_deq_relu:
        formula.decode(core, form, operands)
        return
    # As a routine, it adds in the reserved bytes, scales in src0 and narrows into src1.
    if isinstance(form, Repeats):
        require_normal_mode(core, name)
        if form.mask is None:
            core.report(
                Kind.BAD_PARAMETER,
                f"[[{name}]] has [[is_set_mask]]=[[false]], but the library's routine resets the "
                "mask before its last step, so that step writes 128 elements in each repeat",
                "pass the mask, and leave [[is_set_mask]] out",
            )
    lanes = select_lanes(core, name, form, INT32.size)
    if not lanes.count:
        return
    strides = checked_strides(core, name, form, *operands)
    used = lanes.repeats * REPEAT_BYTES if isinstance(form, Repeats) else lanes.count * INT32.size
    used = min(used, library.reserved_bytes)
    # Its first step writes there while it reads the sources, and its last while it writes dst.
    use_reserved(core, name, used)
    formula.issue(core, lanes, operands, strides)
    core.barrier(Pipe.V)
    use_reserved(core, name, used)
    result = lanes.span(dst, strides[0])
    for source, stride, element in ((src0, strides[1], INT32), (src1, strides[2], FLOAT16)):
        lost = _worked_in(source.moved(0, element), stride, lanes, library.reserved_bytes)
        if (distance := core.distance(lost, result)) is not None:
            offsets = np.setdiff1d(byte_offsets(lost), byte_offsets(result) + distance)
            lost = source.moved(0, UINT8).indexed(offsets)
        core.issue(name, Pipe.V, Flow.SPOIL, clobber, (), (lost,), chained=True)


def _worked_in(source: Operand, stride: Stride, lanes: Lanes, piece_bytes: int) -> Span:
    """The routine packs its values from the start of each piece, whatever the strides are."""
    size, piece_repeats = source.element.size, piece_bytes // REPEAT_BYTES
    if lanes.repeats <= piece_repeats:
        return lanes.span(source, Stride.packed(size, INT32.size))
    piece, lane = np.divmod(np.flatnonzero(lanes.active), piece_repeats * lanes.width)
    return source.indexed(piece * piece_repeats * stride.repeat * BLOCK_BYTES + lane * size)


@instruction("cast_deq", Pipe.V)
def cast_deq(
    core: Decoder, dst: Operand, src: Operand, form: Form, is_vec_deq: bool, half_block: bool
) -> None:
    """Scale and convert each lane. A block of int16 fills the lower or upper half of a block."""
    name = "cast_deq"
    core.require(name, f"{src.element}>{dst.element}")
    if src.element is INT32 and dst.element is FLOAT16:
        scaling(name).decode(core, form, (dst, src))
        return
    require_unified_buffer(core, name, dst, src)
    lanes = select_lanes(core, name, form, src.element.size)
    wide = dst.moved(0, INT16)
    strides = checked_strides(core, name, form, wide, src)
    if not lanes.count:
        return
    as_wide, read = lanes.spans((wide, strides[0]), (src, strides[1]))
    block, lane = np.divmod(element_offsets(as_wide) // INT16.size, TABLE_ENTRIES)
    write = dst.indexed(block * BLOCK_BYTES + half_block * TABLE_ENTRIES + lane)
    check_no_feeding(core, name, "[[src]]", read, write, (lanes.per_repeat, lanes.per_repeat))
    if is_vec_deq:
        core.then(_quantize_by_table, lane * UINT64.size, read, write)
    else:
        bind = partial(_bind_word, dst.element)
        core.issue(name, Pipe.V, Flow.LANES, bind, (read,), (write,), scalars=())


def _quantize_by_table(core: Core, entries: Array, read: Access, write: Access) -> None:
    words = _setting(core, "cast_deq", Pointer).indexed(entries)
    core.issue("cast_deq", Pipe.V, Flow.LANES, _quantize, (words, read), (write,))


def _bind_word(target: DType, core: Core) -> Effect:
    word = _setting(core, "cast_deq", np.uint64)
    signed = bool(int(word) >> _SIGNED_BIT & 1)
    if signed != (target is INT8):
        core.report(
            Kind.BAD_PARAMETER,
            f"[[cast_deq]] writes {target}, but [[set_deq_scale]] had [[sign_mode]]="
            + ("[[true]]" if signed else "[[false]]"),
            "[[sign_mode]] is [[true]] for int8 and [[false]] for uint8",
        )
    return partial(_quantize, np.array([word]))


def _quantize(words: Array, src: Array, out: Array) -> None:
    scale = (words & _SCALE_BITS).astype(np.uint32).view(np.float32)
    offset = ((words >> _OFFSET_BIT & 0x1FF).astype(np.int64) ^ 0x100) - 0x100
    exact = src * scale.astype(np.float64) + offset
    signed, unsigned = convert(exact, INT8).view(np.uint8), convert(exact, UINT8)
    out[...] = np.where(words >> _SIGNED_BIT & 1, signed, unsigned).view(out.dtype)
