"""How far a tensor is from its float32 counterpart."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from npucore.numerics.dtypes import Array

# The sums are taken in float64, a piece at a time, so that they cost little memory.
_PIECE = 1 << 16


@dataclass(frozen=True)
class Difference:
    """Measured over the elements that are finite in float32.

    `relative` is the norm of the difference over the norm of the float32 values; for integers,
    booleans and text it is the share of elements that differ. It is infinite if the shapes differ,
    or if `non_finite` elements, Inf or NaN, stand where float32 has numbers. `largest` is the
    largest absolute difference. `cosine` is None where it is not defined.
    """

    relative: float = 0.0
    largest: float = 0.0
    cosine: float | None = None
    non_finite: int = 0


INCOMPARABLE = Difference(math.inf, math.inf)


def is_float(value: object) -> bool:
    """Whether this is a tensor of floats, counting those that NumPy lacks, such as bfloat16."""
    return isinstance(value, np.ndarray | np.generic) and "float" in value.dtype.name


def difference(got: object, exact: object) -> Difference:
    """Compare two values of a graph: tensors, or sequences or maps of them."""
    if isinstance(got, dict) and isinstance(exact, dict):
        return difference([got.get(key) for key in exact], list(exact.values()))
    if isinstance(got, list | tuple) and isinstance(exact, list | tuple):
        return worst(map(difference, got, exact)) if len(got) == len(exact) else INCOMPARABLE
    if got is None or exact is None:
        return Difference() if got is exact else INCOMPARABLE
    ours, theirs = np.asarray(got), np.asarray(exact)
    if ours.shape != theirs.shape:
        return INCOMPARABLE
    if is_float(theirs):
        return _of_floats(ours, theirs)
    if not (unequal := np.count_nonzero(ours != theirs)):
        return Difference()
    largest = _of_floats(ours, theirs).largest if theirs.dtype.kind in "iub" else math.inf
    return Difference(float(unequal / theirs.size), largest)


def worst(differences: Iterable[Difference]) -> Difference:
    return max(differences, key=lambda each: each.relative, default=Difference())


def largest_finite(values: Iterable[object]) -> float:
    """The largest finite magnitude in the float tensors among `values`."""
    largest = 0.0
    for value in filter(is_float, values):
        sizes = np.abs(np.asarray(value, np.float32))
        if not math.isfinite(peak := float(sizes.max(initial=0))):
            peak = float(sizes.max(initial=0, where=np.isfinite(sizes)))
        largest = max(largest, peak)
    return largest


def _of_floats(got: Array, exact: Array) -> Difference:
    error = got_norm = exact_norm = product = largest = 0.0
    non_finite = 0
    with np.errstate(all="ignore"):
        for ours, theirs in zip(_pieces(got), _pieces(exact), strict=True):
            gap = ours - theirs
            if not (usable := np.isfinite(gap)).all():
                non_finite += int(np.count_nonzero(np.isfinite(theirs) & ~np.isfinite(ours)))
                pairs = ours[usable], theirs[usable], gap[usable]
            else:
                pairs = ours, theirs, gap
            a, b, gap = pairs
            error += _dot(gap, gap)
            got_norm += _dot(a, a)
            exact_norm += _dot(b, b)
            product += _dot(a, b)
            largest = max(largest, float(np.abs(gap).max(initial=0)))
    if non_finite:
        return Difference(math.inf, math.inf, None, non_finite)
    if not exact_norm:
        # Zeros give nothing to be relative to, so the difference stands as it is.
        return Difference(largest, largest)
    cosine = product / math.sqrt(got_norm) / math.sqrt(exact_norm) if got_norm else None
    return Difference(math.sqrt(error / exact_norm), largest, cosine)


def _dot(a: Array, b: Array) -> float:
    # Not `@`: BLAS would start its threads for each piece.
    return float(np.einsum("i,i->", a, b))


def _pieces(tensor: Array) -> Iterator[Array]:
    flat = tensor.reshape(-1)
    for start in range(0, flat.size, _PIECE):
        yield flat[start : start + _PIECE].astype(np.float64)
