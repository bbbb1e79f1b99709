"""Comparing lanes, which gives one bit for each, and moving such bits to and from the register."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect, Flow, Traced, TracedEffect
from npucore.contract.operands import Immediate, Operand, Span
from npucore.isa.convert.compare_register import (
    REGISTER_BYTES,
    Contents,
    current_contents,
    new_contents,
    pack,
)
from npucore.isa.fields import checked_count, in_field
from npucore.isa.operands import require_one_type, require_unified_buffer
from npucore.isa.vector.lanes import REPEAT_BYTES, Lanes, Repeats, checked_strides
from npucore.isa.vector.masks import Mask, in_counter_mode, select_lanes
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import UINT8, Array
from npucore.support.errors import NotModelledError


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


_RELATIONS: dict[CMPMODE, Callable[..., Array]] = {
    CMPMODE.LT: np.less,
    CMPMODE.GT: np.greater,
    CMPMODE.EQ: np.equal,
    CMPMODE.LE: np.less_equal,
    CMPMODE.GE: np.greater_equal,
    # Against IEEE 754, the card finds NaN unequal to nothing.
    CMPMODE.NE: lambda left, right: (left < right) | (left > right),
}


@instruction("compare", Pipe.V)
def compare(
    core: Decoder, dst: Operand, src0: Operand, src1: Operand, mode: CMPMODE, form: int | Repeats
) -> None:
    """Set one bit of `dst` for each lane of whole repeats. The hardware ignores the mask."""
    _into_memory(core, "compare", dst, (src0, src1), mode, form)


@instruction("compare_scalar", Pipe.V)
def compare_scalar(
    core: Decoder, dst: Operand, src: Operand, scalar: Immediate, mode: CMPMODE, form: int | Repeats
) -> None:
    """As `compare`, with one number on the right."""
    _into_memory(core, "compare_scalar", dst, (src,), mode, form, scalar)


@instruction("compare", Pipe.V)
def compare_to_register(
    core: Decoder, src0: Operand, src1: Operand, mode: CMPMODE, form: Repeats
) -> None:
    """Compare the masked lanes of one repeat, into the compare register."""
    name = "compare"
    require_unified_buffer(core, name, src0, src1)
    element = require_one_type(core, name, "sources", src0, src1)
    core.require(name, f"{element}:register")
    _refuse_counter_mode(core, name, None)
    _, stride0, stride1 = checked_strides(core, name, form, src0, src0, src1)
    lanes = select_lanes(core, name, form, element.size)
    places = np.flatnonzero(lanes.active)

    def bind(running: Core) -> Effect:
        return _IntoRegister(_RELATIONS[mode], places, new_contents(running))

    reads = lanes.spans((src0, stride0), (src1, stride1))
    core.issue(name, Pipe.V, Flow.OPAQUE, bind, reads, (), scalars=())


@instruction("set_cmp_mask", Pipe.V)
def set_cmp_mask(core: Decoder, src: Operand) -> None:
    """Load 16 bytes into the compare register."""
    read = _register_bytes(core, "set_cmp_mask", src)
    core.issue("set_cmp_mask", Pipe.V, Flow.OPAQUE, _Load, (read,), (), scalars=())


@instruction("get_cmp_mask", Pipe.V)
def get_cmp_mask(core: Decoder, dst: Operand) -> None:
    """Store the compare register's 16 bytes."""
    write = _register_bytes(core, "get_cmp_mask", dst)
    core.issue("get_cmp_mask", Pipe.V, Flow.OPAQUE, _Store, (), (write,), scalars=())


