"""Routines that work element by element: the math functions and `quant`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npucore.ascendc.routines.frame import (
    Fit,
    begin,
    overlaps,
    raw_bytes,
    report_overlap,
)
from npucore.ascendc.routines.functions import UNARY, Function
from npucore.ascendc.routines.temporary import Scratch, in_parts, overwrite, temporary_buffer
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op
from npucore.contract.library import RoutineRules
from npucore.contract.operands import Access, Pointer
from npucore.isa.borrowing import clobber, use_reserved
from npucore.isa.convert.compare_register import overwrite_compare_register
from npucore.isa.operands import checked_count, in_field
from npucore.machine.core import Core
from npucore.numerics import estimates
from npucore.numerics.dtypes import FLOAT16, FLOAT32, INT8, INT32, Array
from npucore.numerics.rounding import convert
from npucore.numerics.saturation import limits

# For a backend that does not describe its routines.
_UNDESCRIBED = RoutineRules(part_unit=BLOCK_BYTES)
_ONE_INSTRUCTION = RoutineRules(parts=0, works_in_place=True)
# From here on, the library's lgamma takes Stirling's series, whose last term is about 1/12x.
_STIRLING_FROM = np.float32(5.8)


def _rules(core: Core, name: str, variant: str, reuse: bool = False) -> RoutineRules:
    variants = core.launch.rules.vector_library.routines.get(name, {})
    return (reuse and variants.get(f"{variant}:reuse")) or variants.get(variant, _UNDESCRIBED)


def _issue(
    core: Core,
    name: str,
    compute: Callable[..., Array],
    dst: Pointer,
    sources: tuple[Pointer, ...],
    count: int,
    scratch: Scratch | None,
    *,
    spoils_source: bool = False,
    accumulates: bool = False,
    in_place: bool = False,
    rules: RoutineRules | None = None,
) -> None:
    """Store `compute(*sources)`, which also gets the old `dst` if it `accumulates`.

    `in_place` says that the reference lets `dst` be a source.
    """
    variant = begin(core, name, dst, *sources)
    rules = rules or _rules(core, name, variant, spoils_source)
    count = checked_count(core, name, count)
    if not count:
        return
    write, reads = dst.dense(count), tuple(source.dense(count) for source in sources)
    shared = [read for read in reads if overlaps(read, write)]
    if any(read.start != write.start or not (in_place or rules.works_in_place) for read in shared):
        report_overlap(core, name, "dst and a source")
    elif shared and not in_place:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} works in place, which the reference does not allow, though the library's "
            f"code for {variant} gives the right result",
            "give dst memory of its own",
        )
    spoilt = spoils_source and dst.element is FLOAT32 and not shared
    writes = (write, raw_bytes(sources[0], count * FLOAT32.size)) if spoilt else (write,)
    reads += (write,) * accumulates
    fit, element, inputs = Fit(core), dst.element, len(reads)

    def effect(*arrays: Array) -> None:
        arrays[inputs][...] = fit(compute(*arrays[:inputs]), element)
        if spoilt:
            clobber(arrays[-1])

    if rules.waits:
        # It waits between its steps, so its last step is still running when it returns.
        for pair in ((Pipe.V, Pipe.S), (Pipe.S, Pipe.V), (Pipe.S, Pipe.MTE3)):
            core.events[pair].pulse()
    core.issue(name, Pipe.V, Flow.LANES, effect, reads, writes)
    _use_resources(core, name, rules, scratch, count, (write, *reads))
    if rules.ends_in_dst:
        core.issue(name, Pipe.V, Flow.COPY, lambda *_: None, (write,), (write,))


def _use_resources(
    core: Core,
    name: str,
    rules: RoutineRules,
    given: Scratch | None,
    count: int,
    operands: tuple[Access, ...],
) -> None:
    """What the routine uses besides its operands."""
    if rules.compares:
        overwrite_compare_register(core, name)
    if rules.reserves:
        use_reserved(core, name, 0)
    least = rules.parts * rules.part_unit
    scratch = temporary_buffer(core, name, given, least, rules.advised_bytes) if least else None
    if scratch and rules.idle_parts < rules.parts:
        write = in_parts(scratch, rules, count)
        overwrite(core, name, scratch, write, operands, drains=rules.ends_with_barrier)


def unary(
    name: str,
    function: Function,
    core: Core,
    dst: Pointer,
    src: Pointer,
    count: int,
    scratch: Scratch | None,
    reuse: bool,
) -> None:
    (low, high), place = function.domain, core.locate()
    if function.rounds and core.launch.chip.offers(Feature.THROUGH_INT32, name):
        high = limits(INT32)[1]
        low = -high
    coarse = _rules(core, name, src.element.name).uses_reciprocal
    bits = core.launch.rules.vector_library.estimate_bits * coarse

    def compute(values: Array) -> Array:
        x = values.astype(np.float64)
        if ((x < low) | (x > high)).any():
            core.report(
                Kind.NOT_PORTABLE,
                f"{name} has an input outside {low:.10g} to {high:.10g}, where the reference "
                "promises no result",
                "clamp or reduce the input first",
                locations=[place],
            )
        return function.compute(x) + _stirling_error(values, bits) if bits else function.compute(x)

    spoils = reuse and function.reuses_source
    _issue(
        core, name, compute, dst, (src,), count, scratch,
        spoils_source=spoils, in_place=function.in_place,
    )  # fmt: skip


def _stirling_error(values: Array, bits: int) -> Array:
    """What lgamma gains because its 1/x is an estimate. Reflection turns the sign for x < 0."""
    far = np.abs(values) >= _STIRLING_FROM
    x = np.where(far, values, _STIRLING_FROM)
    return np.where(far, (estimates.reciprocal(x, bits) - 1 / x.astype(np.float64)) / 12, 0)


def exp(
    core: Core,
    dst: Pointer,
    src: Pointer,
    count: int,
    level: int,
    scratch: Scratch | None,
    reuse: bool,
) -> None:
    """e to the whole part, times a Taylor series to the power `level` for the fraction."""
    name, fit = "adv.exp", Fit(core)
    level = in_field(core, name, "taylor_expand_level", level, 8)

    def compute(values: Array) -> Any:
        x = values.astype(np.float32)
        if not level:
            return np.exp(x)
        whole = np.floor(x)
        term = fraction = x - whole
        series = fraction + np.float32(1)
        for degree in range(2, level + 1):
            term = fraction * term * (np.float32(1) / np.float32(degree))
            series += term
        return series * fit(np.exp(whole), FLOAT32)

    _issue(
        core, name, compute, dst, (src,), count, scratch,
        spoils_source=reuse and level > 0, rules=None if level else _ONE_INSTRUCTION,
    )  # fmt: skip


def power(
    core: Core, dst: Pointer, src0: Pointer, src1: Pointer, count: int, scratch: Scratch | None
) -> None:
    clamps, place = INT32 in core.saturating, core.locate()
    # It rounds the exponent as adv.round does, to see whether that is odd.
    limit = (
        limits(INT32)[1] if core.launch.chip.offers(Feature.THROUGH_INT32, "adv.round") else np.inf
    )

    def of_floats(base: Array, exponent: Array) -> Any:
        if (np.isfinite(exponent) & (exponent.astype(np.float64) >= limit)).any():
            core.report(
                Kind.NOT_PORTABLE,
                f"adv.power has an exponent of {limit} or more, where the reference promises no "
                "result",
                "clamp the exponent first",
                locations=[place],
            )
        return np.power(base.astype(np.float64), exponent)

    def of_integers(base: Array, exponent: Array) -> Array:
        times = np.abs(exponent.astype(np.int64))
        if clamps:
            result = np.clip(of_floats(base, times), *limits(INT32)).astype(np.int32)
        else:
            result = np.power(base.astype(np.int64), times).astype(np.int32)
        # A negative exponent gives the truncated reciprocal, and 0 for that of 0.
        return np.where((exponent < 0) & (np.abs(result) != 1), 0, result)

    compute = of_floats if dst.element.kind == "float" else of_integers
    _issue(core, "adv.power", compute, dst, (src0, src1), count, scratch)


def xor(
    core: Core, dst: Pointer, src0: Pointer, src1: Pointer, count: int, scratch: Scratch | None
) -> None:
    _issue(core, "adv.xor", np.bitwise_xor, dst, (src0, src1), count, scratch)


def axpy(
    core: Core, dst: Pointer, src: Pointer, scalar: Any, count: int, scratch: Scratch | None
) -> None:
    """Unlike the instruction of that name, it multiplies and adds halves in float32."""
    fit = Fit(core)

    def compute(x: Array, y: Array) -> Array:
        return fit(x.astype(np.float32) * np.float32(scalar), FLOAT32) + y

    _issue(core, "adv.axpy", compute, dst, (src,), count, scratch, accumulates=True)


def quant(
    core: Core,
    dst: Pointer,
    src: Pointer,
    scale: Any,
    offset: Any,
    count: int,
    scratch: Scratch | None,
    fixed: tuple[int, int] = (0, 0),
) -> None:
    """`fixed` is a count and a scratch size which, if both are set, replace the call's own."""
    name, fit = "adv.quant", Fit(core)
    if all(fixed) and core.launch.chip.offers(Feature.FIXED_SIZES, name):
        if scratch and fixed[1] > scratch.size:
            core.report(
                Kind.BAD_PARAMETER if 2 * fixed[0] > scratch.size else Kind.NOT_PORTABLE,
                f"{name} has work_local_size {fixed[1]}, but a temp_buffer of {scratch.size} bytes",
                "work_local_size must not exceed the buffer",
            )
        count, scratch = fixed[0], scratch and scratch._replace(size=min(fixed[1], scratch.size))
    if count > 0 and count * dst.element.size % BLOCK_BYTES:
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} has {count} elements, but the reference asks for whole blocks of "
            f"{BLOCK_BYTES} bytes; the library's code takes any count",
            f"round the count up to a multiple of {BLOCK_BYTES}",
        )

    def compute(values: Array) -> Any:
        scaled = fit(fit(values, FLOAT16) * np.float16(scale), FLOAT16)
        shifted = fit(scaled + np.float16(offset), FLOAT16)
        return convert(shifted, INT8)

    _issue(core, name, compute, dst, (src,), count, scratch, in_place=True)


OPS = (
    *(Op(f"adv.{name}", partial(unary, f"adv.{name}", f), Pipe.V) for name, f in UNARY.items()),
    *(Op(f"adv.{run.__name__}", run, Pipe.V) for run in (exp, power, xor, axpy, quant)),
)
