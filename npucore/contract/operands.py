"""Memory as instructions see it: storages, regions of them, pointers and accesses."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from npucore.contract.findings import Site
from npucore.contract.hardware import PipePair, Space
from npucore.contract.layout import Layout
from npucore.numerics.dtypes import Array, DType

# Unwritten and out-of-bounds bytes read as this: NaN in every float type.
POISON = 0xFF
# Offsets from here on overflow the 64-bit sums that follow an access.
ADDRESS_LIMIT = 1 << 60
_REMEMBERED_ACCESSES = 4096


class Storage:
    """Bytes that may be seen through several regions. Different storages never share a byte."""

    __slots__ = ("__weakref__", "alignment", "data", "space")

    def __init__(self, space: Space, data: Array, alignment: int = 1) -> None:
        self.space = space
        self.data = data
        self.alignment = alignment


@dataclass(eq=False, slots=True)
class QueueRole:
    """What a queue orders, for the hint of a race on one of its buffers."""

    name: str
    position: str
    # The pipe that fills a buffer before `enque`, and the one that drains it after `deque`.
    pipes: PipePair
    # How to declare a queue in the same memory for other pipes.
    others: Mapping[PipePair, str]


class Region:
    """The bytes `start:stop` of a storage that one array or buffer owns."""

    __slots__ = (
        "accesses",
        "address",
        "displaced_at",
        "enqueued_at",
        "freed_at",
        "lease",
        "leased_at",
        "name",
        "passed_at",
        "role",
        "site",
        "start",
        "stop",
        "storage",
        "unrestricted",
        "writable",
    )

    def __init__(
        self,
        storage: Storage,
        start: int,
        stop: int,
        name: str,
        *,
        address: int | None = None,
        writable: bool = True,
        site: Site | None = None,
    ) -> None:
        self.storage = storage
        self.start = start
        self.stop = stop
        self.name = name
        # The line that placed an on-chip buffer.
        self.site = site
        # The device address of `start`.
        self.address = start if address is None else address
        self.writable = writable
        # Where a queue's buffer was given back, for as long as it stays free.
        self.freed_at: Site | None = None
        # How often a queue has handed it out with its contents void, and where last.
        self.lease = 0
        self.leased_at: Site | None = None
        # Where it was enqueued, until it is dequeued.
        self.enqueued_at: Site | None = None
        # Its queue, and the enque through which it has passed since it was last allocated.
        self.role: QueueRole | None = None
        self.passed_at: Site | None = None
        # Where the TPipe gave its memory out again.
        self.displaced_at: Site | None = None
        # Writable, and not freed, enqueued or displaced: the one test on the fast path.
        self.unrestricted = writable
        # Kernels touch the same on-chip ranges again and again, but stream through GM.
        self.accesses: dict[object, Access] | None = None if storage.space is Space.GM else {}

    def describe(self, offset: int) -> str:
        """A storage offset as this region's name plus a distance in bytes."""
        return f"{self.name}{offset - self.start:+d}"


class Borrowed(Region):
    """On-chip bytes that the vendor's library writes, though the call was not given them.

    A kernel whose own data there comes to harm has run out of room: that is a `capacity` error.
    """

    __slots__ = ("remedy",)

    def __init__(self, storage: Storage, start: int, stop: int, name: str, remedy: str) -> None:
        super().__init__(storage, start, stop, name)
        self.remedy = remedy


