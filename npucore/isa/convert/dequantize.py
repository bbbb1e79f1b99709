"""Conversions that scale by the DEQSCALE register."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.borrowing import spoil, use_reserved
from npucore.isa.vector.addressing import (
    DENSE,
    REPEAT_BYTES,
    Form,
    Lanes,
    Repeats,
    Stride,
    require_unified_buffer,
    select_lanes,
)
from npucore.isa.vector.lanewise import Formula, checked_strides, lanewise_op
from npucore.isa.vector.mask_register import require_normal_mode
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT16, INT8, INT16, INT32, UINT8, UINT64, Array
from npucore.numerics.rounding import convert

# One entry for each int16 of a block.
TABLE_ENTRIES = BLOCK_BYTES // INT16.size
_OFFSET_BIT, _SIGNED_BIT = 37, 46
_OFFSETS = range(-256, 256)
# Of a float32 scale, the hardware keeps the sign, the exponent and 10 bits of the mantissa.
_SCALE_BITS = 0xFFFFE000

Setting = TypeVar("Setting")


class Quantization(NamedTuple):
    """How an int16 becomes a byte."""

    scale: float
    offset: int
    signed: bool

    @property
    def word(self) -> int:
        """The 64 bits that stand for it, in the register or in a table."""
        scale = int(np.float32(self.scale).view(np.uint32))
        return self.signed << _SIGNED_BIT | (self.offset & 0x1FF) << _OFFSET_BIT | scale


class _Register:
    def __init__(self, core: Core) -> None:
        self.setting: np.float16 | Quantization | Pointer | None = None
        # The call that put a word of its own in its place, and that call's line.
        self.taken_by: tuple[str, Site] | None = None


_SET_BY: dict[type, str] = {
    np.float16: "set_deq_scale(scale)",
    Quantization: "set_deq_scale(scale, offset, sign_mode)",
    Pointer: "set_deq_scale(vdeq, vdeq_info)",
}


def set_deq_scale(
    core: Core, setting: np.float16 | Quantization | Pointer, table: Sequence[Quantization] = ()
) -> None:
    """With a pointer, the scalar unit first stores `table` there."""
    for entry in (setting,) if isinstance(setting, Quantization) else table:
        if entry.offset not in _OFFSETS:
            core.report(
                Kind.BAD_PARAMETER,
                f"set_deq_scale has offset {entry.offset}, outside {_OFFSETS[0]} to "
                f"{_OFFSETS[-1]}; the card keeps only its low 9 bits",
            )
    if isinstance(setting, Pointer):
        require_unified_buffer(core, "set_deq_scale", setting)
        if setting.element is not UINT64:
            core.fail(
                Kind.BAD_PARAMETER, f"set_deq_scale needs a vdeq of uint64, not {setting.element}"
            )
        if setting.address % BLOCK_BYTES:
            core.report(
                Kind.MISALIGNED,
                f"set_deq_scale has its vdeq at {setting.region.describe(setting.offset)}, but the "
                "register holds only the address of a block",
                f"start vdeq at a multiple of {BLOCK_BYTES} bytes",
            )
        for position, entry in enumerate(table):
            core.ops["set_value"](core, setting, position, entry.word)
    core.state(_Register).setting = setting


def overwrite_scale(core: Core, name: str) -> None:
    """The library's routine `name` uses the register for a word of its own."""
    register = core.state(_Register)
    if register.setting is not None:
        register.setting, register.taken_by = None, (name, core.site)


def _setting(core: Core, name: str, kind: type[Setting]) -> Setting:
    setting = core.state(_Register).setting
    if isinstance(setting, kind):
        return setting
    hint = f"call {_SET_BY[kind]} first"
    if setting is None and (taken_by := core.state(_Register).taken_by):
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} uses a scale that {taken_by[0]} has replaced with its own",
            f"call {_SET_BY[kind]} again after it",
            locations=[core.locate(), core.locate(taken_by[1], note="replaced here")],
        )
    if setting is None:
        core.fail(Kind.UNINITIALIZED, f"{name} uses a scale that this core has not set", hint)
    last = next(call for known, call in _SET_BY.items() if isinstance(setting, known))
    core.fail(Kind.BAD_PARAMETER, f"{name} cannot use the scale that {last} left", hint)


def _bind_scale(core: Core, name: str, effect: Effect, _: Any) -> Effect:
    return partial(effect, _setting(core, name, np.float16))


def _scale(scale: np.float16, src: Array, out: Array) -> None:
    out[...] = src * np.float64(scale)


def _add_scale_relu(scale: np.float16, src0: Array, src1: Array, out: Array) -> None:
    scaled = (src0 + src1).astype(np.float32) * np.float32(scale)
    out[...] = np.maximum(scaled, 0) + 0  # turns -0 into +0


def _scaling_op(name: str, effect: Effect, qualifier: str = "") -> Op:
    """A lane-by-lane instruction whose scalar is the register's scale."""
    formula = Formula(
        lambda fit: fit(effect), converts=True, qualifier=qualifier, bind_scalar=_bind_scale
    )
    return Op(name, partial(lanewise_op(name, formula).run, scalar=_Register), Pipe.V)


_SCALED_CAST = _scaling_op("cast", _scale, ":scaled").run
_SCALED_CAST_DEQ = _scaling_op("cast_deq", _scale).run
_ADD_DEQ_RELU = _scaling_op("add_deq_relu", _add_scale_relu).run


