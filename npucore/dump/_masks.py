"""Telling an attention mask, whose size does not matter, from values that overflowed.

A mask is one huge negative number in some elements, far from all the others. In float16 it comes
out as -65504 or -Inf, or as a fraction of that once it is scaled. A single overflow can look the
same, so it also matters where the number comes from: arithmetic only passes a mask on.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from math import inf, log2, log10

import numpy as np

from npucore.dump._metrics import Pairs
from npucore.numerics.dtypes import Array

# The mildest mask in use is -10000, and scores are scaled by a tenth or so.
FAR = 500.0
# A mask is this many times larger than any other element.
_GAP = 16
# Scores shift a mask by less than this share, and masks that are added up give its multiples.
_SPREAD = 0.1
_MAX_LEVELS = 64
_FLOAT16_MAX = 65504.0
_NEAR_THE_LIMIT = 60000.0
# These make no value larger than their inputs, or twice that, so a huge one is from a constant.
_SELECTS = re.compile("(Select|Where|MaskedFill|Fill|Minimum)(V2|D)?$")
_ADDS = re.compile("(Add|Sub)(V2)?$")


@dataclass(frozen=True)
class Mask:
    """The elements of a pair of tensors that are at least `floor` from zero, on the `sign` side."""

    sign: int
    floor: float
    #: The size of the mask, on the side where it is larger. Infinite if no element of it is finite.
    level: float
    count: int
    size: int
    #: Whether the tensor holds nothing else but zeros.
    pure: bool
    #: Whether both sides are at about float16's limit, or past it, in some element.
    is_beyond_float16: bool

    def covers(self, ours: Array, golden: Array) -> Array:
        covered: Array = _height(ours, golden, self.sign) >= self.floor
        return covered

    @property
    def share(self) -> float:
        """The part of the tensor that is masked, which broadcasting does not change."""
        return self.count / self.size

    @property
    def is_partial(self) -> bool:
        """Whether it has the usual form: negative, and in some elements only."""
        return self.sign < 0 and self.count < self.size

    @property
    def is_evident(self) -> bool:
        """Whether its number is one that only masks have, such as -1e9 or the least float32."""
        return self.level >= 1e30 or (self.level >= 9e8 and _is_round(self.level))


class Masks:
    """Follows the masks through one step, whose tensors it is shown in order.

    `by_share` is for dumps that hold no flow of values: a mask is known again by its share.
    """

    def __init__(self, *, by_share: bool) -> None:
        self._by_share = by_share
        self._shares: set[float] = set()
        self._verdicts: dict[Mask, bool] = {}

    def in_input(self, mask: Mask, given: bool) -> bool:
        """An input is what the output that made it was. If none did, it is a constant or fed."""
        if mask in self._verdicts:
            return self._verdicts[mask]
        plain = mask.pure and (mask.count < mask.size or mask.size == 1)
        known = mask.level >= 1e7 or _is_round(mask.level)
        new = mask.is_beyond_float16 and (mask.is_evident or (plain and known))
        return self._noted(mask, new or (mask.is_partial and (given or mask.share in self._shares)))

    def in_output(self, mask: Mask, op_type: str, read: list[Mask], seen_all: bool) -> bool:
        """`read` are the masks in the op's inputs, and `seen_all` says that it has no others."""
        selects, adds = bool(_SELECTS.match(op_type)), bool(_ADDS.match(op_type))
        if seen_all and not read:
            found = False
        elif not mask.is_partial:  # the subtrahend in scores - 1e9 * padding, or a filled tensor
            found = mask.pure and mask.is_evident and mask.is_beyond_float16
            found = found and (selects or adds or mask.count < mask.size or mask.sign < 0)
        elif any(it.count < it.size for it in read) or mask.share in self._shares:
            found = True
        else:
            known = mask.is_evident or _is_round(mask.level)
            found = mask.is_beyond_float16 and (
                selects or (adds and mask.level > 2 * _FLOAT16_MAX) or (mask.pure and known)
            )
        self._verdicts[mask] = found
        return self._noted(mask, found)

    def _noted(self, mask: Mask, found: bool) -> bool:
        if found and self._by_share and mask.count < mask.size:
            self._shares.add(mask.share)
        return found


