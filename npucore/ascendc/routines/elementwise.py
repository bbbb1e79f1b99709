"""Routines that work element by element: the math functions and AscendQuant.

Without a count, a routine takes all of its first source.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npucore.ascendc.routines import functions
from npucore.ascendc.routines.frame import Frame, Room, vector_routine
from npucore.ascendc.tensors import Tensor
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Effect, Flow
from npucore.contract.library import RoutineRules
from npucore.contract.operands import Immediate, Operand, Span
from npucore.isa.borrowing import clobber, pulse, use_reserved
from npucore.isa.convert.compare_register import overwrite_compare_register
from npucore.isa.fields import checked_count, in_field
from npucore.isa.operands import report_overlap
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT16, FLOAT32, INT8, INT32, UINT8, Array
from npucore.numerics.rounding import convert
from npucore.numerics.saturation import limits

# These take dst, the sources, temp_buffer and count. A unary one then takes is_reuse_source.
Unary = Callable[[Tensor, Tensor, Tensor | None, int | None, bool], None]
Binary = Callable[[Tensor, Tensor, Tensor, Tensor | None, int | None], None]

# For a backend that does not describe its routines.
_UNDESCRIBED = RoutineRules(part_unit=BLOCK_BYTES)
_ONE_INSTRUCTION = RoutineRules(parts=0, works_in_place=True)
_HALF_RANGE = (-65504.0, 65504.0)
_INT32_MAX = limits(INT32)[1]


class QuantConfig(NamedTuple):
    """Sizes fixed at compile time. The two middle ones are for a scale and offset per channel."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


class _Domain(NamedTuple):
    """The reference promises no result for some values of the last source."""

    is_outside: Callable[[Array], Any]
    fault: str
    hint: str


def _unary(
    short_name: str,
    function: Callable[[Array], Array],
    domain: tuple[float, float] | None = None,
    *,
    reuses_source: bool = False,
    rounds: bool = False,
    in_place: bool = False,
) -> Unary:
    """A function that `rounds` gives whole numbers, which some generations do by way of int32."""
    name = f"adv.{short_name}"

    @vector_routine(name)
    def run(frame: Frame, dst: Operand, src: Operand, count: int, reuse: bool) -> None:
        core = frame.core
        through_int32 = rounds and core.chip.offers(Feature.THROUGH_INT32, name)
        bounds = (-_INT32_MAX, _INT32_MAX) if through_int32 else domain
        coarse = _rules(frame, src.element.name).uses_reciprocal
        bits = core.chip.rules.vector_library.estimate_bits * coarse

        def compute(values: Array) -> Array:
            exact = function(values.astype(np.float64))
            return exact + functions.stirling_error(values, bits) if bits else exact

        limit, reuse = bounds and _between(*bounds), reuse and reuses_source
        _issue(frame, compute, dst, (src,), count, domain=limit, reuse=reuse, in_place=in_place)

    def call(
        dst: Tensor, src: Tensor, temp_buffer: Tensor | None, count: int | None, reuse_source: bool
    ) -> None:
        run(temp_buffer, dst, src, _count(count, src), reuse_source)

    call.__name__ = call.__qualname__ = short_name
    return call


acos = _unary("acos", np.arccos, (-1, 1))
acosh = _unary("acosh", np.arccosh, (1, _HALF_RANGE[1]))
asin = _unary("asin", np.arcsin, (-1, 1))
asinh = _unary("asinh", np.arcsinh, _HALF_RANGE)
atan = _unary("atan", np.arctan)
atanh = _unary("atanh", np.arctanh, (-0.99, 0.99))
ceil = _unary("ceil", np.ceil, rounds=True)
cos = _unary("cos", np.cos, _HALF_RANGE, reuses_source=True)
cosh = _unary("cosh", np.cosh)
digamma = _unary("digamma", functions.digamma, reuses_source=True)
erf = _unary("erf", functions.erf)
erfc = _unary("erfc", functions.erfc)
floor = _unary("floor", np.floor, rounds=True)
frac = _unary("frac", functions.frac, rounds=True)
lgamma = _unary("lgamma", functions.lgamma, reuses_source=True)
log = _unary("log", np.log)
round = _unary("round", np.rint, rounds=True, in_place=True)
sign = _unary("sign", functions.sign)
sin = _unary("sin", np.sin, _HALF_RANGE, reuses_source=True)
sinh = _unary("sinh", np.sinh)
tan = _unary("tan", np.tan, _HALF_RANGE)
tanh = _unary("tanh", np.tanh)
trunc = _unary("trunc", np.trunc, rounds=True, in_place=True)


