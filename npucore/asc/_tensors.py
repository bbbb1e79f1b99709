"""Addresses and tensors. Each is a `Pointer`, so instructions take them as they are."""

from numbers import Integral
from operator import index
from typing import Any, NamedTuple, NoReturn, Self

from npucore.asc._callers import result_name
from npucore.asc._dtypes import DataType, element_of
from npucore.asc._enums import CacheMode, CacheRwMode, TPosition
from npucore.asc._inspecting import debugger_only, element_texts, peek
from npucore.asc._scalars import Int32, Scalar, UInt64, scalar_type, to_element
from npucore.asc._shapes import ShapeInfo
from npucore.ascendc.buffers.placement import FixedRegions
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Position, Space
from npucore.contract.operands import Pointer, Region
from npucore.machine.core import Core, current_core
from npucore.numerics.dtypes import DType
from npucore.support.files import atomic_write

__all__ = ["GlobalAddress", "GlobalTensor", "LocalTensor"]

_new = object.__new__
_POSITIONS = {TPosition[position.name]: position for position in Position}


def position_of(pos: TPosition) -> Position:
    if not isinstance(pos, TPosition) or pos is TPosition.MAX:
        raise TypeError(f"expected a position such as asc.TPosition.VECIN, got {pos!r}")
    return _POSITIONS[pos]


class Traits(NamedTuple):
    """What a tensor says about itself. None of it limits an access, so slices share it."""

    position: TPosition
    # The storage offset at which its declared length ends, if that is not the region's end.
    stop: int | None = None
    shape: tuple[int, ...] | None = None
    shape_info: ShapeInfo | None = None
    # The length that a GlobalTensor was given, in elements. Slicing does not shorten it.
    buffer_size: int | None = None


_GLOBAL = Traits(TPosition.GM)
_NO_TAG = -1
_MOST_AXES = 8


class _UserTags(dict[Region, int]):
    """A tag belongs to the buffer, so it passes through a queue and outlives a free."""

    def __init__(self, core: Core) -> None:
        super().__init__()


class AddressedBuffers(dict[Region, DType]):
    """The buffers in UB whose address a core has taken, latest last.

    An address has no type, so pyasc's compiler traces it back to its `get_phy_addr` call. Here
    that call leaves a note instead.
    """

    def __init__(self, core: Core) -> None:
        super().__init__()


class GlobalAddress(Pointer):
    """A pointer into global memory, as a kernel receives an array."""

    __slots__ = ()

    @property
    def dtype(self) -> DataType:
        return DataType.of(self.element)

    def __add__(self, offset: int) -> "GlobalAddress":
        distance = index(offset) * self.element.size
        return GlobalAddress(self.region, self.offset + distance, self.element)

    def __getitem__(self, start: object) -> NoReturn:
        raise TypeError(
            "an array's address has no elements: add an offset with +, or index a GlobalTensor "
            "after its set_global_buffer"
        )

    def __repr__(self) -> str:
        return f"GlobalAddress({self.region.describe(self.offset)}, {self.element})"


