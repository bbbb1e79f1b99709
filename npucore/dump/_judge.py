"""The verdict on one tensor against its golden partner."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from npucore.dump._masks import FAR, Mask, find_mask
from npucore.dump._metrics import Metrics, is_integral, is_numeric, measure, normal_range
from npucore.dump._tensor import DumpTensor
from npucore.dump._tree import GoldenArray
from npucore.dump._values import Values, array_values, logical_values, stored_values
from npucore.numerics.dtypes import Array
from npucore.support.errors import NpuError, UsageError

Verdict = Literal["equal", "close", "absorbed", "diverged", "skipped", "unmatched"]
_INT32_MAX = 2.0**31 - 1


class Outcome(NamedTuple):
    verdict: Verdict
    note: str = ""
    metrics: Metrics | None = None
    #: Its mask, if that is one that float16 cannot hold, or only just.
    mask: Mask | None = None
    #: Why it diverges, if later ops may absorb that: "an overflow", for one.
    cause: str = ""

    def noting(self, text: str) -> "Outcome":
        return self._replace(note="; ".join(filter(None, (self.note, text))))


@dataclass(frozen=True)
class Judge:
    tolerance: float
    order: int | None
    scratch: Path
    # By the content of both sides: most inputs are an earlier op's output, and are measured once.
    _pairs: dict[Hashable, "_Pair"] = field(default_factory=dict)

    def __call__(
        self, tensor: DumpTensor, golden: DumpTensor | GoldenArray, is_mask: Callable[[Mask], bool]
    ) -> Outcome:
        """`is_mask` decides on elements that have the look of a mask."""
        try:
            if isinstance(golden, DumpTensor):
                return self._tensors(tensor, golden, is_mask)
            ours = stored_values(tensor) if golden.is_stored else self.values(tensor)
            return self._typed(ours, self.values(golden), is_mask)
        except NpuError as error:
            return Outcome("skipped", str(error))

    def values(self, tensor: DumpTensor | GoldenArray) -> Values:
        if isinstance(tensor, DumpTensor):
            return logical_values(tensor, self.order)
        return array_values(tensor.as_file(self.scratch))

    def _tensors(
        self, ours: DumpTensor, golden: DumpTensor, is_mask: Callable[[Mask], bool]
    ) -> Outcome:
        alike = _layout(ours) == _layout(golden)
        if alike and ours.dtype == golden.dtype and not ours.decodable:
            same = ours.sha256() == golden.sha256()
            return Outcome("equal" if same else "diverged", f"{ours.dtype_name}, compared as bytes")
        try:
            x, y = self.values(ours), self.values(golden)
            return self._typed(x, y, is_mask, (_content(ours, x), _content(golden, y)))
        except NpuError:
            if not alike:
                raise
        outcome = self._typed(stored_values(ours), stored_values(golden), is_mask)
        return outcome if outcome.note else outcome.noting("compared as stored, padding included")

    def _typed(
        self,
        ours: Values,
        golden: Values,
        is_mask: Callable[[Mask], bool],
        content: Hashable = None,
    ) -> Outcome:
        if not is_numeric(golden.dtype):
            raise UsageError(
                f"the golden array holds {golden.dtype}; save it as a NumPy number type"
            )
        note = ""
        if _are_bytes_of(ours, golden):
            ours, note = _typed_like(ours, golden), f"bytes read as {golden.dtype.name}"
        elif _are_bytes_of(golden, ours):
            golden, note = _typed_like(golden, ours), f"bytes read as {ours.dtype.name}"
        golden = golden.in_order(ours.order)
        if not _shapes_agree(ours.shape, golden.shape):
            shapes = f"shape {list(ours.shape)} against {list(golden.shape)}"
            return Outcome("diverged", shapes).noting(note)
        pair = _Pair(ours, golden, self.tolerance)
        if content:
            pair = self._pairs.setdefault(content, pair)
        return _elements(pair, is_mask).noting(note)


@dataclass(frozen=True)
class _Pair:
    """Two tensors of one shape, less the elements that a function in `left_out` picks."""

    ours: Values
    golden: Values
    tolerance: float
    left_out: tuple[Callable[[Array, Array], Array], ...] = ()

    def pieces(self) -> Iterator[tuple[Array, Array]]:
        for x, y in zip(self.ours.pieces(), self.golden.pieces(), strict=True):
            kept: Array | slice = slice(None)
            if self.left_out:
                with np.errstate(all="ignore"):
                    kept = ~np.logical_or.reduce([picks(x, y) for picks in self.left_out])
            yield x[kept], y[kept]

    def without(self, picks: Callable[[Array, Array], Array]) -> "_Pair":
        return replace(self, left_out=(*self.left_out, picks))

    @cached_property
    def _measured(self) -> tuple[Metrics, float]:
        return measure(self.pieces)

    @cached_property
    def mask(self) -> Mask | None:
        metrics, peak = self._measured
        return find_mask(self.pieces) if metrics.nonfinite or peak >= FAR else None

    @cached_property
    def outcome(self) -> Outcome:
        metrics = self._measured[0]
        if not metrics.different:
            return Outcome("equal", "", metrics)
        if metrics.nonfinite_mismatches:
            note = f"Inf or NaN differs in {metrics.nonfinite_mismatches} of {metrics.count}"
            return Outcome("diverged", note, metrics)
        exact = is_integral(self.ours.dtype) and is_integral(self.golden.dtype)
        close = not exact and (metrics.relative_euclidean_distance or 0) <= self.tolerance
        return Outcome("close" if close else "diverged", "", metrics)


def _elements(pair: _Pair, is_mask: Callable[[Mask], bool]) -> Outcome:
    types, outcome = (pair.ours.dtype, pair.golden.dtype), pair.outcome
    if any("complex" in dtype.name for dtype in types):
        return outcome
    if not any(map(is_integral, types)) and (mask := pair.mask):
        masked, rest = is_mask(mask), pair.without(mask.covers)
        # A mask dwarfs the other elements, so they are measured alone, even if it is the same.
        if outcome.verdict != "equal" and (masked or rest.outcome.verdict == "diverged"):
            note = f"a mask in {mask.count} of {mask.size} elements is left out"
            if not masked and outcome.verdict == "diverged":
                return outcome
            if not masked:
                note = f"measured without {mask.count} huge of {mask.size} elements"
            pair, outcome = rest, rest.outcome.noting(note)
            if outcome.verdict == "equal":
                outcome = outcome._replace(verdict="close")
        outcome = outcome._replace(mask=mask if masked else None)
    if outcome.verdict != "diverged":
        return outcome
    return outcome._replace(cause=_out_of_range(pair))


def _out_of_range(pair: _Pair) -> str:
    """The cause, if the pair diverges only in values that one side's type cannot hold."""
    types = pair.ours.dtype, pair.golden.dtype
    ranges = [(0.0, _INT32_MAX) if is_integral(it) else normal_range(it) for it in types]
    least, limit = max(low for low, _ in ranges), min(high for _, high in ranges)

    def size(x: Array, y: Array) -> Array:
        larger: Array = np.maximum(abs(x.astype(np.float64)), abs(y.astype(np.float64)))
        return larger

    if pair.without(lambda x, y: size(x, y) >= limit).outcome.verdict != "diverged":
        return "an overflow"
    if pair.without(lambda x, y: size(x, y) < least).outcome.verdict != "diverged":
        return "an underflow"
    return ""


