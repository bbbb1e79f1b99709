"""What each lane-by-lane instruction computes.

A fused instruction rounds, and saturates, after each of its steps, as the vendor's boundary
tables and worked examples show.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect, Op, Traced
from npucore.isa.vector.lanewise import Fit, Formula, lanewise_op
from npucore.machine.core import Core
from npucore.numerics import estimates
from npucore.numerics.dtypes import Array


def _extreme(choose: np.ufunc, merge_signs: np.ufunc) -> Effect:
    """`choose`, but ranking -0 below +0, which NumPy leaves to chance."""

    def effect(first: Any, second: Any, out: Array) -> None:
        if out.dtype.kind != "f" or not (tied := first == second).any():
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


def _estimating_op(name: str, estimate: estimates.Estimate, exact: Effect) -> Op:
    """An instruction that is as coarse as the backend says."""

    @cache
    def run_with(bits: int) -> Callable[..., None]:
        compute = partial(estimates.looked_up, estimate, bits) if bits else exact
        return lanewise_op(name, _step(compute)).run

    def run(core: Core, *operands: Any) -> None:
        run_with(core.launch.rules.vector_library.estimate_bits)(core, *operands)

    return Op(name, run, Pipe.V)


def _fill(value: Any, out: Array) -> None:
    out[...] = value


def _shift_left(distance: Any, src: Array, out: Array) -> None:
    np.left_shift(src, distance, out=out)


def _shift_right(distance: Any, src: Array, out: Array) -> None:
    np.right_shift(src, distance, out=out)


def _bind_distance(core: Core, name: str, shift: Effect, distance: Any) -> Effect:
    bits = 8 * distance.itemsize
    if not 0 <= distance <= bits:
        core.report(Kind.BAD_PARAMETER, f"{name} shifts by {distance}, outside 0 to {bits}")
    return lambda src, out: shift(distance, src, out)


def _bind_left_distance(core: Core, name: str, shift: Effect, distance: Any) -> Effect:
    """A signed left shift keeps the sign bit, says the reference. C does not, so warn of it."""
    logical = _bind_distance(core, name, shift, distance)
    if distance.dtype.kind == "u":
        return logical
    here = core.locate()

    def arithmetic(src: Array, out: Array) -> None:
        sign = np.iinfo(src.dtype).min
        signs = src & sign
        logical(src, out)
        if ((out & sign) != signs).any():
            out[...] = out & ~sign | signs
            core.report(
                Kind.NOT_PORTABLE,
                f"{name} overflows {src.dtype}: npucore keeps the sign bit, as the reference "
                "says, but a C shift does not, and no recorded run shows which the card does",
                "shift an unsigned view of the tensor to move bits into the top place",
                locations=[here],
            )

    return arithmetic


def _step(compute: Effect, *, folds: bool = False) -> Formula:
    return Formula(lambda fit: fit(compute), folds=folds)


def _bitwise(compute: Effect) -> Formula:
    return Formula(lambda _: compute)


def _follow_logic(
    passes: Callable[[Array], Array], reads: Sequence[Array], unknown: Sequence[Array]
) -> Array:
    """An unknown bit shows unless the other operand's bit settles the result."""
    first, second = unknown
    left, right = (passes(read.view(first.dtype)) for read in reads)
    shown: Array = first & (second | right) | second & left
    return shown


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
    def build_both(fit: Fit) -> Effect:
        compute = build(fit)

        def effect(*arrays: Array) -> None:
            compute(*arrays)
            _relu(arrays[-1], arrays[-1])

        return effect

    return build_both


FORMULAS = {
    "abs": _step(np.abs),
    "exp": _step(np.exp),
    "ln": _step(np.log),
    "relu": _step(_relu),
    "sqrt": _step(np.sqrt),
    "add": _step(np.add, folds=True),
    "sub": _step(np.subtract, folds=True),
    "mul": _step(np.multiply, folds=True),
    "div": _step(np.divide),
    "max": _step(_maximum, folds=True),
    "min": _step(_minimum, folds=True),
    "adds": _step(np.add),
    "muls": _step(np.multiply),
    "maxs": _step(_maximum),
    "mins": _step(_minimum),
    "leaky_relu": _step(_leaky_relu),
    "add_relu": Formula(_then_relu(lambda fit: fit(np.add)), folds=True),
    "sub_relu": Formula(_then_relu(lambda fit: fit(np.subtract)), folds=True),
    "axpy": Formula(_multiply_add, reads_destination=True, converts=True),
    "mul_add_dst": Formula(_multiply_add, reads_destination=True, converts=True),
    "fused_mul_add": Formula(_scale_destination, reads_destination=True),
    "fused_mul_add_relu": Formula(_then_relu(_scale_destination), reads_destination=True),
    "bitwise_not": _bitwise(Traced(np.invert, lambda _, unknown: unknown[0])),
    "bitwise_and": _bitwise(Traced(np.bitwise_and, partial(_follow_logic, np.asarray))),
    "bitwise_or": _bitwise(Traced(np.bitwise_or, partial(_follow_logic, np.invert))),
    "shift_left": Formula(lambda _: _shift_left, bind_scalar=_bind_left_distance),
    "shift_right": Formula(lambda _: _shift_right, bind_scalar=_bind_distance),
    "duplicate": _bitwise(_fill),
}

OPS = (
    *(lanewise_op(name, formula) for name, formula in FORMULAS.items()),
    _estimating_op("reciprocal", estimates.reciprocal, np.reciprocal),
    _estimating_op("rsqrt", estimates.rsqrt, _rsqrt),
)
