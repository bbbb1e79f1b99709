"""A device's global memory: its allocations, and the host arrays of the launches under way."""

import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npucore.contract.findings import Finding, Severity
from npucore.contract.hardware import Space
from npucore.contract.operands import POISON, Region, Storage
from npucore.memory.aliasing import place
from npucore.memory.allocation import Address, Allocation, plain_address, whole_number
from npucore.memory.holes import host_finding, host_site, trace
from npucore.memory.host import HostBuffer, bytes_to_write
from npucore.memory.poison import poisoned
from npucore.memory.shadow import FROM_HOST, HOMES, SHADOWS, WRITTEN, Shadow
from npucore.numerics.dtypes import UINT8, Array
from npucore.numerics.sizes import round_up
from npucore.support.errors import NpuError, Status, UsageError

if TYPE_CHECKING:
    from npucore.memory.sharing import Segment

ALIGNMENT = 512
# Unused addresses after each piece of memory, so that an overrun does not land in the next.
GUARD_BYTES = 1 << 20
# Above what any 64-bit host gives a process, so no host pointer passes for a device address.
FIRST_ADDRESS = 1 << 60
_LARGEST_ALLOCATION = 1 << 44
_NOTHING = np.empty(0, np.uint8)


class _Addresses:
    """Gives no address twice in a process, so a stale or foreign one never looks valid."""

    def __init__(self) -> None:
        self._next = FIRST_ADDRESS
        self._lock = threading.Lock()

    def take(self, size: int) -> int:
        with self._lock:
            address = self._next
            self._next += round_up(size, ALIGNMENT) + GUARD_BYTES
        return address


_addresses = _Addresses()


class Loan(NamedTuple):
    """Bytes that something other than `allocate` owns, and what to do instead of `free`."""

    data: Array
    advice: str
    # Without one, all the bytes count as written.
    shadow: Shadow | None = None


@dataclass(eq=False)
class _Block:
    """An allocation. A private one takes no host memory until it is first used."""

    allocation: Allocation
    charged: int = 0
    segment: "Segment | None" = None
    hooks: Any = None
    loan: Loan | None = None
    _region: Region | None = None

    @property
    def region(self) -> Region:
        if self._region is None:
            own = self.allocation
            data, shadow = self._contents()
            storage = Storage(Space.GM, data)
            if shadow is not None:
                SHADOWS[storage] = shadow
            self._region = Region(storage, 0, own.size, own.name, address=own.address)
            if self.hooks is not None and not self.segment:
                self.hooks.npucore_allocated(region=self._region)
        return self._region

    def _contents(self) -> tuple[Array, Shadow | None]:
        own = self.allocation
        if self.loan is not None:
            return self.loan.data, self.loan.shadow
        if self.segment is not None:
            # The second half of the segment tells every process which bytes are written.
            data, codes = np.split(self.segment.data, 2)
            return data, Shadow(codes, holds_poison=True, shared=True)
        try:
            return poisoned(own.size), Shadow.fresh(own.size)
        except MemoryError:
            message = f"the host has no room for the {own.size} bytes of {own.name}"
            raise NpuError(message, Status.OUT_OF_MEMORY) from None


