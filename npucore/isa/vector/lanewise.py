"""What all lane-wise instructions share: their operand rules, and the way they are issued."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect, Flow, Traced, wholly_unknown
from npucore.contract.operands import Immediate, Operand, Span
from npucore.isa.operands import require_one_type, require_unified_buffer
from npucore.isa.vector.lanes import (
    OPERAND_NAMES,
    Form,
    Lanes,
    Stride,
    check_block_stride,
    checked_strides,
)
from npucore.isa.vector.masks import select_lanes
from npucore.isa.vector.overlap import Overlap, find_overlap
from npucore.machine.context import Context
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import define
from npucore.numerics.dtypes import FLOAT16, FLOAT32, INT32, Array, DType
from npucore.numerics.saturation import saturating

# Makes one arithmetic step wrap, give Inf or clamp, as the core does for the result's type.
Fit = Callable[[Effect], Effect]
Unary = Callable[[Operand, Operand, Form], None]
Binary = Callable[[Operand, Operand, Operand, Form], None]
WithScalar = Callable[[Operand, Operand, Immediate, Form], None]


@dataclass(frozen=True)
class Formula:
    """One instruction's arithmetic."""

    name: str
    # Gives the effect. It takes the scalar if there is one, then the reads, then the write.
    build: Callable[[Fit], Effect]
    # The destination is also the last read.
    reads_destination: bool = False
    # The sources may be of another type than the destination.
    converts: bool = False
    # The hardware lets src1 take in an earlier repeat's result when a repeat stride is 0.
    folds: bool = False
    # Follows the types in the variant's name, as `:rint` does in `float32>int32:rint`.
    qualifier: str = ""
    # `bind(effect, core, *scalars)` gives the effect its scalar at each run, if more is due than
    # to pass it on.
    bind: Callable[..., Effect] | None = None

    def decode(
        self, core: Decoder, form: Form, operands: Sequence[Operand], *scalars: Immediate
    ) -> None:
        """Decode a call. `operands` are the destination and then the sources."""
        widest = max(operand.element.size for operand in operands)
        lanes = select_lanes(core, self.name, form, widest)
        strides = checked_strides(core, self.name, form, *operands)
        self.issue(core, lanes, operands, strides, *scalars)

    def issue(
        self,
        core: Decoder,
        lanes: Lanes,
        operands: Sequence[Operand],
        strides: Sequence[Stride],
        *scalars: Immediate,
    ) -> None:
        """Check the operands, and issue the work on these lanes."""
        require_unified_buffer(core, self.name, *operands)
        core.require(self.name, self._variant(core, *operands))
        if not lanes.count:
            return
        write, *reads = lanes.spans(*zip(operands, strides, strict=True))
        reads += [write] * self.reads_destination
        overlap = find_overlap(core, lanes, reads, write)
        if not strides[0].block and lanes.beyond_first_block(write.element.size):
            check_block_stride(core, self.name, strides[0])
        elif overlap:
            self._check_overlap(core, overlap, operands, strides)

        effect = self.build(partial(saturated, core, write.element))
        if bind := self.bind or (_pass_scalar if scalars else None):
            effect = partial(bind, effect)
        fed = overlap is not None and any(overlap.fed)
        if overlap and (fed or overlap.rewrites):
            in_turn = partial(_in_turn, overlap, write)
            effect = partial(_bind_then, effect, in_turn) if bind else in_turn(effect)
        flow = Flow.REDUCE if fed else Flow.LANES
        core.issue(
            self.name, Pipe.V, flow, effect, reads, (write,), scalars=scalars if bind else None
        )

    def _variant(self, core: Context, dst: Operand, *sources: Operand) -> str:
        if not self.converts:
            return require_one_type(core, self.name, "operands", dst, *sources).name
        source = require_one_type(core, self.name, "sources", *sources)
        if source is dst.element and not self.qualifier:
            return source.name
        return f"{source}>{dst.element}{self.qualifier}"

    def _check_overlap(
        self,
        core: Context,
        overlap: Overlap,
        operands: Sequence[Operand],
        strides: Sequence[Stride],
    ) -> None:
        result = operands[0].element
        # Narrowing in place writes only bytes that were read before.
        narrows_in_place = result.size < operands[-1].element.size and not any(
            in_part and distance
            for in_part, distance in zip(overlap.partial, overlap.distances, strict=True)
        )
        may_fold = (
            self.folds
            and result in (FLOAT16, FLOAT32, INT32)
            and 0 in (strides[0].repeat, strides[-1].repeat)
        )
        if any(overlap.fed) or not narrows_in_place:
            overlap.report(core, self.name, (*OPERAND_NAMES[len(operands)][1:], "dst"), may_fold)


def saturated(core: Context, element: DType, effect: Effect) -> Effect:
    """`effect`, with its last array clamped if this core saturates `element`."""
    return saturating(effect, element) if element in core.saturating else effect


def step(compute: Effect) -> Callable[[Fit], Effect]:
    """Builds an effect that is one arithmetic step."""
    return lambda fit: fit(compute)


def unary(name: str, text: str, build: Callable[[Fit], Effect]) -> Unary:
    """The instruction `name(dst, src, form)`, which computes `text` in each lane."""

    def decode(core: Decoder, dst: Operand, src: Operand, form: Form) -> None:
        Formula(name, build).decode(core, form, (dst, src))

    return define(name, text, decode, Pipe.V)


def binary(name: str, text: str, build: Callable[[Fit], Effect], **traits: Any) -> Binary:
    """The instruction `name(dst, src0, src1, form)`. `traits` are fields of `Formula`."""

    def decode(core: Decoder, dst: Operand, src0: Operand, src1: Operand, form: Form) -> None:
        Formula(name, build, **traits).decode(core, form, (dst, src0, src1))

    return define(name, text, decode, Pipe.V)


def with_scalar(name: str, text: str, build: Callable[[Fit], Effect], **traits: Any) -> WithScalar:
    """The instruction `name(dst, src, scalar, form)`. The scalar has the type of `src`."""

    def decode(core: Decoder, dst: Operand, src: Operand, scalar: Immediate, form: Form) -> None:
        Formula(name, build, **traits).decode(core, form, (dst, src), scalar)

    return define(name, text, decode, Pipe.V)


def _pass_scalar(effect: Effect, core: Core, scalar: np.generic) -> Effect:
    return partial(effect, scalar)


def _bind_then(bind: Callable[..., Any], wrap: Fit, *arguments: object) -> Effect:
    return wrap(bind(*arguments))


def _in_turn(overlap: Overlap, write: Span, effect: Effect) -> Effect:
    """`effect` on one repeat after another, with unknown bits that travel the same way."""
    size = write.element.size

    def spread(*arrays: Array) -> None:
        unknown = np.zeros(arrays[-1].shape, bool)
        for bits in arrays[:-1]:
            unknown |= bits != 0
        arrays[-1][...] = wholly_unknown(unknown, size)

    def follow(reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        result = np.zeros(write.shape, f"u{size}")
        overlap.in_turn(spread)(*unknown, result)
        return result

    return Traced(overlap.in_turn(effect), follow)