def _are_bytes_of(flat: Values, typed: Values) -> bool:
    """A kernel's argument that came as a bare address is dumped as a vector of uint8."""
    if flat.dtype != "uint8" or len(flat.shape) != 1 or typed.dtype == "uint8":
        return False
    return typed.dtype == "int8" or flat.shape[0] != prod(typed.shape)


def _typed_like(flat: Values, typed: Values) -> Values:
    needed = prod(typed.shape) * typed.dtype.itemsize
    if flat.shape[0] != needed:
        raise UsageError(
            f"one side is {flat.shape[0]} bare bytes, and the other's {typed.dtype.name} "
            f"{list(typed.shape)} takes {needed}"
        )
    return flat.viewed_as(typed.dtype)


def _shapes_agree(ours: tuple[int, ...], golden: tuple[int, ...]) -> bool:
    if 1 in (len(ours), len(golden)):  # a kernel often takes a tensor as a flat buffer
        return prod(ours) == prod(golden)
    return [n for n in ours if n != 1] == [n for n in golden if n != 1]


def _content(tensor: DumpTensor, values: Values) -> Hashable:
    return tensor.sha256(), tensor.dtype, _layout(tensor), values.order


def _layout(tensor: DumpTensor) -> tuple[object, ...]:
    return tensor.format, tensor.sub_format, tensor.shape, tensor.original_shape
