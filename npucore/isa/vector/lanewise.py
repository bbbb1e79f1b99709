"""What all lane-by-lane instructions share: their operand rules and the way they are issued."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow, Op, Traced, wholly_unknown
from npucore.contract.operands import Access, Pointer
from npucore.isa.vector.addressing import (
    Form,
    Lanes,
    Stride,
    checked_stride,
    lanes_under_mask,
    require_unified_buffer,
    select_lanes,
)
from npucore.isa.vector.mask_register import MaskRegister
from npucore.isa.vector.overlap import Overlap, find_overlap
from npucore.machine.core import Core
from npucore.machine.repeatable import Repeatable
from npucore.numerics.dtypes import FLOAT16, FLOAT32, INT32, Array, DType
from npucore.numerics.saturation import saturating

# Makes one arithmetic step wrap, give Inf or clamp, as the core does for the result's type.
Fit = Callable[[Effect], Effect]
_REMEMBERED_PLANS = 4096
_V = Pipe.V
_OPERANDS = {1: ("dst",), 2: ("dst", "src"), 3: ("dst", "src0", "src1")}


class CountUnderMask(NamedTuple):
    """A count form that leaves the mask register as the kernel set it."""

    elements: int


def _bind_scalar(core: Core, name: str, effect: Effect, scalar: Any) -> Effect:
    return partial(effect, scalar)


@dataclass(frozen=True)
class Formula:
    """One instruction's arithmetic."""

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
    # Checks the scalar and hands it to the effect.
    bind_scalar: Callable[[Core, str, Effect, Any], Effect] = _bind_scalar


class _Plan(NamedTuple):
    work: Repeatable
    # Set if the repeats must run one by one.
    overlap: Overlap | None
    # The findings that every such call earns, as (kind, message, hint).
    findings: tuple[tuple[Kind, str, str], ...]
    # The lanes in a repeat.
    width: int


class _Plans(dict[object, _Plan]):
    """A core's checked calls. A kernel makes the same few for every tile."""

    __slots__ = ("mask",)

    def __init__(self, core: Core) -> None:
        self.mask = core.state(MaskRegister)


def lanewise_op(name: str, formula: Formula) -> Op:
    """The instruction `name(core, dst, sources, form, strides=(), scalar=None)`.

    `strides` are the destination's and then each source's. With none, the operands are packed.
    """
    plain = formula.build(lambda step: step)
    bind_scalar = formula.bind_scalar

    @cache
    def clamping(element: DType) -> Effect:
        return formula.build(lambda step: saturating(step, element))

    def run(
        core: Core,
        dst: Pointer,
        sources: tuple[Pointer, ...],
        form: Form | CountUnderMask,
        strides: tuple[Stride, ...] = (),
        scalar: Any = None,
    ) -> None:
        plans = core.state(_Plans)
        element = dst.element
        first, last = (sources[0], sources[-1]) if sources else (dst, dst)
        # A count says which lanes take part by itself; the other forms depend on the register.
        extent = form if isinstance(form, int) else _lanes(core, name, dst, sources, form)
        if strides:
            strides = checked_strides(core, name, strides)
        key = (
            plain, name, extent, strides, *[at.generation.usable for at in (dst, *sources)],
            dst.region, dst.offset, element,
            first.region, first.offset, first.element,
            last.region, last.offset, last.element,
        )  # fmt: skip
        plan = plans.get(key)
        if plan is None:
            lanes = _lanes(core, name, dst, sources, form) if isinstance(extent, int) else extent
            plan = _plan(core, name, formula, lanes, dst, sources, strides)
            if plan is None:
                return
            if len(plans) >= _REMEMBERED_PLANS:
                plans.clear()
            plans[key] = plan
        work, overlap, findings, width = plan
        if isinstance(extent, int):
            plans.mask.after_count(extent, width)
        if findings:
            for finding in findings:
                core.report(*finding)
        effect = clamping(element) if element in core.saturating else plain
        if scalar is not None:
            effect = bind_scalar(core, name, effect, scalar)
        if overlap is not None:
            (write,) = work.instruction.writes
            effect = Traced(overlap.in_turn(effect), partial(_follow_in_turn, overlap, write))
        core.repeat(work, effect)

    return Op(name, run, _V)


def _follow_in_turn(
    overlap: Overlap, write: Access, reads: Sequence[Array], unknown: Sequence[Array]
) -> Array:
    def step(*arrays: Array) -> None:
        spoilt = np.zeros(arrays[-1].shape, bool)
        for bits in arrays[:-1]:
            spoilt |= bits != 0
        arrays[-1][...] = wholly_unknown(spoilt, write.element.size)

    result = np.zeros(write.shape, f"u{write.element.size}")
    overlap.in_turn(step)(*unknown, result)
    return result


