"""What the library's routines for a total do besides computing it.

They fold each repeat into a work tensor, fold those results again until one is left, and mostly
have the scalar unit carry it to the destination.
"""

from functools import lru_cache
from typing import NamedTuple

from npucore.contract.hardware import BLOCK_BYTES
from npucore.isa.reduce.folds import Fold
from npucore.isa.vector.addressing import REPEAT_BYTES
from npucore.numerics.sizes import ceil_div


class Routine(NamedTuple):
    # How many elements of the work tensor it overwrites.
    work: int
    # Whether the scalar unit waits for the result, which puts all later instructions behind it.
    waits: bool
    # What it leaves in the mask register.
    mask: int


@lru_cache(maxsize=1024)
def over_repeats(fold: Fold, size: int, repeats: int, mask: int, indexed: bool) -> Routine:
    """The routine for repeats that share one mask."""
    width = REPEAT_BYTES // size
    if fold is Fold.SUM:
        if repeats == 1:
            return Routine(1, True, mask)
        rounds = ceil_div(repeats, width)
        return Routine(repeats, rounds == 1, _leading(repeats if rounds == 1 else rounds))
    if repeats == 1:
        return Routine(0, False, mask) if indexed else Routine(2, True, mask)
    # Each result is a value and an index. To trace the index back, every round is kept.
    work, candidates, pairs = 2 * repeats, repeats, width // 2
    while True:
        results = ceil_div(candidates, pairs)
        if indexed:
            work += -work % (BLOCK_BYTES // size) + 2 * results
        if results == 1:
            return Routine(work, True, _alternate(candidates if indexed or repeats > pairs else 1))
        candidates = results


@lru_cache(maxsize=1024)
def over_count(fold: Fold, size: int, count: int, indexed: bool) -> Routine:
    """The routine for `count` elements: the whole repeats, the rest, and then those two."""
    width = REPEAT_BYTES // size
    body = over_repeats(fold, size, max(count // width, 1), _leading(min(count, width)), indexed)
    if count > width and count % width:
        return Routine(max(body.work, 2), True, _leading(2))
    return body._replace(waits=True) if fold is Fold.SUM else body


def _leading(lanes: int) -> int:
    return (1 << lanes) - 1


def _alternate(pairs: int) -> int:
    return _leading(2 * pairs) // 3
