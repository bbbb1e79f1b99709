"""All the memory that a graph runtime lets other processes reach, and its lifetime."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from npucore.memory.allocation import (
    Address,
    Allocation,
    dtype_name,
    element_named,
    plain_address,
    whole_number,
)
from npucore.memory.global_memory import GlobalMemory, Loan
from npucore.memory.rdma import RdmaPool
from npucore.memory.remote import RemoteRegion, publish, unknown_name
from npucore.memory.sharing import Segment
from npucore.memory.window import address_of
from npucore.support.errors import NotModelledError, NpuError, Status, UsageError

Regions = Iterable[tuple[Address, int]]


_ALIGNMENT = 32
_PADDING = 32


class SharedVariable(NamedTuple):
    """One piece of named memory: the device's view of it, and its bytes."""

    on_device: Allocation
    segment: Segment

    @property
    def host_address(self) -> int:
        return address_of(self.segment.data)


class Exchange:
    """A device's named memory, RDMA pool and registered regions. The caller holds a lock."""

    def __init__(self, memory: GlobalMemory) -> None:
        self._memory = memory
        # These are host memory, so the device's capacity is untouched.
        self._variables: dict[str, SharedVariable] = {}
        self._pool: RdmaPool | None = None
        self._tables: list[Segment] = []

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

    def host_range(self, name: str) -> tuple[int, int]:
        if (variable := self._variables.get(name)) is None:
            raise unknown_name(name, self._variables, "is allocated")
        return variable.host_address, variable.on_device.size

    @property
    def pool(self) -> RdmaPool:
        if self._pool is None:
            message = "there is no RDMA pool; call init_rdma_pool first"
            raise UsageError(message, Status.GE_INTERNAL_ERROR)
        return self._pool

    def create_pool(self, size: int, kind: type[RdmaPool] = RdmaPool) -> RdmaPool:
        if self._pool is not None:
            message = f"the RDMA pool already exists, with {self._pool.size} bytes"
            raise UsageError(message, Status.GE_MULTI_INIT)
        self._pool = kind(self._memory, size)
        return self._pool

    def register(self, regions: Regions) -> str:
        """The key to `regions` and the pool."""
        pool = self.pool
        whole_pool = RemoteRegion(pool.address, pool.size, None, pool._segment.key, 0)
        reachable = [*self._named_regions(), whole_pool]
        chosen = [_part_of(reachable, address, size) for address, size in _pairs(regions)]
        key, table = publish([*chosen, whole_pool])
        self._tables.append(table)
        return key

    def release(self) -> None:
        """Withdraw everything. Repeatable, and the exchange can be used afresh."""
        while self._tables:
            self._tables.pop().release()
        if self._pool is not None:
            self._pool._release()
            self._pool = None
        while self._variables:
            _, variable = self._variables.popitem()
            self._memory._take_back(variable.on_device.address)
            variable.segment.release()

    def _named_regions(self) -> Iterator[RemoteRegion]:
        for variable in self._variables.values():
            own = variable.on_device
            for address in (variable.host_address, own.address):
                yield RemoteRegion(address, own.size, own.name, variable.segment.key, 0)


def _pairs(regions: Regions) -> list[tuple[int, int]]:
    try:
        pairs = [(address, size) for address, size in regions]
    except (TypeError, ValueError):
        message = f"regions must be a list of (address, size) pairs, not {regions!r}"
        raise UsageError(message, Status.GE_PARAM_INVALID) from None
    return [(plain_address(first), whole_number(size, "a region's size")) for first, size in pairs]


def _part_of(reachable: Sequence[RemoteRegion], address: int, size: int) -> RemoteRegion:
    whole = next((region for region in reachable if region.holds(address, 1)), None)
    if whole is None:
        raise NotModelledError(
            f"cannot register {address:#x}: only memory from malloc_shared_mem or the RDMA pool "
            "can be reached from another process"
        )
    offset = address - whole.address
    if size <= 0 or not whole.holds(address, size):
        what = "the RDMA pool" if whole.name is None else repr(whole.name)
        raise UsageError(
            f"cannot register {size} bytes at offset {offset} of {what}, which has {whole.size}",
            Status.GE_PARAM_INVALID,
        )
    return whole._replace(address=address, size=size, offset=offset)


def _element_count(name: str, shape: int | Sequence[int]) -> int:
    given = np.ravel(np.array(shape, dtype=object))
    dims = [whole_number(dim, f"a dimension of {name!r}") for dim in given]
    if min(dims, default=0) < 0:
        raise UsageError(
            f"shared memory {name!r} needs a known shape, not {dims}", Status.GE_FAILED
        )
    return math.prod(dims)
