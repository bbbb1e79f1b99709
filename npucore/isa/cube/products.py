"""The cube's arithmetic. Sums are float32, or exact for integers, in an order of BLAS's choice."""

from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np

from npucore.contract.instructions import Effect
from npucore.numerics.dtypes import FLOAT16, FLOAT32, Array, DType
from npucore.numerics.hf32 import round_to_hf32
from npucore.numerics.saturation import limits, saturate

Widen = Callable[[Array], Array]


@cache
def widening(element: DType, hf32: bool, ties_to_zero: bool) -> Widen:
    """How inputs become a type that BLAS multiplies: NumPy's own loops take 100 times as long."""
    if element is FLOAT16:
        # Looking every value up is faster than NumPy's cast.
        table = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
        return lambda values: table.take(values.view(np.uint16), mode="wrap")
    if element is FLOAT32 and hf32:
        return partial(round_to_hf32, ties_to_zero=ties_to_zero)
    wide = np.float32 if element.kind == "float" else np.float64
    return lambda values: values.astype(wide, order="C")


@lru_cache(maxsize=256)
def product(m: int, n: int, widen: Widen, element: DType, clamp: bool) -> Effect:
    """The effect that takes A, the transpose of B, perhaps C's first value, and C."""

    def multiply(left: Array, right: Array, *rest: Array) -> None:
        sums = widen(left).reshape(m, -1) @ widen(right).reshape(n, -1).T
        store_sums(sums, element, clamp, *rest)

    return multiply


def store_sums(sums: Array, element: DType, clamp: bool, *operands: Array) -> None:
    """Add the first value, a bias row or a whole matrix, if there is one, and fill C."""
    *first, out = operands
    sums = sums.reshape(out.shape)
    if first:
        sums += first[0] if first[0].ndim > 1 else first[0].reshape(out.shape[out.ndim // 2 :])
    out[...] = sums if element.kind == "float" else np.clip(sums, *limits(element))
    if clamp and element.kind == "float":
        saturate(out, element)