def find_mask(pairs: Pairs) -> Mask | None:
    """The elements that have the look of a mask, if any do."""
    # The far elements by their size, in steps of about 2%, with the least and the largest of each.
    levels: dict[int, dict[float, tuple[int, float, float]]] = {-1: {}, 1: {}}
    # How far out both sides get in one element.
    reach = {-1: 0.0, 1: 0.0}
    near, size = 0.0, 0
    with np.errstate(all="ignore"):
        for ours, golden in pairs():
            size += ours.size
            if (peak := float(np.abs(golden.astype(np.float32)).max(initial=0))) < FAR:
                near = max(near, peak)  # as in most pieces
                continue
            others = np.ones(ours.size, bool)
            for sign, found in levels.items():
                heights = _height(ours, golden, sign)
                if (far := heights >= FAR).any():
                    others &= ~far
                    _count(heights[far], found)
                    both = np.minimum(*(sign * it[far].astype(np.float64) for it in (ours, golden)))
                    reach[sign] = max(reach[sign], float(both.max()))
            if len(levels[-1]) > _MAX_LEVELS and len(levels[1]) > _MAX_LEVELS:
                return None
            rest = np.abs(golden[others].astype(np.float64))
            near = max(near, float(rest.max(initial=0, where=np.isfinite(rest))))
    sign = -1 if levels[-1] else 1
    if not 0 < len(levels[sign]) <= _MAX_LEVELS:
        return None
    ranked = sorted(levels[sign].values(), key=lambda entry: entry[1], reverse=True)
    masked = _masked(ranked, near)
    if not masked:
        return None
    finite = [high for _, _, high in masked if high < inf]
    alone = len(masked) == len(ranked) and not near and not levels[-sign]
    pure = alone and len(masked) == 1 and masked[0][1] == masked[0][2]
    if sign > 0 and not pure:
        return None
    count = sum(entry[0] for entry in masked)
    level = max(finite, default=inf)
    return Mask(sign, masked[-1][1], level, count, size, pure, reach[sign] >= _NEAR_THE_LIMIT)


def _height(ours: Array, golden: Array, sign: int) -> Array:
    """How far out the further side is, where both are far out on the same side; otherwise 0."""
    x, y = sign * ours.astype(np.float64), sign * golden.astype(np.float64)
    high, low = np.maximum(x, y), np.minimum(x, y)
    # An Inf in place of a finite value says nothing of that value's size.
    high = np.where(np.isinf(high) & (low > _FLOAT16_MAX), low, high)
    heights: Array = np.where(low >= FAR, high, 0)
    return heights


def _count(heights: Array, levels: dict[float, tuple[int, float, float]]) -> None:
    heights = np.sort(heights)
    steps, starts = np.unique(np.rint(32 * np.log2(heights)), return_index=True)
    bounds = pairwise([*starts.tolist(), heights.size])
    for step, (start, stop) in zip(steps[: _MAX_LEVELS + 1].tolist(), bounds, strict=False):
        count, low, high = levels.get(step, (0, inf, 0.0))
        low, high = min(low, float(heights[start])), max(high, float(heights[stop - 1]))
        levels[step] = count + stop - start, low, high


def _masked(ranked: list[tuple[int, float, float]], near: float) -> list[tuple[int, float, float]]:
    """The leading levels that are masks. Below the first mask, only a well-known number is one."""
    taken = 0
    below = [*(high for _, _, high in ranked[1:]), near]
    for at, ((_, low, _), following) in enumerate(zip(ranked, below, strict=True)):
        if low < _GAP * following:
            continue
        group = ranked[taken : at + 1]
        unit = (low + group[-1][2]) / 2
        even = low == inf or all(_is_multiple(it, unit) for entry in group for it in entry[1:])
        known = low >= 1e7 or any(_is_round(it) for entry in group for it in entry[1:])
        if not even or (taken and not known):
            break
        taken = at + 1
    return ranked[:taken]


def _is_multiple(height: float, unit: float) -> bool:
    return any(abs(height / (times * unit) - 1) <= _SPREAD for times in (1, 2, 3))


def _is_round(height: float) -> bool:
    """Whether it is about a power of ten, or of two as the least values of the types are."""
    return 9000 <= height < inf and any(
        abs(power - round(power)) < 0.002 for power in (log10(height), log2(height))
    )