def add_deq_relu(
    core: Core,
    dst: Pointer,
    sources: tuple[Pointer, ...],
    form: Form,
    strides: tuple[Stride, ...] = (),
) -> None:
    """As a routine, it adds in the reserved bytes, scales in src0 and narrows into src1."""
    name, library = "add_deq_relu", core.launch.rules.vector_library
    if not library.software_add_deq_relu:
        _ADD_DEQ_RELU(core, dst, sources, form, strides)
        return
    if not isinstance(form, int):
        require_normal_mode(core, name)
        if form.mask is None:
            core.report(
                Kind.BAD_PARAMETER,
                f"{name} has is_set_mask=False, but the library's routine resets the mask before "
                "its last step, so that step writes 128 elements in each repeat",
                "pass the mask, and leave is_set_mask out",
            )
    lanes = select_lanes(core, name, form, INT32.size)
    if not lanes.count:
        return
    narrow = Stride.packed(FLOAT16.size, INT32.size)
    steps = checked_strides(core, name, strides) if strides else (narrow, DENSE, DENSE)
    counted = isinstance(form, int)
    used = lanes.count * INT32.size if counted else lanes.repeats * REPEAT_BYTES
    used = min(used, library.reserved_bytes)
    # Its first step writes there while it reads the sources, and its last while it writes dst.
    use_reserved(core, name, used)
    _ADD_DEQ_RELU(core, dst, sources, form if counted else Repeats(None, lanes.repeats), steps)
    core.barrier(Pipe.V)
    use_reserved(core, name, used)
    result = lanes.access(dst, steps[0])
    for source, step, element in zip(sources, steps[1:], (INT32, FLOAT16), strict=True):
        lost = _worked_in(source.moved(0, element), step, lanes, library.reserved_bytes)
        if lost.start < result.stop and result.start < lost.stop:
            offsets = np.setdiff1d(lost.byte_offsets(), result.byte_offsets())
            lost = source.moved(0, UINT8).indexed(offsets - source.offset)
        core.issue(name, Pipe.V, Flow.SPOIL, spoil, (), (lost,), chained=True)


def _worked_in(source: Pointer, step: Stride, lanes: Lanes, piece_bytes: int) -> Access:
    """The routine packs its values from the start of each piece, whatever the strides are."""
    size, piece_repeats = source.element.size, piece_bytes // REPEAT_BYTES
    if lanes.repeats <= piece_repeats:
        return lanes.access(source, Stride.packed(size, INT32.size))
    piece, lane = np.divmod(np.flatnonzero(lanes.active), piece_repeats * lanes.width)
    return source.indexed(piece * piece_repeats * step.repeat * BLOCK_BYTES + lane * size)


def scaled_cast(
    core: Core, dst: Pointer, src: Pointer, form: Form, strides: tuple[Stride, ...]
) -> None:
    """`cast` from int32 to float16, which has no round mode."""
    _SCALED_CAST(core, dst, (src,), form, strides)


def cast_deq(
    core: Core,
    dst: Pointer,
    src: Pointer,
    form: Form,
    strides: tuple[Stride, ...] = (),
    *,
    per_lane: bool = False,
    upper_half: bool = False,
) -> None:
    """Each block of int16 fills half a block of bytes. `per_lane` scales by the table."""
    core.require("cast_deq", f"{src.element}>{dst.element}")
    if src.element is INT32 and dst.element is FLOAT16:
        _SCALED_CAST_DEQ(core, dst, (src,), form, strides)
        return
    require_unified_buffer(core, "cast_deq", dst, src)
    lanes = select_lanes(core, "cast_deq", form, src.element.size)
    dst_stride, src_stride = checked_strides(core, "cast_deq", strides or (DENSE, DENSE))
    if not lanes.count:
        return
    read, as_wide = lanes.accesses((src, src_stride), (dst.moved(0, INT16), dst_stride))
    block, within = np.divmod(as_wide.byte_offsets()[..., 0] - dst.offset, BLOCK_BYTES)
    lane = within // INT16.size
    write = dst.indexed(block * BLOCK_BYTES + upper_half * TABLE_ENTRIES + lane)
    per_repeat = lanes.bits.bit_count()
    check_no_feeding(core, "cast_deq", "src", read, write, (per_repeat, per_repeat))
    effect: Effect = _quantize
    reads: tuple[Access, ...] = (read,)
    if per_lane:
        reads = (_setting(core, "cast_deq", Pointer).indexed(lane * UINT64.size), read)
    else:
        setting = _setting(core, "cast_deq", Quantization)
        if setting.signed != (dst.element is INT8):
            core.report(
                Kind.BAD_PARAMETER,
                f"cast_deq writes {dst.element}, but set_deq_scale had sign_mode={setting.signed}",
                "sign_mode is True for int8 and False for uint8",
            )
        effect = partial(_quantize, np.array([setting.word], np.uint64))
    core.issue("cast_deq", Pipe.V, Flow.LANES, effect, reads, (write,))


def holds_table(core: Core) -> bool:
    """Whether the register points at a table, rather than holding one scale."""
    return isinstance(core.state(_Register).setting, Pointer)


def _quantize(words: Array, src: Array, out: Array) -> None:
    scale = (words & _SCALE_BITS).astype(np.uint32).view(np.float32)
    offset = ((words >> _OFFSET_BIT & 0x1FF).astype(np.int64) ^ 0x100) - 0x100
    exact = src * scale.astype(np.float64) + offset
    signed, unsigned = convert(exact, INT8).view(np.uint8), convert(exact, UINT8)
    out[...] = np.where(words >> _SIGNED_BIT & 1, signed, unsigned).view(out.dtype)


OPS = (
    Op("set_deq_scale", set_deq_scale, Pipe.V),
    Op("cast_deq", cast_deq, Pipe.V),
    Op("add_deq_relu", add_deq_relu, Pipe.V),
)
