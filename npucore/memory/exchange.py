"""All the memory that a graph runtime lets other processes reach, and its lifetime."""

import threading
from collections.abc import Iterable, Iterator, Sequence

import numpy.typing as npt

from npucore.memory.allocation import Address, Allocation, plain_address, whole_number
from npucore.memory.global_memory import GlobalMemory
from npucore.memory.named import NamedMemory
from npucore.memory.rdma import RdmaPool
from npucore.memory.remote import RemoteRegion, publish
from npucore.memory.sharing import Segment
from npucore.support.errors import NotModelledError, Status, UsageError

Regions = Iterable[tuple[Address, int]]


class Exchange:
    """Named memory, the RDMA pool and the registered regions of one device. Thread-safe."""

    def __init__(self, memory: GlobalMemory) -> None:
        self._memory = memory
        self._named = NamedMemory(memory)
        self._pool: RdmaPool | None = None
        self._tables: list[Segment] = []
        self._lock = threading.RLock()

    def allocate(self, name: str, shape: int | Sequence[int], dtype: npt.DTypeLike) -> Allocation:
        with self._lock:
            return self._named.allocate(name, shape, dtype)

    def host_range(self, name: str) -> tuple[int, int]:
        with self._lock:
            variable = self._named.find(name)
        return variable.host_address, variable.on_device.size

    @property
    def pool(self) -> RdmaPool:
        if self._pool is None:
            message = "there is no RDMA pool; call init_rdma_pool first"
            raise UsageError(message, Status.GE_INTERNAL_ERROR)
        return self._pool

    def create_pool(self, size: int, kind: type[RdmaPool] = RdmaPool) -> RdmaPool:
        with self._lock:
            if self._pool is not None:
                message = f"the RDMA pool already exists, with {self._pool.size} bytes"
                raise UsageError(message, Status.GE_MULTI_INIT)
            self._pool = kind(self._memory, size)
            return self._pool

    def register(self, regions: Regions) -> str:
        """The key to `regions` and the pool."""
        with self._lock:
            pool = self.pool
            whole_pool = RemoteRegion(pool.address, pool.size, None, pool._segment.key, 0)
            reachable = [*self._named_regions(), whole_pool]
            chosen = [_part_of(reachable, address, size) for address, size in _pairs(regions)]
            key, table = publish([*chosen, whole_pool])
            self._tables.append(table)
            return key

    def release(self) -> None:
        """Withdraw everything. Repeatable, and the exchange can be used afresh."""
        with self._lock:
            while self._tables:
                self._tables.pop().release()
            if self._pool is not None:
                self._pool._release()
                self._pool = None
            self._named.release()

    def _named_regions(self) -> Iterator[RemoteRegion]:
        for variable in self._named:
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