class GlobalMemory:
    """At most `capacity` bytes, at guarded, 512-byte-aligned addresses. Thread-safe."""

    def __init__(
        self,
        capacity: int | None = None,
        hooks: Any = None,
        report: Callable[[Finding], None] | None = None,
    ) -> None:
        self._hooks = hooks
        # Hears of the host's reads of unwritten bytes.
        self._report = report
        self.capacity = capacity
        self._used = 0
        self._lock = threading.RLock()
        self._blocks: dict[int, _Block] = {}
        self._mapped: dict[int, Region] = {}
        # The keys of both, in order.
        self._starts: list[int] = []

    @property
    def used(self) -> int:
        """The bytes that allocations and running launches hold."""
        return self._used

    def allocate(self, size: int, *, shared: bool = False, name: str | None = None) -> Allocation:
        """`size` bytes that read as NaN until written. Findings call them `name`."""
        size = whole_number(size, "a size in bytes")
        if size <= 0:
            raise UsageError(f"an allocation needs at least 1 byte, not {size}")
        with self._lock:
            self._require_room(size, name or "an allocation")
            segment = None
            if shared:
                from npucore.memory.sharing import Segment  # multiprocessing is slow to load

                segment = Segment.create(2 * size)
                segment.data[:size] = POISON
            return self._add(size, size, name, segment)

    def share(self, address: Address) -> str:
        """The key with which another process can `attach` a shared allocation."""
        block = self._block_at(address)
        if block.loan is not None:
            raise UsageError(
                f"{block.allocation.name} belongs to the graph runtime; "
                "share it with regist_rdma_remote_addr"
            )
        if block.segment is None:
            raise UsageError(f"{block.allocation.name} is private; allocate it with shared=True")
        return block.segment.key

    def attach(self, key: str, *, name: str | None = None) -> Allocation:
        """The allocation shared under `key`, at an address of this device. `free` detaches it."""
        from npucore.memory.sharing import Segment

        with self._lock:
            # Attaching twice would give the same bytes two storages, and hide their aliasing.
            for block in self._blocks.values():
                if block.segment is not None and block.segment.key == key:
                    raise UsageError(f"this device already has {key}, as {block.allocation.name}")
            segment = Segment.attach(key)
            if segment.data.size % 2:
                raise UsageError(f"{key!r} is not a key from share()")
            return self._add(segment.data.size // 2, 0, name, segment)

    def free(self, address: Address) -> None:
        """Give back an allocation. A second free, or any other address, is refused."""
        with self._lock:
            block = self._block_at(address)
            if block.loan is not None:
                raise UsageError(
                    f"{block.allocation.name} did not come from allocate; {block.loan.advice}",
                    Status.RUNTIME_INVALID_PARAMETER,
                )
            self._take_back(block.allocation.address)
            self._used -= block.charged
        if block.segment is not None:
            block.segment.release()

    def _reserve(self, size: int, purpose: str, *, charged: bool) -> int:
        """A range of addresses to `_lend` from. If `charged`, it counts until `_refund`."""
        with self._lock:
            if charged:
                self._require_room(size, purpose)
                self._used += size
            return _addresses.take(size)

    def _refund(self, size: int) -> None:
        with self._lock:
            self._used -= size

    def _lend(self, allocation: Allocation, loan: Loan) -> None:
        """Make part of a reserved range an allocation, with bounds of its own."""
        with self._lock:
            self._blocks[allocation.address] = _Block(allocation, loan=loan)
            insort(self._starts, allocation.address)

    def _take_back(self, address: int) -> None:
        with self._lock:
            del self._blocks[address]
            self._forget(address)

    def allocations(self) -> list[Allocation]:
        """The allocations not yet freed, oldest first."""
        with self._lock:
            return [block.allocation for block in self._blocks.values()]

    def size_of(self, address: Address) -> int:
        """The size that the allocation at `address` was asked for with."""
        return self._block_at(address).allocation.size

    def is_valid(self, address: Address, size: int = 1) -> bool:
        """Whether the `size` bytes from `address` lie within one live allocation."""
        first = plain_address(address)
        block = self._block_around(first)
        return block is not None and 0 <= size <= _bytes_from(block, first)

    def write(self, address: Address, values: object) -> None:
        """Copy the bytes of an array, a tensor or `bytes` into an allocation."""
        data = bytes_to_write(values)
        self.bytes_at(address, data.size)[...] = data

    def read(self, address: Address, size: int | None = None) -> Array:
        """A copy of `size` bytes, by default up to the allocation's end, in its element type."""
        element = address.element if isinstance(address, Allocation) else UINT8
        region, span = self._locate(address, size)
        data = region.storage.data[span]
        if data.size % element.size:
            raise UsageError(f"{data.size} bytes are no whole number of {element}")
        self._check_read(region, span, "read", element.size)
        return data.copy().view(element.numpy)

    def copy_within(self, destination: Address, source: Address, size: int) -> None:
        """Copy within the device. Unwritten bytes stay unwritten, and give no finding yet."""
        region, span = self._locate(source, size)
        shadow = SHADOWS.get(region.storage)
        codes = None if shadow is None else shadow.codes[span].copy()
        self.bytes_at(destination, size)[...] = region.storage.data[span]
        target, place = self._locate(destination, size)
        if shadow is None or codes is None or codes.min(initial=WRITTEN) >= FROM_HOST:
            return
        origin = trace(shadow, span.start, codes, region.name)
        if (kept := SHADOWS.get(target.storage)) is not None:
            kept.codes[place][codes < FROM_HOST] = kept.code_for(origin, place.start)

    def bytes_at(self, address: Address, size: int | None = None, *, writing: bool = True) -> Array:
        """A window on part of an allocation, for a memcpy that writes it or else reads it."""
        region, span = self._locate(address, size)
        if not writing:
            self._check_read(region, span, "memcpy")
            return region.storage.data[span]
        if (shadow := SHADOWS.get(region.storage)) is not None:
            shadow.codes[span] = WRITTEN
        if self._hooks is not None:
            self._hooks.npucore_host_wrote(region=region, start=span.start, stop=span.stop)
        return region.storage.data[span]

    def _locate(self, address: Address, size: int | None) -> tuple[Region, slice]:
        first = plain_address(address)
        with self._lock:
            block = self._live_block(first)
            room = _bytes_from(block, first)
            size = room if size is None else whole_number(size, "a size in bytes")
            own = block.allocation
            start = first - own.address
            if not 0 <= size <= room:
                raise UsageError(
                    f"cannot copy {size} bytes at offset {start} of {own.name}, "
                    f"which has {own.size}",
                    Status.RUNTIME_INVALID_PARAMETER,
                )
            return block.region, slice(start, start + size)

    def _check_read(self, region: Region, span: slice, call: str, size: int = 1) -> None:
        """Only a warning, since nothing sees whether the program uses that part of its copy."""
        shadow = SHADOWS.get(region.storage)
        if shadow is None or self._report is None:
            return
        codes, data = shadow.codes[span], region.storage.data[span]
        if codes.min(initial=WRITTEN) < FROM_HOST and shadow.confirm(codes, data):
            origin = trace(shadow, span.start, codes, region.name, size)
            self._report(host_finding(f"{call} copies", origin, Severity.WARNING, host_site()))

    def find(self, address: int) -> Region | None:
        """The allocation or mapped argument that holds `address`."""
        with self._lock:
            if region := self._mapped.get(self._start_before(address)):
                # An empty array holds its own address and no byte.
                size = max(region.stop - region.start, 1)
                return region if address < region.address + size else None
            block = self._block_around(address)
            return block.region if block else None

    @contextmanager
    def mapped(self, buffers: Mapping[str, HostBuffer]) -> Iterator[dict[str, Region]]:
        """Give each argument of a launch a region of its name, without copying it."""
        placements, total = place(buffers)
        regions: dict[str, Region] = {}
        charged = 0

        def unmap() -> None:
            nonlocal charged
            with self._lock:
                self._used, charged = self._used - charged, 0
                for region in (regions[name] for name in placements if name in regions):
                    if self._mapped.pop(region.address, None):
                        self._forget(region.address)
                    # A launch's objects wait for the cycle collector; the caller's arrays must not.
                    region.storage.data = _NOTHING
                    HOMES.pop(region.storage, None)

        try:
            with self._lock:
                resident = {
                    name: self._resident(name, buffer.address)
                    for name, buffer in buffers.items()
                    if name not in placements
                }
                self._require_room(total, "the launch's arguments")
                self._used, charged = self._used + total, total
                for name in buffers:
                    regions[name] = resident.get(name) or self._map(name, *placements[name])
            yield regions
        finally:
            try:
                unmap()
            except KeyboardInterrupt:
                unmap()  # or the device would count these bytes for good
                raise

    def _map(self, name: str, storage: Storage, start: int, stop: int, writable: bool) -> Region:
        address = self._take_address(stop - start)
        region = Region(storage, start, stop, name, address=address, writable=writable)
        self._mapped[address] = region
        return region

    def _resident(self, name: str, address: int) -> Region:
        whole = self._live_block(address, f"argument {name}").region
        return Region(whole.storage, address - whole.address, whole.stop, name, address=address)

    def _add(
        self, size: int, charged: int, name: str | None, segment: "Segment | None"
    ) -> Allocation:
        address = self._take_address(size)
        allocation = Allocation(address, size, name or f"allocation {address:#x}")
        self._blocks[address] = _Block(allocation, charged, segment, self._hooks)
        self._used += charged
        return allocation

    def _take_address(self, size: int) -> int:
        self._starts.append(_addresses.take(size))
        return self._starts[-1]

    def _forget(self, start: int) -> None:
        del self._starts[bisect_left(self._starts, start)]

    def _require_room(self, size: int, purpose: str) -> None:
        room = _LARGEST_ALLOCATION if self.capacity is None else self.capacity - self._used
        if size > room:
            raise NpuError(
                f"out of global memory: {size} bytes for {purpose}, with {room} free",
                Status.OUT_OF_MEMORY,
            )

    def _start_before(self, address: int) -> int:
        index = bisect_right(self._starts, address)
        return self._starts[index - 1] if index else 0

    def _block_around(self, address: int) -> _Block | None:
        with self._lock:
            block = self._blocks.get(self._start_before(address))
        return block if block and _bytes_from(block, address) > 0 else None

    def _live_block(self, address: int, what: str = "") -> _Block:
        if block := self._block_around(address):
            return block
        raise UsageError(
            f"{what or f'{address:#x}'} is not allocated on this device: "
            "it was already freed, or came from elsewhere",
            Status.RUNTIME_INVALID_PARAMETER,
        )

    def _block_at(self, address: Address) -> _Block:
        first = plain_address(address)
        block = self._live_block(first)
        if offset := first - block.allocation.address:
            raise UsageError(
                f"{first:#x} is {offset} bytes into {block.allocation.name}; pass its start",
                Status.RUNTIME_INVALID_PARAMETER,
            )
        return block


def _bytes_from(block: _Block, address: int) -> int:
    return block.allocation.address + block.allocation.size - address
