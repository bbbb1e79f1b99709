"""Comparing lanes, which gives one bit for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Op, TracedEffect
from npucore.contract.operands import Pointer
from npucore.isa.convert.bitwise import pack
from npucore.isa.convert.compare_register import REGISTER_BYTES, CompareRegister, Contents
from npucore.isa.vector.addressing import (
    DENSE,
    REPEAT_BYTES,
    Form,
    Repeats,
    Stride,
    checked_count,
    in_field,
    require_unified_buffer,
    select_lanes,
    whole_repeats,
)
from npucore.isa.vector.lanewise import checked_strides
from npucore.isa.vector.mask_register import MaskRegister
from npucore.isa.vector.overlap import check_no_feeding
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, Array
from npucore.support.errors import NotModelledError

Relation = Callable[[Any, Any], Any]
_RELATIONS: dict[str, Relation] = {
    "lt": np.less,
    "gt": np.greater,
    "eq": np.equal,
    "le": np.less_equal,
    "ge": np.greater_equal,
    # Against IEEE 754, the card finds NaN unequal to nothing.
    "ne": lambda left, right: (left < right) | (left > right),
}


def _any_unknown(unknown: Sequence[Array]) -> Array:
    return np.asarray(np.any(unknown, axis=0))


@dataclass
class _IntoMemory(TracedEffect):
    relation: Relation
    # The right-hand side, if that is not a read.
    scalar: tuple[Any, ...]

    def __call__(self, *arrays: Array) -> None:
        arrays[-1][...] = pack(self.relation(*arrays[:-1], *self.scalar))

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        return pack(_any_unknown(unknown))


@dataclass
class _IntoRegister(TracedEffect):
    uses_registers = True
    relation: Relation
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


def _compare(
    name: str,
    core: Core,
    dst: Pointer | None,
    sources: tuple[Pointer, ...],
    relation: str,
    form: Form,
    strides: tuple[Stride, ...] = (),
    scalar: Any = None,
) -> None:
    """With no `dst`, one repeat goes to the compare register. Only then does the mask count.

    `strides` begin with the destination's, which the hardware does not use.
    """
    require_unified_buffer(core, name, *sources)
    element = sources[0].element
    if sources[-1].element is not element:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} needs sources of one type, not {element} and {sources[-1].element}",
            "cast first, or give the tensors one dtype",
        )
    if dst is None:
        core.require(name, f"{element}:register")
    elif element.name not in core.variants[name]:
        core.require(name, f"{element}:{relation}")
    width, mask = REPEAT_BYTES // element.size, core.state(MaskRegister)
    # The sources do not say whether the repeats or the counter decide. Here both give the same.
    whole = form if isinstance(form, int) else form.times * width
    if mask.counter and (dst is None or mask.bits != whole):
        raise NotModelledError(
            f"{name} in the mask's counter mode, of other elements than the mask counts; call "
            "set_mask_norm first"
        )
    steps = checked_strides(core, name, strides)[1:] if strides else (DENSE,) * len(sources)
    operands = zip(sources, steps, strict=True)
    effect: TracedEffect
    if dst is None:
        lanes = select_lanes(core, name, form, element.size)
        contents = core.state(CompareRegister).renew()
        effect = _IntoRegister(_RELATIONS[relation], np.flatnonzero(lanes.active), contents)
        core.issue(name, Pipe.V, Flow.OPAQUE, effect, lanes.accesses(*operands), ())
        return
    require_unified_buffer(core, name, dst)
    if dst.element.size != 1:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} writes its bits to a tensor of {dst.element}, which the reference rules out",
            "pass dst.reinterpret_cast(asc.uint8)",
        )
    lanes = whole_repeats(width, _repeat_count(core, name, form, width))
    if lanes.count:
        effect = _IntoMemory(_RELATIONS[relation], () if scalar is None else (scalar,))
        write = dst.moved(0, UINT8).dense(lanes.count // 8)
        reads = lanes.accesses(*operands)
        for label, read in zip(("src0", "src1"), reads, strict=False):
            check_no_feeding(core, name, label, read, write, (width, width // 8))
        core.issue(name, Pipe.V, Flow.OPAQUE, effect, reads, (write,))


def _repeat_count(core: Core, name: str, form: Form, width: int) -> int:
    if isinstance(form, Repeats):
        return in_field(core, name, "repeat_times", form.times, 8)
    times, rest = divmod(checked_count(core, name, form), width)
    if rest:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} has count {form}, but works on whole repeats of {width}: "
            f"the last {rest} elements are not compared",
            f"round the count up to {(times + 1) * width}, and size the buffers for that",
        )
    return times


OPS = tuple(Op(name, partial(_compare, name), Pipe.V) for name in ("compare", "compare_scalar"))
