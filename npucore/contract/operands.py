"""Memory as instructions see it: storages, regions of them, pointers and accesses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from npucore.contract.findings import Site
from npucore.contract.hardware import PipePair, Space
from npucore.contract.layout import Layout
from npucore.numerics.dtypes import Array, DType

# Unwritten and out-of-bounds bytes read as this: NaN in every float type.
POISON = 0xFF
# Offsets from here on overflow the 64-bit sums that follow an access.
ADDRESS_LIMIT = 1 << 60


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class Storage:
    """Bytes that may be seen through several regions. Different storages never share a byte."""

    space: Space
    data: Array
    alignment: int = 1


@dataclass(eq=False, slots=True)
class QueueRole:
    """What a queue orders, for the hint of a race on one of its buffers."""

    name: str
    position: str
    # The pipe that fills a buffer before `enque`, and the one that drains it after `deque`.
    pipes: PipePair
    # How to declare a queue in the same memory for other pipes.
    others: Mapping[PipePair, str]


class Generation:
    """One allocation of a region. A pointer keeps the one in which it was made.

    So every copy and slice of a tensor is stale once its buffer is freed, and stays stale when the
    buffer is allocated again.
    """

    __slots__ = ("allocated_at", "enqueued_at", "freed_at", "passed_at", "usable")

    def __init__(self, allocated_at: Site | None = None) -> None:
        self.allocated_at = allocated_at
        self.freed_at: Site | None = None
        # Where it was enqueued, until it is dequeued. Then `passed_at` has that line.
        self.enqueued_at: Site | None = None
        self.passed_at: Site | None = None
        # Not freed, enqueued or displaced: the one test that a correct access pays for.
        self.usable = True


class Region:
    """The bytes `start:stop` of a storage that one array or buffer owns."""

    __slots__ = (
        "address",
        "displaced_at",
        "generation",
        "name",
        "on_chip",
        "role",
        "site",
        "start",
        "stop",
        "storage",
        "voided",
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
        self.on_chip = storage.space is not Space.GM
        self.generation = Generation()
        # The latest allocation that left the contents undefined.
        self.voided: Generation | None = None
        # The queue that owns it.
        self.role: QueueRole | None = None
        # Where the TPipe gave its memory out again.
        self.displaced_at: Site | None = None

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


class Span(Protocol):
    """An `Access`, as far as an instruction's rules may depend on it: all but its address."""

    @property
    def element(self) -> DType: ...
    @property
    def space(self) -> Space: ...
    @property
    def layout(self) -> Layout | None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def extent(self) -> int:
        """The distance in bytes from its start to its end."""


class Operand(Protocol):
    """A `Pointer`, as far as an instruction's rules may depend on it: all but its address."""

    @property
    def element(self) -> DType: ...
    @property
    def space(self) -> Space: ...
    def moved(self, distance: int, element: DType | None = None) -> "Operand": ...
    def dense(self, count: int, alignment: int = 0) -> Span: ...
    def shaped(self, layout: Layout, alignment: int = 0) -> Span: ...
    def strided(
        self, shape: tuple[int, ...], strides: tuple[int, ...], alignment: int = 0
    ) -> Span: ...
    def indexed(self, offsets: Array, alignment: int = 0) -> Span: ...


class Immediate(Protocol):
    """A NumPy scalar, as far as an instruction's rules may depend on it: all but its value."""

    @property
    def dtype(self) -> np.dtype[Any]: ...


class Access:
    """The elements that one operand of one instruction reads or writes.

    They lie within `start:stop` of the storage: one after another if `layout` is None.
    """

    __slots__ = (
        "alignment",
        "element",
        "ended",
        "layout",
        "region",
        "start",
        "stop",
        "storage",
        "view",
    )

    def __init__(
        self,
        pointer: "Pointer",
        start: int,
        stop: int,
        element: DType,
        layout: Layout | None,
        alignment: int,
    ) -> None:
        self.region = region = pointer.region
        # The pointer's generation, if it could not be used when this access was made.
        self.ended = None if pointer.generation.usable else pointer.generation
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
                self.view = np.ndarray(count, element.numpy, storage.data, start)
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
    def extent(self) -> int:
        return self.stop - self.start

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

    def meets(self, other: "Access") -> bool:
        """Whether their extents overlap. With gaps, they may still share no byte."""
        return self.storage is other.storage and self.start < other.stop and other.start < self.stop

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
            offsets, size = self.layout.chunks
            chunks = self._at_every_byte(size)[offsets]
            return chunks.view(self.element.numpy).reshape(self.shape)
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
            offsets, size = self.layout.chunks
            chunks = self._at_every_byte(size)
            chunks[offsets] = raw.ravel().view(chunks.dtype)
            return
        index, inside = self._located()
        self.storage.data[index[inside]] = raw.reshape(index.shape)[inside]

    def _at_every_byte(self, size: int) -> Array:
        """Overlapping chunks of `size` bytes, such that a layout's offsets index them."""
        chunk = self.element.numpy if size == self.element.size else np.dtype((np.void, size))
        return np.ndarray((self.extent - size + 1,), chunk, self.storage.data, self.start, (1,))

    def _located(self) -> tuple[Array, Array]:
        index = self.byte_offsets()
        return index, (index >= self.region.start) & (index < self.region.stop)


class Pointer:
    """A typed address: `offset` bytes into the storage, and confined to `region`."""

    __slots__ = ("element", "generation", "offset", "region")

    def __init__(self, region: Region, offset: int, element: DType) -> None:
        self.region = region
        self.offset = offset
        self.element = element
        self.generation = region.generation

    @property
    def space(self) -> Space:
        return self.region.storage.space

    @property
    def address(self) -> int:
        return self.region.address + self.offset - self.region.start

    def moved(self, distance: int, element: DType | None = None) -> "Pointer":
        """The pointer `distance` bytes on, perhaps to another type."""
        pointer = Pointer(self.region, self.offset + distance, element or self.element)
        pointer.generation = self.generation
        return pointer

    def dense(self, count: int, alignment: int = 0) -> Access:
        """`count` elements in a row. `alignment` replaces the memory's own, in bytes."""
        start, element = self.offset, self.element
        stop = start + element.bytes_for(count)
        return Access(self, start, stop, element.accessed_as, None, alignment)

    def shaped(self, layout: Layout, alignment: int = 0) -> Access:
        """The elements that `layout` places from here on."""
        start = self.offset
        return Access(self, start, start + layout.extent, self.element, layout, alignment)

    def strided(
        self, shape: tuple[int, ...], strides: tuple[int, ...], alignment: int = 0
    ) -> Access:
        """An array of elements with these strides in bytes."""
        return self.shaped(Layout.strided(shape, strides, self.element.size), alignment)

    def indexed(self, offsets: Array, alignment: int = 0) -> Access:
        """The elements at these byte offsets, which may depend on data."""
        return self.shaped(Layout.indexed(offsets, self.element.size), alignment)