def _into_memory(
    core: Decoder,
    name: str,
    dst: Operand,
    sources: tuple[Operand, ...],
    mode: CMPMODE,
    form: int | Repeats,
    *scalars: Immediate,
) -> None:
    require_unified_buffer(core, name, *sources, dst)
    element = require_one_type(core, name, "sources", *sources)
    if not core.chip.has(name, element.name):
        core.require(name, f"{element}:{mode.name.lower()}")
    width = REPEAT_BYTES // element.size
    _refuse_counter_mode(core, name, form if isinstance(form, int) else form.times * width)
    # The hardware does not use the destination's stride.
    _, *strides = checked_strides(core, name, form, sources[0], *sources)
    if dst.element.size != 1:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] writes its bits to a tensor of {dst.element}, which the reference does "
            "not allow",
            "view [[dst]] as uint8 with [[reinterpret_cast]]",
        )
    lanes = Lanes.counted(width, width * _repeat_count(core, name, form, width))
    if not lanes.count:
        return
    write = dst.moved(0, UINT8).dense(lanes.count // 8)
    reads = lanes.spans(*zip(sources, strides, strict=True))
    for label, read in zip(("[[src0]]", "[[src1]]"), reads, strict=False):
        check_no_feeding(core, name, label, read, write, (width, width // 8))
    relation = _RELATIONS[mode]

    def bind(_: object, *right: Any) -> Effect:
        def effect(*arrays: Array) -> None:
            arrays[-1][...] = pack(relation(*arrays[:-1], *right))

        return Traced(effect, lambda _, unknown: pack(_any_unknown(unknown)))

    effect = bind if scalars else bind(None)
    core.issue(name, Pipe.V, Flow.OPAQUE, effect, reads, (write,), scalars=scalars or None)


def _refuse_counter_mode(core: Decoder, name: str, count: int | None) -> None:
    """The sources do not say whether the repeats or the counter decide, so both must agree."""
    if in_counter_mode(core) and core.read(Mask).bits != count:
        raise NotModelledError(
            f"[[{name}]] in the mask's counter mode, of other elements than the mask counts; call "
            "[[set_mask_norm]] first"
        )


def _repeat_count(core: Decoder, name: str, form: int | Repeats, width: int) -> int:
    if isinstance(form, Repeats):
        return in_field(core, name, "[[repeat_times]]", form.times, 8)
    times, rest = divmod(checked_count(core, name, form), width)
    if rest:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has count {form}, but works on whole repeats of {width}: "
            f"the last {rest} elements are not compared",
            f"round the count up to {(times + 1) * width}, and size the buffers for that",
        )
    return times


def _register_bytes(core: Decoder, name: str, operand: Operand) -> Span:
    require_unified_buffer(core, name, operand)
    return operand.moved(0, UINT8).dense(REGISTER_BYTES, alignment=REGISTER_BYTES)


def _any_unknown(unknown: Sequence[Array]) -> Array:
    return np.asarray(np.any(unknown, axis=0))


@dataclass
class _IntoRegister(TracedEffect):
    uses_registers = True
    relation: Callable[..., Array]
    lanes: Array
    contents: Contents

    def __call__(self, *arrays: Array) -> None:
        self.contents.bits[:] = self._spread(self.relation(*arrays), idle=False)

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> None:
        # The reference does not say what the bits of idle lanes become.
        self.contents.unknown[:] = self._spread(_any_unknown(unknown), idle=True)

    def _spread(self, flags: Array, *, idle: bool) -> Array:
        everywhere = np.full(8 * REGISTER_BYTES, idle)
        everywhere[self.lanes] = flags.reshape(-1)
        return pack(everywhere)


class _Load(TracedEffect):
    uses_registers = True

    def __init__(self, core: Core) -> None:
        self._contents = new_contents(core)

    def __call__(self, *arrays: Array) -> None:
        self._contents.bits[:] = arrays[0]

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> None:
        self._contents.unknown[:] = unknown[0]


class _Store(TracedEffect):
    uses_registers = True

    def __init__(self, core: Core) -> None:
        self._contents = current_contents(core, "get_cmp_mask")

    def __call__(self, *arrays: Array) -> None:
        arrays[0][:] = self._contents.bits

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        return self._contents.unknown
