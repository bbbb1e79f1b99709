"""The cube's arithmetic. Sums are float32, or exact for integers, in an order of BLAS's choice."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from npucore.contract.instructions import Effect, Traced, wholly_unknown
from npucore.isa.cube.fractals import SIDE
from npucore.isa.cube.registers import Hf32
from npucore.numerics.dtypes import FLOAT16, FLOAT32, Array, DType
from npucore.numerics.hf32 import round_to_hf32
from npucore.numerics.rounding import widen_halves
from npucore.numerics.saturation import clamp_integers, saturate

Widen = Callable[[Array], Array]


def widening(element: DType, hf32: Hf32) -> Widen:
    """How inputs become a type that BLAS multiplies: NumPy's own loops take 100 times as long."""
    if element is FLOAT16:
        return widen_halves
    if element is FLOAT32 and hf32.enabled:
        return partial(round_to_hf32, ties_to_zero=hf32.ties_to_zero)
    wide = np.float32 if element.kind == "float" else np.float64
    return lambda values: values.astype(wide, order="C")


def multiplication(
    m: int, n: int, whole_fractals: bool, widen: Widen, element: DType, clamp: bool
) -> Effect:
    """The effect that takes A, the transpose of B, perhaps C's first value, and C.

    `whole_fractals` says that B fills each fractal that it touches.
    """

    def multiply(left: Array, right: Array, *rest: Array) -> None:
        sums = widen(left).reshape(m, -1) @ widen(right).reshape(n, -1).T
        store_sums(sums, element, clamp, *rest)

    def multiply_by_slabs(left: Array, right: Array, *rest: Array) -> None:
        # A product per 16 columns comes out in L0C's own order, which saves two strided passes.
        columns = right.reshape(slabs, SIDE, *right.shape[2:]).transpose(0, 2, 3, 1)
        sums = widen(left).reshape(m, -1) @ widen(columns).reshape(slabs, -1, SIDE)
        *first, out = (
            c.reshape(slabs, 1, SIDE) if c.ndim == 1 else c[0].swapaxes(0, 1) for c in rest
        )
        _finish(sums, first, out, element, clamp)

    slabs = n // SIDE
    effect = multiply_by_slabs if whole_fractals else multiply
    return Traced(effect, partial(follow_product, m, n, element))


def follow_product(
    m: int, n: int, element: DType, reads: Sequence[Array], unknown: Sequence[Array]
) -> Array:
    """An unknown element of A makes its row of C unknown, and one of B its column."""
    left, right = unknown[0].reshape(m, -1) != 0, unknown[1].reshape(n, -1) != 0
    if element.kind == "float" or left.shape[1] != right.shape[1]:
        reached = np.logical_or.outer(left.any(axis=1), right.any(axis=1))
    else:
        # Unlike a float, which may be NaN, any integer times 0 is 0.
        a, b = left | (reads[0].reshape(m, -1) != 0), right | (reads[1].reshape(n, -1) != 0)
        reached = np.hstack((left, a)).astype(np.float32) @ np.hstack((b, right)).T != 0
    for first in unknown[2:]:
        reached = reached | (first.reshape(-1, n) != 0)
    return wholly_unknown(reached, element.size)


def store_sums(sums: Array, element: DType, clamp: bool, *operands: Array) -> None:
    """Add the first value, a bias row or a whole matrix, if there is one, and fill C."""
    *first, out = operands
    first = [c if c.ndim > 1 else c.reshape(out.shape[out.ndim // 2 :]) for c in first]
    _finish(sums.reshape(out.shape), first, out, element, clamp)


def _finish(sums: Array, first: list[Array], out: Array, element: DType, clamp: bool) -> None:
    if element.kind != "float":
        out[...] = clamp_integers(sum(first, sums), element)
        return
    if first:
        np.add(sums, first[0], out)
    else:
        out[...] = sums
    if clamp:
        saturate(out, element)
