"""The RDMA pool: one piece of device memory, cut into blocks by the vendor's rules."""

import threading
from bisect import bisect_left, insort

from npucore.contract.operands import POISON
from npucore.memory.allocation import Address, Allocation, plain_address, whole_number
from npucore.memory.global_memory import GlobalMemory, Loan
from npucore.memory.shadow import NEVER_WRITTEN, Shadow
from npucore.memory.sharing import Segment
from npucore.numerics.dtypes import Array
from npucore.support.errors import NpuError, Status, UsageError

BLOCK_BYTES = 512


class BestFit:
    """Which offsets of a pool are taken. Of the smallest gaps that fit, the lowest is chosen."""

    def __init__(self, size: int) -> None:
        self.taken: dict[int, int] = {}
        self._by_size: list[tuple[int, int]] = []
        self._stop_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}
        self._add_gap(0, size)

    @property
    def largest_gap(self) -> int:
        return self._by_size[-1][0] if self._by_size else 0

    def take(self, size: int) -> int | None:
        """The offset of a block of at least `size` bytes, or None if no gap holds one."""
        size += -size % BLOCK_BYTES
        index = bisect_left(self._by_size, (size, 0))
        if index == len(self._by_size):
            return None
        room, start = self._by_size[index]
        self._remove_gap(start, start + room)
        # A request for more than half of a gap gets all of it.
        if 2 * size <= room:
            self._add_gap(start + size, start + room)
            room = size
        self.taken[start] = room
        return start

    def give_back(self, start: int) -> None:
        stop = start + self.taken.pop(start)
        first, last = self._start_of.get(start, start), self._stop_of.get(stop, stop)
        if first < start:
            self._remove_gap(first, start)
        if stop < last:
            self._remove_gap(stop, last)
        self._add_gap(first, last)

    def _add_gap(self, start: int, stop: int) -> None:
        insort(self._by_size, (stop - start, start))
        self._stop_of[start], self._start_of[stop] = stop, start

    def _remove_gap(self, start: int, stop: int) -> None:
        del self._by_size[bisect_left(self._by_size, (stop - start, start))]
        del self._stop_of[start], self._start_of[stop]


class RdmaPool:
    """The `size` bytes of device memory at `address`, which peers can reach. Thread-safe."""

    def __init__(self, memory: GlobalMemory, size: int) -> None:
        size = whole_number(size, "the RDMA pool's size")
        if size <= 0:
            message = f"the RDMA pool needs at least 1 byte, not {size}"
            raise UsageError(message, Status.GE_GRAPH_MALLOC_FAILED)
        try:
            self.address = memory._reserve(size, "the RDMA pool", charged=True)
            try:
                # The second half tells every process which bytes are written.
                self._segment = Segment.create(2 * size)
            except NpuError:
                memory._refund(size)
                raise
        except NpuError as error:
            raise NpuError(str(error), Status.GE_GRAPH_MALLOC_FAILED) from None
        self._segment.data[:size] = POISON
        self.size = size
        self._memory = memory
        self._blocks: BestFit | None = BestFit(size)
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"RdmaPool(address={self.address:#x}, size={self.size})"

    def malloc(self, size: int, *, name: str | None = None) -> Allocation:
        """A block, which is a kernel argument. Findings call it `name`."""
        size = whole_number(size, "a size in bytes")
        if size < 0:
            raise UsageError(f"a block cannot have {size} bytes", Status.GE_PARAM_INVALID)
        size = size or BLOCK_BYTES
        with self._lock:
            blocks = self._live_blocks()
            start = blocks.take(size)
            if start is None:
                raise NpuError(
                    f"the RDMA pool has no room for {size} bytes: blocks are multiples of "
                    f"{BLOCK_BYTES}, and the largest free one has {blocks.largest_gap}",
                    Status.GE_GRAPH_MALLOC_FAILED,
                )
            address = self.address + start
            block = Allocation(address, size, name or f"RDMA block {address:#x}")
            data, codes = self._bytes_and_codes(start, size)
            shadow = Shadow(codes, holds_poison=True, shared=True)
            self._memory._lend(block, Loan(data, "give it to the RDMA pool's free", shadow))
        return block

    def free(self, address: Address) -> None:
        """Give back a block, which merges with its free neighbours."""
        first = plain_address(address)
        if not first:
            raise UsageError("cannot free a null address", Status.GE_GRAPH_FREE_FAILED)
        with self._lock:
            blocks = self._live_blocks()
            if first - self.address not in blocks.taken:
                raise UsageError(
                    f"no block of the RDMA pool starts at {first:#x}: "
                    "it was already freed, or came from elsewhere",
                    Status.GE_PARAM_INVALID,
                )
            start = first - self.address
            data, codes = self._bytes_and_codes(start, blocks.taken[start])
            data[...], codes[...] = POISON, NEVER_WRITTEN
            blocks.give_back(start)
            self._memory._take_back(first)

    def _bytes_and_codes(self, start: int, size: int) -> Array:
        return self._segment.data.reshape(2, -1)[:, start : start + size]

    def _live_blocks(self) -> BestFit:
        if self._blocks is None:
            message = "the RDMA pool went with its runtime's finalize"
            raise UsageError(message, Status.GE_NOT_INITIALIZED)
        return self._blocks

    def _release(self) -> None:
        with self._lock:
            for start in self._live_blocks().taken:
                self._memory._take_back(self.address + start)
            self._blocks = None
            self._memory._refund(self.size)
            self._segment.release()
            # A handle that the program keeps must not keep the bytes.
            del self._segment
