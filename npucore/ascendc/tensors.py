"""Tensors: pointers that also know their position, size and shape.

Each front end subclasses them. So a call that returns a tensor in Ascend C takes a `blank` one
here, and points it at the memory.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self, TypeVar

from npucore.ascendc.enums import DataFormat, TPosition
from npucore.ascendc.kernel import not_portable
from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.operands import Pointer, Region
from npucore.isa.scalar import get_value as get_value
from npucore.isa.scalar import set_value as set_value
from npucore.machine.core import Core, current_core
from npucore.numerics.dtypes import DType

Derived = TypeVar("Derived", bound=Pointer)

_NO_TAG = -1
_MOST_AXES = 8
_new = object.__new__


class ShapeInfo(NamedTuple):
    """A tensor's stored shape, its shape before padding, and its format."""

    dims: tuple[int, ...] = ()
    original_dims: tuple[int, ...] = ()
    data_format: DataFormat = DataFormat.ND


def axis_length(dims: tuple[int, ...], dim: int) -> int:
    if not 0 <= dim < len(dims):
        current_core().refuse(f"the shape {list(dims)} has no dimension {dim}")
    return dims[dim]


def get_shape_size(shape_info: ShapeInfo) -> int:
    if not shape_info.dims:
        not_portable(
            "[[get_shape_size]] of a shape that was never set, to which the reference gives no "
            "default",
            "call [[set_shape_info]] on this tensor first; a shape does not pass through a queue",
        )
    return prod(shape_info.dims)


class Traits(NamedTuple):
    """What a tensor says about itself. None of it limits an access, so slices share it."""

    position: TPosition
    # The storage offset at which its declared length ends, if that is not the region's end.
    stop: int | None = None
    # Whether it was placed without a TPipe.
    fixed: bool = False
    # The shape that it was declared with, in a language that has such declarations.
    shape: tuple[int, ...] | None = None
    shape_info: ShapeInfo | None = None
    # The length that a GlobalTensor was given, in elements. Slicing does not shorten it.
    buffer_size: int | None = None


def derive(target: Derived, source: Pointer) -> Derived:
    """Point `target` where `source` points. It is then stale whenever `source` is."""
    target.region, target.offset = source.region, source.offset
    target.element, target.generation = source.element, source.generation
    return target


class Tensor(Pointer):
    __slots__ = ("traits",)

    traits: Traits

    @classmethod
    def blank(cls, element: DType) -> Self:
        """A tensor that has a type, and no memory yet."""
        tensor = _new(cls)
        tensor.element = element
        return tensor

    def place(self, region: Region, offset: int, traits: Traits) -> None:
        """Point at the present allocation of a region."""
        self.region, self.generation = region, region.generation
        self.offset, self.traits = offset, traits

    def __getitem__(self, start: int) -> Self:
        """The tensor from element `start` on."""
        tensor = self.as_type(self.element)
        tensor.offset += start * self.element.size
        return tensor

    def as_type(self, element: DType) -> Self:
        """ReinterpretCast."""
        tensor = derive(_new(type(self)), self)
        tensor.element, tensor.traits = element, self.traits
        return tensor

    def __repr__(self) -> str:
        if not hasattr(self, "traits"):
            return f"{type(self).__name__}(no buffer)"
        return f"{type(self).__name__}({self.region.describe(self.offset)}, {self.element})"

    @property
    def length(self) -> int:
        """In bytes."""
        stop = self.traits.stop
        return max((self.region.stop if stop is None else stop) - self.offset, 0)

    @property
    def size(self) -> int:
        """In elements."""
        return self.length // self.element.size

    @property
    def shape_info(self) -> ShapeInfo:
        declared = self.traits.shape or ()
        return self.traits.shape_info or ShapeInfo(declared, declared)

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        if (axes := max(len(shape_info.dims), len(shape_info.original_dims))) > _MOST_AXES:
            current_core().report(
                Kind.BAD_PARAMETER,
                f"this shape has {axes} dimensions, and a ShapeInfo holds {_MOST_AXES}",
                "merge some dimensions",
            )
        self.traits = self.traits._replace(shape_info=shape_info)


