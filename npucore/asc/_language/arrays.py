"""Small arrays of scalars on a core's stack."""

from collections.abc import Iterator, Sequence
from operator import index as as_index
from typing import Any

import numpy as np

from npucore.asc._binder import bound
from npucore.asc._dtypes import DataType
from npucore.asc._scalars import number
from npucore.ascendc.kernel import current_core
from npucore.contract.findings import Kind
from npucore.support.errors import UsageError

__all__ = ["array"]

# Far more than a core's stack holds.
MAX_LENGTH = 1 << 16


class Array:
    """A fixed number of scalars of one type. An element that was never written is None."""

    def __init__(self, dtype: DataType, values: Sequence[Any]) -> None:
        self.dtype = dtype
        self.length = len(values)
        self.values = [None if value is None else number(value, dtype) for value in values]
        self._poison = number(float("nan") if dtype.is_float() else -1, dtype)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return (self[place] for place in range(self.length))

    def __getitem__(self, index: int) -> Any:
        if not self._holds(index, "reads"):
            return self._poison
        value = self.values[index]
        if value is None:
            current_core().report(
                Kind.UNINITIALIZED,
                f"reads element {index} of an array before anything has written it",
                "give asc.array a fill_value",
            )
            return self._poison
        return value

    def __setitem__(self, index: int, value: Any) -> None:
        if self._holds(index, "writes"):
            self.values[index] = number(value, self.dtype)

    def _holds(self, index: int, verb: str) -> bool:
        inside = 0 <= as_index(index) < self.length
        if not inside:
            message = f"{verb} element {index} of an array of {self.length}"
            current_core().report(Kind.OUT_OF_BOUNDS, message)
        return inside


@bound.unwrapped
def array(dtype: DataType, length_or_values: int | Sequence[Any], fill_value: Any = None) -> Array:
    """An array of the given values, or of a length and, if wanted, one value throughout."""
    if isinstance(length_or_values, int | np.integer):
        if length_or_values > MAX_LENGTH:
            raise UsageError(f"an array has at most {MAX_LENGTH} elements, not {length_or_values}")
        values = [fill_value] * as_index(length_or_values)
    elif fill_value is not None:
        raise UsageError("array takes initial values or a fill_value, not both")
    else:
        values = list(length_or_values)
    if not values:
        raise UsageError("an array needs at least one element")
    return Array(dtype, values)