class Access:
    """The elements that one operand of one instruction reads or writes.

    They lie within `start:stop` of the storage: one after another if `layout` is None.
    Equal on-chip accesses are usually one object, so an observer may cache by identity.
    """

    __slots__ = ("alignment", "element", "layout", "region", "start", "stop", "storage", "view")

    def __init__(
        self,
        region: Region,
        start: int,
        stop: int,
        element: DType,
        layout: Layout | None,
        alignment: int,
    ) -> None:
        self.region = region
        self.storage = storage = region.storage
        self.start = start
        self.stop = stop
        self.element = element
        self.layout = layout
        self.alignment = alignment = alignment or storage.alignment
        # A window on the storage itself; None if the access is faulty or follows no stride.
        self.view: Array | None = None
        aligned = not (region.address + start - region.start) % alignment
        if aligned and region.start <= start <= stop <= region.stop:
            if layout is None:
                count = (stop - start) // element.size
                self.view = np.frombuffer(storage.data, element.numpy, count, start)
            elif layout.strides is not None:
                self.view = np.ndarray(
                    layout.shape, element.numpy, storage.data, start, layout.strides
                )

    @property
    def shape(self) -> tuple[int, ...]:
        if self.layout is None:
            return ((self.stop - self.start) // self.element.size,)
        return self.layout.shape

    @property
    def address(self) -> int:
        return self.region.address + self.start - self.region.start

    @property
    def space(self) -> Space:
        return self.storage.space

    @property
    def in_bounds(self) -> bool:
        region = self.region
        return self.start == self.stop or region.start <= self.start <= self.stop <= region.stop

    def runs(self) -> tuple[Array, Array]:
        """The starts and stops, in the storage, of the bytes touched inside the region."""
        if self.layout is None:
            starts, stops = np.array([self.start]), np.array([self.stop])
        else:
            starts, stops = (edges + self.start for edges in self.layout.runs)
        starts, stops = np.maximum(starts, self.region.start), np.minimum(stops, self.region.stop)
        return starts[starts < stops], stops[starts < stops]

    def byte_offsets(self) -> Array:
        """Each byte's offset in the storage, in the shape `(*shape, element.size)`."""
        size = self.element.size
        if self.layout is None:
            return np.arange(self.start, self.stop).reshape(-1, size)
        return self.layout.offsets[..., None] + np.arange(self.start, self.start + size)

    def load(self) -> Array:
        """A copy of the elements. Bytes outside the region read as poison."""
        if self.view is not None:
            return self.view.copy()
        if self.layout is not None and self.start < self.stop and self.in_bounds:
            return self._at_every_byte()[self.layout.offsets.ravel()].reshape(self.layout.shape)
        index, inside = self._located()
        raw = np.full(index.shape, POISON, np.uint8)
        raw[inside] = self.storage.data[index[inside]]
        return raw.view(self.element.numpy).reshape(self.shape)

    def store(self, values: Array) -> None:
        """Write elements of this access's shape and type. Bytes outside the region are dropped."""
        if not self.region.writable:
            return
        if self.view is not None:
            self.view[...] = values
            return
        raw = np.ascontiguousarray(values).view(np.uint8)
        if self.layout is not None and self.start < self.stop and self.in_bounds:
            elements = self._at_every_byte()
            elements[self.layout.offsets.ravel()] = raw.ravel().view(elements.dtype)
            return
        index, inside = self._located()
        self.storage.data[index[inside]] = raw.reshape(index.shape)[inside]

    def _at_every_byte(self) -> Array:
        """Overlapping elements, such that a layout's offsets index them."""
        count = self.stop - self.start - self.element.size + 1
        return np.ndarray((count,), self.element.numpy, self.storage.data, self.start, (1,))

    def _located(self) -> tuple[Array, Array]:
        index = self.byte_offsets()
        return index, (index >= self.region.start) & (index < self.region.stop)


class Pointer:
    """A typed address: `offset` bytes into the storage, and confined to `region`."""

    __slots__ = ("element", "offset", "region")

    def __init__(self, region: Region, offset: int, element: DType) -> None:
        self.region = region
        self.offset = offset
        self.element = element

    @property
    def space(self) -> Space:
        return self.region.storage.space

    @property
    def address(self) -> int:
        return self.region.address + self.offset - self.region.start

    def moved(self, distance: int, element: DType | None = None) -> "Pointer":
        """The pointer `distance` bytes on, perhaps to another type."""
        return Pointer(self.region, self.offset + distance, element or self.element)

    def dense(self, count: int, alignment: int = 0) -> Access:
        """`count` elements in a row. `alignment` replaces the memory's own, in bytes."""
        region, start, element = self.region, self.offset, self.element
        known = region.accesses
        if known is None:
            return Access(region, start, start + count * element.size, element, None, alignment)
        key = (start, count, element, alignment)
        return known.get(key) or self._remember(known, key, count * element.size, None, alignment)

    def shaped(self, layout: Layout, alignment: int = 0) -> Access:
        """The elements that `layout` places from here on."""
        region, start, element = self.region, self.offset, self.element
        known = region.accesses
        if known is None:
            return Access(region, start, start + layout.extent, element, layout, alignment)
        key = (start, layout, element, alignment)
        return known.get(key) or self._remember(known, key, layout.extent, layout, alignment)

    def strided(
        self, shape: tuple[int, ...], strides: tuple[int, ...], alignment: int = 0
    ) -> Access:
        """An array of elements with these strides in bytes."""
        return self.shaped(Layout.strided(shape, strides, self.element.size), alignment)

    def indexed(self, offsets: Array, alignment: int = 0) -> Access:
        """The elements at these byte offsets, which may depend on data."""
        layout = Layout.indexed(offsets, self.element.size)
        stop = self.offset + layout.extent
        return Access(self.region, self.offset, stop, self.element, layout, alignment)

    def _remember(
        self,
        known: dict[object, Access],
        key: object,
        extent: int,
        layout: Layout | None,
        alignment: int,
    ) -> Access:
        if len(known) >= _REMEMBERED_ACCESSES:
            known.clear()
        stop = self.offset + extent
        access = Access(self.region, self.offset, stop, self.element, layout, alignment)
        known[key] = access
        return access