class GlobalTensor(Tensor):
    __slots__ = ()

    def set_global_buffer(self, buffer: Pointer, buffer_size: int | None = None) -> None:
        """As on the card, `buffer_size` limits no access."""
        derive(self, buffer).traits = Traits(TPosition.GM, buffer_size=buffer_size)

    @property
    def size(self) -> int:
        """The `buffer_size` that it was given. A slice has the same."""
        if self.traits.buffer_size is None:
            current_core().report(
                Kind.BAD_PARAMETER,
                "[[get_size]] of a GlobalTensor that was given no size is not its array's length: "
                "it is 0 here and in the reference, and the library's code leaves it undefined",
                "pass [[buffer_size]] to [[set_global_buffer]], or the length to the kernel",
            )
        return self.traits.buffer_size or 0


def explain_unbound(error: AttributeError) -> None:
    """Turn the use of a GlobalTensor that has no buffer into a finding.

    `__getattr__` on the class would do this too, but slows every attribute of every tensor.
    """
    if isinstance(error.obj, GlobalTensor) and error.name in (*Pointer.__slots__, "traits"):
        current_core().refuse(
            "a GlobalTensor is used before it has a buffer", "call its [[set_global_buffer]] first"
        )


class _Notes:
    """What a core has noted about its buffers."""

    def __init__(self, core: Core) -> None:
        # A tag belongs to the buffer, so it passes through a queue and outlives a free.
        self.tags: dict[Region, int] = {}
        # The buffers in UB whose address was taken, latest last. An address has no type, so a
        # compiler traces it back to the call that took it. Here that call leaves a note.
        self.addressed: dict[Region, DType] = {}


class LocalTensor(Tensor):
    __slots__ = ()

    def set_buffer_len(self, data_len: int) -> None:
        self.traits = self.traits._replace(stop=self.offset + data_len)

    def set_size(self, size: int = 0) -> None:
        self.traits = self.traits._replace(stop=self.offset + size * self.element.size)

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        """Point `offset` of `src`'s elements into `src`. Unlike a slice, it is no shorter."""
        position, fixed, length = src.traits.position, src.traits.fixed, src.length
        derive(self, src.moved(offset * src.element.size, self.element))
        self.traits = self.traits._replace(
            position=position, fixed=fixed, stop=self.offset + length
        )

    def get_phy_addr(self, offset: int = 0) -> int:
        if self.space is Space.UB:
            addressed = current_core().state(_Notes).addressed
            addressed.pop(self.region, None)
            addressed[self.region] = self.element
        return self.address + offset * self.element.size

    def get_user_tag(self) -> int:
        return self._tags("get_user_tag").get(self.region, _NO_TAG)

    def set_user_tag(self, tag: int = 0) -> None:
        self._tags("set_user_tag")[self.region] = tag

    def _tags(self, call: str) -> dict[Region, int]:
        core = current_core()
        if self.traits.fixed:
            core.report(
                Kind.BAD_PARAMETER,
                f"[[{call}]] on {self.region.name} follows a null pointer on a card: a tag is kept "
                "with a TPipe's buffer, and this tensor has none",
                "keep the value in a variable",
            )
        return core.state(_Notes).tags


def pointers_at(name: str, addresses: Sequence[int]) -> list[Pointer]:
    """What bare addresses in UB point at. A stray one counts as an overrun of its neighbour.

    An address is only a number, so it stays valid when its buffer is allocated again.
    """
    core = current_core()
    buffers = list(reversed(core.state(_Notes).addressed.items()))
    homes = [
        next(((at, kind) for at, kind in buffers if at.start <= address < at.stop), None)
        for address in addresses
    ]
    usual = next(filter(None, homes), None)
    capacity = len(core.storage(Space.UB).data)
    if usual is None or not all(0 <= address < capacity for address in addresses):
        core.refuse(
            f"[[{name}]] has an address that leads to no tensor in the unified buffer",
            "take each from [[get_phy_addr]]; the call overwrites its tables, so fill them again",
        )
    found = [home or usual for home in homes]
    return [
        Pointer(at, address, kind) for address, (at, kind) in zip(addresses, found, strict=True)
    ]
