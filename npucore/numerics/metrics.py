"""How far a tensor is from its reference: the sums behind each metric, and a quick summary."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from npucore.numerics.dtypes import Array

# The sums are taken a piece at a time, which stays in the cache.
_PIECE = 1 << 15
# Sums of squares between these are safe in float32.
_LEAST_SUM, _MOST_SUM = 1e-20, 1e30
# Fewer wrong elements in a mask may all lie on a threshold.
_FEWEST_MARKS = 4


@dataclass
class Sums:
    """Sums over pieces of x and its reference y: the squares of x - y, x and y, and x times y."""

    error: float = 0.0
    x: float = 0.0
    y: float = 0.0
    product: float = 0.0

    @classmethod
    def of(cls, x: Array, y: Array, error: Array) -> Self:
        return cls(_dot(error, error), _dot(x, x), _dot(y, y), _dot(x, y))

    def add(self, piece: Self) -> None:
        self.error += piece.error
        self.x += piece.x
        self.y += piece.y
        self.product += piece.product

    @property
    def distance(self) -> float:
        """The norm of the error over the norm of y, which must not be zero."""
        return math.sqrt(self.error / self.y)

    @property
    def cosine(self) -> float | None:
        """None if x or y is all zeros."""
        if not (self.x and self.y):
            return None
        # One root gives exactly 1 for equal tensors, but the product may be out of range.
        both = self.x * self.y
        norms = math.sqrt(both) if 0 < both < math.inf else math.sqrt(self.x) * math.sqrt(self.y)
        return min(max(self.product / norms, -1.0), 1.0)


@dataclass(frozen=True)
class Difference:
    """Measured over the elements that are finite in float32.

    `relative` is the norm of the difference over the norm of the float32 values; for integers,
    booleans and text it is the share of elements that differ. If most of the nonzero ones do, it
    is their share. Integers of up to 16 bits may be amounts, such as pixels, so theirs is at most
    the RMS of the difference over their standard deviation. It is infinite if the shapes differ, or
    if `non_finite` elements, Inf or NaN, stand where float32 has numbers. `largest` is the largest
    absolute difference. `cosine` is None where it is not defined.
    """

    relative: float = 0.0
    largest: float = 0.0
    cosine: float | None = None
    non_finite: int = 0


INCOMPARABLE = Difference(math.inf, math.inf)


def is_float(value: object) -> bool:
    """Whether this is a tensor of floats, counting those that NumPy lacks, such as bfloat16."""
    return isinstance(value, np.ndarray | np.generic) and "float" in value.dtype.name


def comparable(got: Any, exact: Any) -> bool:
    """Whether both are tensors of floats, of one shape."""
    return is_float(got) and is_float(exact) and got.shape == exact.shape


def tensors_in(value: object) -> Iterator[Array]:
    """The float tensors of a value of a graph: a tensor, or a sequence or map of them."""
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(member)
    elif is_float(value) or isinstance(value, float):
        yield np.asarray(value)


def is_finite(value: object) -> bool:
    return all(np.isfinite(tensor).all() for tensor in tensors_in(value))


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
    share = float(unequal / theirs.size)
    if theirs.dtype.kind not in "iub":
        return Difference(share, math.inf)
    # In a mask that is nearly empty, a few elements are all that it says.
    marked = np.count_nonzero((ours != 0) | (theirs != 0))
    if unequal >= _FEWEST_MARKS and 2 * unequal > marked:
        share = float(unequal / marked)
    gap = np.abs(ours.astype(np.float64) - theirs)
    if theirs.dtype.kind != "b" and theirs.itemsize <= 2 and (spread := theirs.std()):
        share = min(share, float(np.sqrt(np.mean(gap * gap)) / spread))
    return Difference(share, float(gap.max()))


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
    sums, largest, non_finite = Sums(), 0.0, 0
    if got.flags.f_contiguous and exact.flags.f_contiguous:
        got, exact = got.T, exact.T  # as transposed weights are, which would else be copied
    wide = np.float64 if np.float64 in (got.dtype, exact.dtype) else np.float32
    with np.errstate(all="ignore"):
        for pieces in zip(_pieces(got, wide), _pieces(exact, wide), strict=True):
            a, b = pieces
            piece = Sums.of(a, b, gap := a - b)
            if not (piece.y > _LEAST_SUM and piece.y + piece.error < _MOST_SUM):
                usable = np.isfinite(b)
                non_finite += int(np.count_nonzero(usable & ~np.isfinite(a)))
                a, b = a[usable].astype(np.float64), b[usable].astype(np.float64)
                piece = Sums.of(a, b, gap := a - b)
            sums.add(piece)
            if not piece.error <= largest * largest:  # else no element can exceed it
                largest = max(largest, float(gap.max(initial=0)), -float(gap.min(initial=0)))
    if non_finite:
        return Difference(math.inf, math.inf, None, non_finite)
    if not sums.y:
        # Zeros give nothing to be relative to, so the difference stands as it is.
        return Difference(largest, largest)
    return Difference(sums.distance, largest, sums.cosine)


def _dot(a: Array, b: Array) -> float:
    # For float64, BLAS starts threads, which take a hundred times as long on a busy machine.
    return float(a.dot(b) if a.dtype == np.float32 else (a * b).sum())


def _pieces(tensor: Array, dtype: type) -> Iterator[Array]:
    flat = tensor.reshape(-1)
    for start in range(0, flat.size, _PIECE):
        yield flat[start : start + _PIECE].astype(dtype, copy=False)
