"""The arithmetic of reductions, in the hardware's order.

`clamp` is the element type if the core saturates it, and otherwise None.
"""

from collections.abc import Callable
from enum import Enum

import numpy as np

from npucore.contract.operands import Operand
from npucore.isa.operands import require_vector_operands
from npucore.machine.context import Context
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.saturation import saturate


class Fold(Enum):
    """Each has the value that stands in for an idle lane."""

    SUM = 0.0
    MAX = -np.inf
    MIN = np.inf


# Each gives the first of equal candidates, as the hardware does, and prefers NaN to any number.
FIND: dict[Fold, Callable[..., Array]] = {Fold.MAX: np.ndarray.argmax, Fold.MIN: np.ndarray.argmin}


def checked_clamp(core: Context, name: str, *operands: Operand) -> DType | None:
    """End the launch unless `name` can take these operands. Gives `clamp`."""
    element = require_vector_operands(core, name, *operands)
    return element if element in core.saturating else None


def tree_sums(values: Array, group: int, clamp: DType | None) -> Array:
    """The sum of each `group` flat values: neighbours are added and rounded, level by level."""
    if values.size % group:
        values = np.concatenate((values, np.zeros(-values.size % group, values.dtype)))
    while group > 1:
        values = values[::2] + values[1::2]
        if clamp:
            saturate(values, clamp)
        group >>= 1
    return values


def tree_total(values: Array, group: int, clamp: DType | None) -> Array:
    """`tree_sums` again and again, until an array of one is left."""
    values = tree_sums(values, group, clamp)
    while values.size > 1:
        values = tree_sums(values, group, clamp)
    return values


def running_sum(values: Array, clamp: DType | None) -> Array:
    """The values added from first to last and rounded each time, as an array of one."""
    total = np.add.accumulate(values)[-1:]
    if clamp and not np.isfinite(total[0]):
        total = values[:1].copy()
        for value in values[1:]:
            total += value
            saturate(total, clamp)
    return total