def _lanes(
    core: Core, name: str, dst: Pointer, sources: tuple[Pointer, ...], form: Form | CountUnderMask
) -> Lanes:
    widest = max([operand.element.size for operand in (dst, *sources)])
    if isinstance(form, CountUnderMask):
        return lanes_under_mask(core, name, form.elements, widest)
    return select_lanes(core, name, form, widest)


def checked_strides(core: Core, name: str, strides: tuple[Stride, ...]) -> tuple[Stride, ...]:
    """The destination's stride and each source's, as the instruction's fields hold them."""
    # Three operands leave less room in the instruction for each block stride.
    block_bits = 8 if len(strides) == 3 else 16
    for block, repeat in strides:
        if block >> block_bits or repeat >> 8:
            break
    else:
        return strides
    labelled = zip(_OPERANDS[len(strides)], strides, strict=True)
    return tuple([checked_stride(core, name, at, stride, block_bits) for at, stride in labelled])


def _plan(
    core: Core,
    name: str,
    formula: Formula,
    lanes: Lanes,
    dst: Pointer,
    sources: tuple[Pointer, ...],
    strides: tuple[Stride, ...],
) -> _Plan | None:
    """Check a call's operands and place them. None if no lane takes part."""
    require_unified_buffer(core, name, dst, *sources)
    core.require(name, _variant(core, name, formula, dst, sources))
    if not lanes.count:
        return None
    pointers = [dst, *sources]
    widest = max(pointer.element.size for pointer in pointers)
    steps = strides or [Stride.packed(pointer.element.size, widest) for pointer in pointers]
    write, *rest = lanes.accesses(*zip(pointers, steps, strict=True))
    reads = (*rest, write) if formula.reads_destination else tuple(rest)

    findings = []
    if steps[0].block == 0 and lanes.bits >> BLOCK_BYTES // dst.element.size:
        message = f"{name} has dst block stride 0, for which the result is undefined"
        findings.append((Kind.BAD_PARAMETER, message, "1 writes the blocks side by side"))
    overlap = find_overlap(lanes, reads, write)
    if overlap is None:
        work = Repeatable(name, core.site, _V, Flow.LANES, reads, (write,))
        return _Plan(work, None, tuple(findings), lanes.width)
    may_fold = (
        formula.folds
        and dst.element in (FLOAT16, FLOAT32, INT32)
        and 0 in (steps[0].repeat, steps[-1].repeat)
    )
    # Narrowing in place writes only bytes that were read before.
    narrows_in_place = dst.element.size < widest and all(
        read.start == write.start or not in_part
        for read, in_part in zip(reads, overlap.partial, strict=True)
    )
    if not findings and (any(overlap.fed) or not narrows_in_place):
        findings = overlap_findings(name, [*_OPERANDS[len(pointers)][1:], "dst"], overlap, may_fold)
    fed = any(overlap.fed)
    flow = Flow.REDUCE if fed else Flow.LANES
    ordered = fed or overlap.rewrites
    work = Repeatable(name, core.site, _V, flow, reads, (write,))
    return _Plan(work, overlap if ordered else None, tuple(findings), lanes.width)


def _variant(
    core: Core, name: str, formula: Formula, dst: Pointer, sources: tuple[Pointer, ...]
) -> str:
    types = {source.element for source in sources}
    if types <= {dst.element} and not formula.qualifier:
        return dst.element.name
    if not formula.converts or len(types) > 1:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} needs {'sources' if formula.converts else 'operands'} of one type, but writes "
            f"{dst.element} from {' and '.join(source.element.name for source in sources)}",
            "cast first, or give the tensors one dtype",
        )
    return f"{sources[0].element}>{dst.element}{formula.qualifier}"


def overlap_findings(
    name: str, labels: list[str], overlap: Overlap, may_fold: bool
) -> list[tuple[Kind, str, str]]:
    """The findings that `overlap` earns, as (kind, message, hint). `labels` name the reads."""
    findings = []
    for label, in_part, fed in zip(labels, overlap.partial, overlap.fed, strict=False):
        if in_part:
            fault = f"{label} and dst overlap in part within one repeat"
            hint = "make them the very same elements, or keep them apart"
        elif fed and not (may_fold and label == "src1"):
            fault = f"a repeat reads through {label} what an earlier repeat wrote"
            hint = (
                "only src1 of add, sub, mul, max, min, add_relu and sub_relu may, for float16, "
                "float32 or int32 and with a dst or src1 repeat stride of 0"
            )
        else:
            continue
        message = f"in {name}, {fault}, which the reference does not allow"
        findings.append((Kind.BAD_PARAMETER, message, hint))
    return findings