class BaseTensor(Pointer):
    __slots__ = ("traits",)

    traits: Traits

    @classmethod
    def at(cls, region: Region, offset: int, element: DType, traits: Traits) -> Self:
        tensor = _new(cls)
        tensor.region = region
        tensor.generation = region.generation
        tensor.offset = offset
        tensor.element = element
        tensor.traits = traits
        return tensor

    @property
    def dtype(self) -> DataType:
        return DataType.of(self.element)

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.traits.shape

    def __getitem__(self, start: int | slice) -> Self:
        """The tensor from element `start` on, for both `t[i]` and `t[i:]`."""
        if isinstance(start, slice):
            if start.stop is not None or start.step is not None:
                raise TypeError("a tensor slice has only a start, as in t[8:]")
            start = start.start or 0
        tensor = _new(type(self))
        tensor.region = self.region
        tensor.generation = self.generation
        tensor.element = element = self.element
        tensor.offset = self.offset + index(start) * element.size
        tensor.traits = self.traits
        return tensor

    __call__ = __getitem__

    def __add__(self, offset: object) -> Any:
        return self._no_arithmetic(offset, "")

    __radd__ = __add__

    def __sub__(self, offset: object) -> Any:
        return self._no_arithmetic(offset, "; to go back, slice the tensor that this one came from")

    def _no_arithmetic(self, offset: object, more: str) -> Any:
        if not isinstance(offset, Integral):
            return NotImplemented
        if isinstance(self, LocalTensor):
            more += "; to add a number to its elements, call asc.adds"
        start = "offset" if isinstance(offset, Scalar) else abs(int(offset))
        raise TypeError(
            "a tensor is no pointer, and takes no + or -: slice it to move by some elements, as "
            f"in tensor[{start}:]{more}"
        )

    def __setitem__(self, start: object, value: object) -> NoReturn:
        raise TypeError("a tensor cannot be assigned to; use set_value, duplicate or data_copy")

    def __iter__(self) -> NoReturn:
        raise TypeError("a tensor cannot be iterated; read its elements with get_value")

    def __repr__(self) -> str:
        if not hasattr(self, "traits"):
            return f"{type(self).__name__}(no buffer)"
        return f"{type(self).__name__}({self.region.describe(self.offset)}, {self.element})"

    def get_size(self) -> int:
        """Its length in elements."""
        return Int32(self._bytes() // self.element.size)

    def get_shape_info(self) -> ShapeInfo:
        return self.traits.shape_info or ShapeInfo(self.traits.shape)

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        if not isinstance(shape_info, ShapeInfo):
            raise TypeError(f"set_shape_info takes an asc.ShapeInfo, not {shape_info!r}")
        if (axes := max(len(shape_info.dims), len(shape_info.original_dims))) > _MOST_AXES:
            current_core().report(
                Kind.BAD_PARAMETER,
                f"this shape has {axes} dimensions, and a ShapeInfo holds {_MOST_AXES}",
                "merge some dimensions",
            )
        self.traits = self.traits._replace(shape_info=shape_info)

    def _bytes(self) -> int:
        stop = self.traits.stop
        return max((self.region.stop if stop is None else stop) - self.offset, 0)

    def _load(self, at: int) -> Any:
        core = current_core()
        return scalar_type(self.element)(core.ops["get_value"](core, self, index(at)))

    def _store(self, at: int, value: float) -> None:
        core = current_core()
        core.ops["set_value"](core, self, index(at), to_element(value, self.element))


class GlobalTensor(BaseTensor):
    """A typed view of global memory. It has no memory until `set_global_buffer`."""

    __slots__ = ()

    def __init__(self) -> None:
        pass

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        """Point at `buffer`. As on the card, `buffer_size` only informs `get_size`."""
        if not isinstance(buffer, GlobalAddress):
            raise TypeError(
                f"set_global_buffer needs an array's address, got {type(buffer).__name__}"
            )
        self.region, self.offset, self.element = buffer.region, buffer.offset, buffer.element
        self.generation, self.traits = buffer.generation, _GLOBAL
        # pyasc drops a constant 0, but cannot know that a run-time size is 0.
        if buffer_size or isinstance(buffer_size, Scalar):
            self.traits = Traits(TPosition.GM, buffer_size=index(buffer_size))

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        return GlobalAddress(self.region, self.offset, self.element) + offset

    def get_size(self) -> int:
        """The `buffer_size` that it was given. A slice gives the same."""
        if self.traits.buffer_size is None:
            current_core().report(
                Kind.BAD_PARAMETER,
                "get_size of a GlobalTensor that was given no size is not its array's length: it "
                "is 0 here and in the reference, and the library's code leaves it undefined",
                "pass buffer_size to set_global_buffer, or the length to the kernel",
            )
        return UInt64(self.traits.buffer_size or 0)

    def get_value(self, offset: int) -> Any:
        return self._load(offset)

    def set_value(self, offset: int, value: float) -> None:
        self._store(offset, value)

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """Changes the speed on a card, and no result."""


class LocalTensor(BaseTensor):
    """A typed view of on-chip memory: `tile_size` elements from byte `addr` of `pos`."""

    __slots__ = ()

    def __init__(
        self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: int = 0, tile_size: int = 0
    ) -> None:
        core = current_core()
        self.element = element_of(dtype)
        self.offset = index(addr)
        size = index(tile_size) * self.element.size
        space = core.local_space(position_of(pos))
        self.region = core.state(FixedRegions).at(space, self.offset, size, _tensor_name)
        self.generation = self.region.generation
        self.traits = Traits(pos, self.offset + size if size else None)

    def get_value(self, index: int) -> Any:
        return self._load(index)

    def set_value(self, index: int, value: float) -> None:
        self._store(index, value)

    def get_length(self) -> int:
        """Its length in bytes."""
        return Int32(self._bytes())

    def set_buffer_len(self, data_len: int) -> None:
        self.traits = self.traits._replace(stop=self.offset + index(data_len))

    def set_size(self, size: int = 0) -> None:
        self.set_buffer_len(index(size) * self.element.size)

    def get_phy_addr(self, offset: int = 0) -> int:
        if self.space is Space.UB:
            noted = current_core().state(AddressedBuffers)
            noted.pop(self.region, None)
            noted[self.region] = self.element
        return UInt64(self.address + index(offset) * self.element.size)

    def get_position(self) -> int:
        return Int32(self.traits.position)

    def get_user_tag(self) -> int:
        """The tag of its buffer, which is -1 until one is set."""
        return Int32(current_core().state(_UserTags).get(self._tagged("get_user_tag"), _NO_TAG))

    def set_user_tag(self, tag: int = 0) -> None:
        current_core().state(_UserTags)[self._tagged("set_user_tag")] = index(tag)

    def _tagged(self, call: str) -> Region:
        core = current_core()
        if self.region in core.state(FixedRegions).regions:
            core.report(
                Kind.BAD_PARAMETER,
                f"{call} on {self.region.name} follows a null pointer on a card: a tag is kept "
                "with a TPipe's buffer, and this tensor has none",
                "keep the value in a variable",
            )
        return self.region

    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        tensor = LocalTensor.at(self.region, self.offset, element_of(dtype), self.traits)
        tensor.generation = self.generation
        return tensor

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        """Point `offset` of `src`'s elements into `src`. Unlike a slice, it is no shorter."""
        if not isinstance(src, LocalTensor):
            raise TypeError(f"set_addr_with_offset takes a LocalTensor, not {src!r}")
        start, length = src[offset].offset, src._bytes()
        self.region, self.offset = src.region, start
        self.generation = src.generation
        self.traits = self.traits._replace(position=src.traits.position, stop=start + length)

    def print(self, data_len: int) -> None:
        """Print the first `data_len` elements at once, a 32-byte block to a line."""
        debugger_only("LocalTensor.print")
        texts = element_texts(peek("print", self, index(data_len)))
        step = BLOCK_BYTES // self.element.size
        for at in range(0, len(texts), step):
            print(f"{at:04} : {' '.join(texts[at : at + step])}")

    def to_file(self, file_name: str) -> None:
        """Write the tensor's bytes to a file."""
        debugger_only("LocalTensor.to_file")
        values = peek("to_file", self, self._bytes() // self.element.size)
        with atomic_write(file_name) as file:
            file.write(values.tobytes())


def _tensor_name() -> str | None:
    return result_name("LocalTensor")


def explain_unbound(error: AttributeError) -> None:
    """Turn the use of a GlobalTensor that has no buffer into a finding.

    `__getattr__` on the class would do this too, but slows every attribute of every tensor.
    """
    if isinstance(error.obj, GlobalTensor) and error.name in (*Pointer.__slots__, "traits"):
        current_core().fail(
            Kind.BAD_PARAMETER,
            "a GlobalTensor is used before it has a buffer",
            "call its set_global_buffer first",
        )