def exp(
    dst: Tensor,
    src: Tensor,
    temp_buffer: Tensor | None,
    count: int,
    taylor_expand_level: int,
    is_reuse_source: bool = False,
) -> None:
    """e to the whole part, times a Taylor series of that degree for the fraction."""
    _exp(temp_buffer, dst, src, count, taylor_expand_level, is_reuse_source)


@vector_routine("adv.exp")
def _exp(frame: Frame, dst: Operand, src: Operand, count: int, level: int, reuse: bool) -> None:
    fit = frame.fit
    level = in_field(frame.core, frame.name, "[[taylor_expand_level]]", level, 8)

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

    rules = None if level else _ONE_INSTRUCTION
    _issue(frame, compute, dst, (src,), count, reuse=reuse and level > 0, rules=rules)


def power(
    dst: Tensor, src0: Tensor, src1: Tensor, temp_buffer: Tensor | None, count: int | None = None
) -> None:
    _power(temp_buffer, dst, src0, src1, _count(count, src0))


@vector_routine("adv.power")
def _power(frame: Frame, dst: Operand, src0: Operand, src1: Operand, count: int) -> None:
    is_float, clamps, domain = dst.element.kind == "float", INT32 in frame.core.saturating, None
    # It rounds the exponent as Round does, to see whether that is odd.
    if (is_float or clamps) and frame.core.chip.offers(Feature.THROUGH_INT32, "adv.round"):
        domain = _Domain(
            lambda exponent: (
                np.isfinite(exponent) & ((exponent if is_float else np.abs(exponent)) >= _INT32_MAX)
            ),
            f"an exponent of {_INT32_MAX} or more",
            "clamp the exponent first",
        )

    def compute(base: Array, exponent: Array) -> Any:
        if is_float:
            return np.power(base.astype(np.float64), exponent)
        times = np.abs(exponent.astype(np.int64))
        if clamps:
            result = np.clip(np.power(base.astype(np.float64), times), *limits(INT32))
        else:
            result = np.power(base.astype(np.int64), times)
        result = result.astype(np.int32)
        # A negative exponent gives the truncated reciprocal, and 0 for that of 0.
        return np.where((exponent < 0) & (np.abs(result) != 1), 0, result)

    _issue(frame, compute, dst, (src0, src1), count, domain=domain)


def xor(
    dst: Tensor, src0: Tensor, src1: Tensor, temp_buffer: Tensor | None, count: int | None = None
) -> None:
    _xor(temp_buffer, dst, src0, src1, _count(count, src0))


@vector_routine("adv.xor")
def _xor(frame: Frame, dst: Operand, src0: Operand, src1: Operand, count: int) -> None:
    _issue(frame, np.bitwise_xor, dst, (src0, src1), count)


def axpy(
    dst: Tensor, src: Tensor, scalar: Immediate, temp_buffer: Tensor | None, count: int | None
) -> None:
    """Unlike the instruction of that name, it multiplies and adds halves in float32."""
    _axpy(temp_buffer, dst, src, scalar, _count(count, src))


@vector_routine("adv.axpy")
def _axpy(frame: Frame, dst: Operand, src: Operand, scalar: Immediate, count: int) -> None:
    fit = frame.fit

    def compute(factor: Any, x: Array, y: Array) -> Array:
        return fit(x.astype(np.float32) * np.float32(factor), FLOAT32) + y

    _issue(frame, compute, dst, (src,), count, scalars=(scalar,), accumulates=True)


def quant(
    dst: Tensor,
    src: Tensor,
    temp_buffer: Tensor | None,
    scale: Immediate,
    offset: Immediate,
    count: int | None = None,
    config: QuantConfig | None = None,
) -> None:
    """A config with both a count and a buffer size replaces the call's own."""
    _quant(temp_buffer, dst, src, scale, offset, _count(count, src), config)


@vector_routine("adv.quant")
def _quant(
    frame: Frame,
    dst: Operand,
    src: Operand,
    scale: Immediate,
    offset: Immediate,
    count: int,
    config: QuantConfig | None,
) -> None:
    (core, name, temp, room), fit = frame, frame.fit
    fixed_count, _, _, fixed_size = config or QuantConfig()
    if fixed_count and fixed_size and core.chip.offers(Feature.FIXED_SIZES, name):
        count = fixed_count
        if temp is not None and not room.is_stack:
            if fixed_size > room.size:
                core.report(
                    Kind.BAD_PARAMETER if 2 * count > room.size else Kind.NOT_PORTABLE,
                    f"[[{name}]] has [[work_local_size]] {fixed_size}, but a [[temp_buffer]] of "
                    f"{room.size} bytes",
                    "[[work_local_size]] must not exceed the buffer",
                )
            frame = frame._replace(room=Room(min(fixed_size, room.size)))
    if count > 0 and count * dst.element.size % BLOCK_BYTES:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has {count} elements, but the reference asks for whole blocks of "
            f"{BLOCK_BYTES} bytes; the library's code takes any count",
            f"round the count up to a multiple of {BLOCK_BYTES}",
        )

    def compute(factor: Any, shift: Any, values: Array) -> Any:
        scaled = fit(fit(values, FLOAT16) * np.float16(factor), FLOAT16)
        return convert(fit(scaled + np.float16(shift), FLOAT16), INT8)

    _issue(frame, compute, dst, (src,), count, scalars=(scale, offset), in_place=True)


