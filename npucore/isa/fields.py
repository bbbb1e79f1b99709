"""The numbers in an instruction's fields, and their ranges. `name` is the call's id.

The vector unit runs with what a field keeps of a value (`in_field`). A copy, a load or a product
whose value does not fit has no known result, and is left out (`fits`).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from npucore.contract.findings import Kind
from npucore.machine.context import Context
from npucore.numerics.dtypes import Array, DType

MAX_UINT8, MAX_UINT12, MAX_UINT16, MAX_UINT32 = (2**bits - 1 for bits in (8, 12, 16, 32))
# More elements than any UB holds. Such a count ends the launch.
MAX_COUNT = 1 << 20


# Each field's highest value, or its lowest and highest if it does not start at 0.
Ranges = Mapping[str, int | tuple[int, int]]


class Bits(NamedTuple):
    """A number as a register holds it, and the type in which the kernel gave it."""

    raw: bytes
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, value: np.generic) -> "Bits":
        return cls(value.tobytes(), value.dtype)

    @property
    def value(self) -> Array:
        return np.frombuffer(self.raw, self.dtype).reshape(())

    def read_as(self, element: DType) -> Array:
        """The low bits as an `element`."""
        return Bits(self.raw.ljust(element.size, b"\0")[: element.size], element.numpy).value


def in_field(core: Context, name: str, parameter: str, value: int, bits: int) -> int:
    """What an unsigned field of `bits` bits keeps of `value`. Any loss is reported.

    `parameter` goes into the message as it is, so mark it if it is a name.
    """
    kept = value & (1 << bits) - 1
    if kept != value:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] has {parameter} {value}, outside 0 to {(1 << bits) - 1}; "
            f"it acts as {kept}",
            "split the work into several calls" if value > 0 else "",
        )
    return kept


def checked_count(core: Context, name: str, count: int) -> int:
    """The number of elements to work on. A negative count is reported, and gives 0."""
    if count > MAX_COUNT:
        core.fail(
            Kind.OUT_OF_BOUNDS,
            f"[[{name}]] has count {count}, which is more than the unified buffer holds",
            "work on one tile at a time",
        )
    if count < 0:
        core.report(Kind.BAD_PARAMETER, f"[[{name}]] has count {count}; it must not be negative")
    return max(count, 0)


def fits(core: Context, name: str, what: str, value: int, high: int, low: int = 0) -> bool:
    """Whether the hardware's field can hold `value`. If not, that is reported."""
    if low <= value <= high:
        return True
    core.report(
        Kind.BAD_PARAMETER,
        f"[[{name}]] takes a {what} from {low} to {high}, not {value}",
        "split the work over several calls" if value > high else "check how the value is computed",
    )
    return False


def fields_fit(core: Context, name: str, params: object, ranges: Ranges, where: str = "") -> bool:
    """Whether a struct's fields lie in their ranges. The first one outside is reported."""
    for field, limits in ranges.items():
        low, high = limits if isinstance(limits, tuple) else (0, limits)
        if not fits(core, name, f"[[{field}]]{where}", getattr(params, field), high, low):
            return False
    return True
