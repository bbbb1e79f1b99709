"""Routines that work element by element: the math functions and `quant`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Pointer
from npucore.isa.routines.frame import (
    Fit,
    Scratch,
    begin,
    overlaps,
    raw_bytes,
    report_overlap,
    spoil,
    use_scratch,
)
from npucore.isa.routines.functions import UNARY, Function
from npucore.isa.vector.addressing import checked_count, in_field
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT16, FLOAT32, INT8, INT32, Array
from npucore.numerics.rounding import convert
from npucore.numerics.saturation import limits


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
) -> None:
    """Store `compute(*sources)`, which also gets the old `dst` if it `accumulates`."""
    begin(core, name, dst, *sources)
    count = checked_count(core, name, count)
    if not count:
        return
    write, reads = dst.dense(count), tuple(source.dense(count) for source in sources)
    shared = [read for read in reads if overlaps(read, write)]
    if any(not in_place or read.start != write.start for read in shared):
        report_overlap(core, name, "dst and a source")
    if dst.element is INT8:  # quant works in halves, at least 32 at a time
        used, least = count * FLOAT16.size, BLOCK_BYTES * FLOAT16.size
    else:
        used, least = count * dst.element.size, BLOCK_BYTES
    use_scratch(core, name, scratch, used, (write, *reads), least)
    spoilt = spoils_source and dst.element is FLOAT32 and not shared
    writes = (write, raw_bytes(sources[0], count * FLOAT32.size)) if spoilt else (write,)
    reads += (write,) * accumulates
    fit, element, inputs = Fit(core), dst.element, len(reads)

    def effect(*arrays: Array) -> None:
        arrays[inputs][...] = fit(compute(*arrays[:inputs]), element)
        if spoilt:
            spoil(arrays[-1])

    core.issue(name, Pipe.V, Flow.LANES, effect, reads, writes)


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
    limit, place = function.limit, core.locate()
    if function.rounds and core.launch.chip.has(name, "through-int32"):
        limit = float(limits(INT32)[1])

    def compute(values: Array) -> Array:
        x = values.astype(np.float64)
        if (np.abs(x) > limit).any():
            core.report(
                Kind.NOT_PORTABLE,
                f"{name} has an input beyond ±{limit:.10g}, where the reference promises no result",
                "clamp or reduce the input first",
                locations=[place],
            )
        return function.compute(x)

    spoils = reuse and function.reuses_source
    _issue(
        core, name, compute, dst, (src,), count, scratch,
        spoils_source=spoils, in_place=function.in_place,
    )  # fmt: skip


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

    _issue(core, name, compute, dst, (src,), count, scratch, spoils_source=reuse and level > 0)


def power(
    core: Core, dst: Pointer, src0: Pointer, src1: Pointer, count: int, scratch: Scratch | None
) -> None:
    clamps = INT32 in core.saturating

    def of_floats(base: Array, exponent: Array) -> Any:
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
    if all(fixed) and core.launch.chip.has(name, "fixed-sizes"):
        count, scratch = fixed[0], scratch and scratch._replace(size=fixed[1])

    def compute(values: Array) -> Any:
        scaled = fit(fit(values, FLOAT16) * np.float16(scale), FLOAT16)
        shifted = fit(scaled + np.float16(offset), FLOAT16)
        return convert(shifted, INT8)

    _issue(core, name, compute, dst, (src,), count, scratch, in_place=True)


OPS = (
    *(Op(f"adv.{name}", partial(unary, f"adv.{name}", f), Pipe.V) for name, f in UNARY.items()),
    *(Op(f"adv.{run.__name__}", run, Pipe.V) for run in (exp, power, xor, axpy, quant)),
)
