"""Host memory that has a name, and that the device and other processes can reach."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from npucore.memory.allocation import Allocation, dtype_name, element_named, whole_number
from npucore.memory.global_memory import GlobalMemory, Loan
from npucore.memory.sharing import Segment
from npucore.memory.window import address_of
from npucore.support.errors import NpuError, Status, UsageError, did_you_mean

_ALIGNMENT = 32
_PADDING = 32


class SharedVariable(NamedTuple):
    """One piece of named memory: the device's view of it, and its bytes."""

    on_device: Allocation
    segment: Segment

    @property
    def host_address(self) -> int:
        return address_of(self.segment.data)


class NamedMemory:
    """A table of shared variables. They are host memory, so the device's capacity is untouched."""

    def __init__(self, memory: GlobalMemory) -> None:
        self._memory = memory
        self._variables: dict[str, SharedVariable] = {}

    def __iter__(self) -> Iterator[SharedVariable]:
        return iter(self._variables.values())

    def allocate(self, name: str, shape: int | Sequence[int], dtype: npt.DTypeLike) -> Allocation:
        """Zeroed room for a tensor, with the padding that the vendor's engine adds."""
        if not isinstance(name, str) or not name:
            raise UsageError(f"shared memory needs a name, not {name!r}", Status.GE_FAILED)
        if name in self._variables:
            raise UsageError(f"shared memory named {name!r} already exists", Status.GE_FAILED)
        element = element_named(dtype_name(dtype), f"shared memory {name!r}")
        size = _element_count(name, shape) * element.size
        size += -size % _ALIGNMENT + _PADDING
        try:
            segment = Segment.create(size)
        except NpuError as error:
            raise NpuError(f"shared memory {name!r}: {error}", Status.GE_FAILED) from None
        address = self._memory._reserve(size, name, charged=False)
        allocation = Allocation(address, size, name, element)
        self._memory._lend(allocation, Loan(segment.data, "it lasts until the runtime's finalize"))
        self._variables[name] = SharedVariable(allocation, segment)
        return allocation

    def find(self, name: str) -> SharedVariable:
        if name not in self._variables:
            raise unknown_name(name, self._variables, "is allocated")
        return self._variables[name]

    def release(self) -> None:
        while self._variables:
            _, variable = self._variables.popitem()
            self._memory._take_back(variable.on_device.address)
            variable.segment.release()


def unknown_name(name: str, known: Iterable[str], state: str) -> UsageError:
    advice = did_you_mean(str(name), known)
    return UsageError(f"no shared memory named {name!r} {state}{advice}", Status.GE_FAILED)


def _element_count(name: str, shape: int | Sequence[int]) -> int:
    given = np.ravel(np.array(shape, dtype=object))
    dims = [whole_number(dim, f"a dimension of {name!r}") for dim in given]
    if min(dims, default=0) < 0:
        raise UsageError(
            f"shared memory {name!r} needs a known shape, not {dims}", Status.GE_FAILED
        )
    return math.prod(dims)