def _count(count: int | None, src: Tensor) -> int:
    return src.size if count is None else count


def _between(low: float, high: float) -> _Domain:
    fault = f"an input outside {low:.10g} to {high:.10g}"
    return _Domain(lambda x: (x < low) | (x > high), fault, "clamp or reduce the input first")


def _rules(frame: Frame, variant: str, reuse: bool = False) -> RoutineRules:
    variants = frame.core.chip.rules.vector_library.routines.get(frame.name, {})
    return (reuse and variants.get(f"{variant}:reuse")) or variants.get(variant, _UNDESCRIBED)


def _issue(
    frame: Frame,
    compute: Callable[..., Array],
    dst: Operand,
    sources: tuple[Operand, ...],
    count: int,
    *,
    scalars: Sequence[Immediate] = (),
    domain: _Domain | None = None,
    reuse: bool = False,
    accumulates: bool = False,
    in_place: bool = False,
    rules: RoutineRules | None = None,
) -> None:
    """Store `compute(*scalars, *sources)`, which also gets the old `dst` if it `accumulates`.

    With `reuse`, it works in a float32 source's memory. With `in_place`, the reference lets `dst`
    be a source.
    """
    core, name, variant = frame.core, frame.name, frame.begin(dst, *sources)
    rules = rules or _rules(frame, variant, reuse)
    count = checked_count(core, name, count)
    if not count:
        return
    write, reads = dst.dense(count), [source.dense(count) for source in sources]
    shifts = {core.distance(write, read) for read in reads} - {None}
    if any(shifts) or (shifts and not (in_place or rules.works_in_place)):
        report_overlap(core, name)
    elif shifts and not in_place:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] works in place, which the reference does not allow, though the library's "
            f"code for {variant} gives the right result",
            "give [[dst]] memory of its own",
        )
    writes = [write]
    if reuse and dst.element is FLOAT32 and not shifts:
        writes.append(sources[0].moved(0, UINT8).dense(count * FLOAT32.size))
    reads += [write] * accumulates
    fit, element, inputs = frame.fit, dst.element, len(reads)

    def store(numbers: tuple[Any, ...], *arrays: Array) -> None:
        arrays[inputs][...] = fit(compute(*numbers, *arrays[:inputs]), element)
        for source in arrays[inputs + 1 :]:
            clobber(source)

    def bind(running: Core, *numbers: Any) -> Effect:
        effect = partial(store, numbers)
        return _guarded(running, name, domain, inputs - 1, effect) if domain else effect

    if rules.waits:
        # It waits between its steps, so its last step is still running when it returns.
        for pipes in ((Pipe.V, Pipe.S), (Pipe.S, Pipe.V), (Pipe.S, Pipe.MTE3)):
            pulse(core, *pipes)
    if scalars or domain:
        core.issue(name, Pipe.V, Flow.LANES, bind, reads, writes, scalars=scalars)
    else:
        core.issue(name, Pipe.V, Flow.LANES, partial(store, ()), reads, writes)
    _use_resources(frame, rules, count, (write, *reads))
    if rules.ends_in_dst:
        core.issue(name, Pipe.V, Flow.COPY, lambda *_: None, (write,), (write,))


def _guarded(core: Core, name: str, domain: _Domain, index: int, effect: Effect) -> Effect:
    """The effect, after a look at the values of the read at `index`."""
    site = core.site

    def guarded(*arrays: Array) -> None:
        if domain.is_outside(arrays[index].astype(np.float64)).any():
            message = f"[[{name}]] has {domain.fault}, where the reference promises no result"
            core.report(Kind.NOT_PORTABLE, message, domain.hint, locations=[core.locate(site)])
        effect(*arrays)

    return guarded


def _use_resources(frame: Frame, rules: RoutineRules, count: int, operands: Sequence[Span]) -> None:
    """What the routine uses besides its operands."""
    if rules.compares:
        overwrite_compare_register(frame.core, frame.name)
    if rules.reserves:
        use_reserved(frame.core, frame.name, 0)
    least = rules.parts * rules.part_unit
    if least and frame.suffices(least, rules.advised_bytes) and rules.idle_parts < rules.parts:
        frame.overwrite(frame.in_parts(rules, count), operands, drains=rules.ends_with_barrier)
