"""What each lane-wise instruction computes.

A fused instruction rounds, and saturates, after each of its steps, as the vendor's boundary
tables and worked examples show.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect, Traced
from npucore.contract.operands import Immediate, Operand
from npucore.isa.operands import move
from npucore.isa.vector.lanes import Form
from npucore.isa.vector.lanewise import (
    Binary,
    Fit,
    Formula,
    Unary,
    WithScalar,
    binary,
    step,
    unary,
    with_scalar,
)
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import define, instruction
from npucore.numerics import estimates
from npucore.numerics.dtypes import Array


def _extreme(choose: np.ufunc, merge_signs: np.ufunc) -> Effect:
    """`choose`, but ranking -0 below +0, which NumPy leaves to chance."""

    def effect(first: Any, second: Any, out: Array) -> None:
        if out.dtype.kind != "f" or not np.count_nonzero(tied := first == second):
            choose(first, second, out=out)
            return
        bits = f"u{out.itemsize}"
        merged = merge_signs(first.view(bits), second.view(bits)).view(out.dtype)
        choose(first, second, out=out)
        np.copyto(out, merged, where=tied)

    return effect


_maximum = _extreme(np.maximum, np.bitwise_and)
_minimum = _extreme(np.minimum, np.bitwise_or)


def _relu(src: Array, out: Array) -> None:
    np.maximum(src, 0, out=out)
    out += 0  # turns -0 into +0


def _leaky_relu(slope: Any, src: Array, out: Array) -> None:
    out[...] = src
    np.multiply(out, slope, out=out, where=np.signbit(out))


def _rsqrt(src: Array, out: Array) -> None:
    out[...] = 1 / np.sqrt(src, dtype=np.float64)


def _multiply_add(fit: Fit) -> Effect:
    multiply, add = fit(np.multiply), fit(np.add)

    def effect(first: Any, second: Array, addend: Array, out: Array) -> None:
        product = np.empty(out.shape, out.dtype)
        multiply(first, second.astype(out.dtype, copy=False), product)
        add(product, addend, out)

    return effect


def _scale_destination(fit: Fit) -> Effect:
    multiply_add = _multiply_add(fit)
    return lambda src0, src1, dst, out: multiply_add(src0, dst, src1, out)


def _then_relu(build: Callable[[Fit], Effect]) -> Callable[[Fit], Effect]:
    def effect(compute: Effect, *arrays: Array) -> None:
        compute(*arrays)
        _relu(arrays[-1], arrays[-1])

    return lambda fit: partial(effect, build(fit))


def _estimating(name: str, text: str, estimate: estimates.Estimate, exact: Effect) -> Unary:
    """An instruction that is as coarse as the backend says."""

    def decode(core: Decoder, dst: Operand, src: Operand, form: Form) -> None:
        bits = core.chip.rules.vector_library.estimate_bits
        compute = partial(estimates.looked_up, estimate, bits) if bits else exact
        Formula(name, step(compute)).decode(core, form, (dst, src))

    return define(name, text, decode, Pipe.V)


def _logic(name: str, text: str, combine: np.ufunc, passes: Callable[[Array], Array]) -> Binary:
    """An unknown bit shows in the result where the other operand's bit `passes` it."""

    def follow(reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        first, second = unknown
        left, right = (passes(read.view(first.dtype)) for read in reads)
        shown: Array = first & (second | right) | second & left
        return shown

    return binary(name, text, lambda _: Traced(combine, follow))


def _shift(name: str, text: str, shift: np.ufunc) -> WithScalar:
    def bind(effect: Effect, core: Core, distance: Any) -> Effect:
        bits = 8 * distance.itemsize
        if not 0 <= distance <= bits:
            core.report(Kind.BAD_PARAMETER, f"[[{name}]] shifts by {distance}, outside 0 to {bits}")
        if shift is np.left_shift and distance.dtype.kind == "i":
            return partial(_shift_keeping_sign, core, core.site, distance)
        return lambda src, out: effect(src, distance, out)

    return with_scalar(name, text, lambda _: shift, bind=bind)


def _shift_keeping_sign(core: Core, site: Site, distance: Any, src: Array, out: Array) -> None:
    """A signed left shift keeps the sign bit, says the reference. C does not, so warn of it."""
    sign = np.iinfo(src.dtype).min
    signs = src & sign
    np.left_shift(src, distance, out=out)
    if ((out & sign) != signs).any():
        out[...] = out & ~sign | signs
        core.report(
            Kind.NOT_PORTABLE,
            f"[[shift_left]] overflows {src.dtype}: npucore keeps the sign bit, as the reference "
            "says, but a C shift does not, and no recorded run shows which the card does",
            "shift an unsigned view of the tensor to move bits into the top place",
            locations=[core.locate(site)],
        )


@instruction("duplicate", Pipe.V)
def duplicate(core: Decoder, dst: Operand, scalar: Immediate, form: Form) -> None:
    """dst = scalar"""
    Formula("duplicate", lambda _: move).decode(core, form, (dst,), scalar)


abs = unary("abs", "dst = |src|", step(np.abs))
exp = unary("exp", "dst = e ** src", step(np.exp))
ln = unary("ln", "dst = ln(src)", step(np.log))
relu = unary("relu", "dst = max(src, 0)", step(_relu))
sqrt = unary("sqrt", "dst = sqrt(src)", step(np.sqrt))
reciprocal = _estimating(
    "reciprocal", "dst = an 8-bit estimate of 1 / src", estimates.reciprocal, np.reciprocal
)
rsqrt = _estimating("rsqrt", "dst = an 8-bit estimate of 1 / sqrt(src)", estimates.rsqrt, _rsqrt)

add = binary("add", "dst = src0 + src1", step(np.add), folds=True)
sub = binary("sub", "dst = src0 - src1", step(np.subtract), folds=True)
mul = binary("mul", "dst = src0 * src1", step(np.multiply), folds=True)
div = binary("div", "dst = src0 / src1", step(np.divide))
max = binary("max", "dst = max(src0, src1)", step(_maximum), folds=True)
min = binary("min", "dst = min(src0, src1)", step(_minimum), folds=True)
add_relu = binary("add_relu", "dst = max(src0 + src1, 0)", _then_relu(step(np.add)), folds=True)
sub_relu = binary(
    "sub_relu", "dst = max(src0 - src1, 0)", _then_relu(step(np.subtract)), folds=True
)
mul_add_dst = binary(
    "mul_add_dst", "dst = src0 * src1 + dst", _multiply_add, reads_destination=True, converts=True
)
fused_mul_add = binary(
    "fused_mul_add", "dst = src0 * dst + src1", _scale_destination, reads_destination=True
)
fused_mul_add_relu = binary(
    "fused_mul_add_relu",
    "dst = max(src0 * dst + src1, 0)",
    _then_relu(_scale_destination),
    reads_destination=True,
)

adds = with_scalar("adds", "dst = src + scalar", step(np.add))
muls = with_scalar("muls", "dst = src * scalar", step(np.multiply))
maxs = with_scalar("maxs", "dst = max(src, scalar)", step(_maximum))
mins = with_scalar("mins", "dst = min(src, scalar)", step(_minimum))
leaky_relu = with_scalar(
    "leaky_relu", "dst = src * scalar if src is negative else src", step(_leaky_relu)
)
axpy = with_scalar(
    "axpy", "dst = src * scalar + dst", _multiply_add, reads_destination=True, converts=True
)

_INVERT = Traced(np.invert, lambda _, unknown: unknown[0])
bitwise_not = unary("bitwise_not", "dst = ~src", lambda _: _INVERT)
bitwise_and = _logic("bitwise_and", "dst = src0 & src1", np.bitwise_and, np.asarray)
bitwise_or = _logic("bitwise_or", "dst = src0 | src1", np.bitwise_or, np.invert)
shift_left = _shift("shift_left", "dst = src << scalar", np.left_shift)
shift_right = _shift("shift_right", "dst = src >> scalar", np.right_shift)
