"""The arithmetic of reductions, in the hardware's order, and the operands that they take.

`clamp` is the element type if the core saturates it, and otherwise None.
"""

from collections.abc import Callable
from enum import StrEnum

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.isa.vector.addressing import require_unified_buffer
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array, DType
from npucore.numerics.saturation import saturate


class Fold(StrEnum):
    SUM = "sum"
    MAX = "max"
    MIN = "min"


# Each gives the first of equal candidates, as the hardware does, and prefers NaN to any number.
FIND: dict[Fold, Callable[..., Array]] = {Fold.MAX: np.ndarray.argmax, Fold.MIN: np.ndarray.argmin}
# What stands in for a lane that takes no part.
NEUTRAL = {Fold.SUM: 0.0, Fold.MAX: -np.inf, Fold.MIN: np.inf}


def check_operands(core: Core, name: str, src: Pointer, *others: Pointer) -> DType | None:
    """End the launch unless `name` can take these operands. Gives `clamp`."""
    element = src.element
    for other in others:
        if other.element is not element:
            core.fail(
                Kind.BAD_PARAMETER,
                f"{name} needs one dtype for all its tensors, but src is {element} and "
                f"{other.region.name} is {other.element}",
                "convert with cast, or give a scratch tensor the type with reinterpret_cast",
            )
    require_unified_buffer(core, name, src, *others)
    core.require(name, element.name)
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


def running_sum(values: Array, clamp: DType | None) -> Array:
    """The values added from first to last and rounded each time, as an array of one."""
    total = np.add.accumulate(values)[-1:]
    if clamp and not np.isfinite(total[0]):
        total = values[:1].copy()
        for value in values[1:]:
            total += value
            saturate(total, clamp)
    return total
