"""Addresses and tensors. Each is a `Pointer`, so instructions take them as they are."""

import operator
from numbers import Integral
from typing import Any, NoReturn, Self

from npucore.asc._binder import bound
from npucore.asc._callers import result_name
from npucore.asc._dtypes import DataType
from npucore.asc._scalars import Int32, Integer, Scalar, UInt64, scalar_type, to_element
from npucore.asc._shapes import ShapeInfo
from npucore.ascendc import printing, tensors
from npucore.ascendc.buffers.placement import place_at
from npucore.ascendc.enums import CacheMode, CacheRwMode, TPosition
from npucore.ascendc.tensors import derive, get_value, set_value
from npucore.contract.operands import Pointer
from npucore.numerics.dtypes import DType

__all__ = ["GlobalAddress", "GlobalTensor", "LocalTensor"]

_new = object.__new__


class GlobalAddress(Pointer):
    """A pointer into global memory, as a kernel receives an array."""

    __slots__ = ()

    @classmethod
    def of(cls, pointer: Pointer) -> Self:
        return derive(_new(cls), pointer)

    @property
    def dtype(self) -> DataType:
        return DataType.of(self.element)

    @bound.unwrapped
    def __add__(self, offset: int) -> Self:
        address = derive(_new(type(self)), self)
        address.offset += operator.index(offset) * self.element.size
        return address

    def __getitem__(self, start: object) -> NoReturn:
        raise TypeError(
            "an array's address has no elements: add an offset with +, or index a GlobalTensor "
            "after its set_global_buffer"
        )

    def __repr__(self) -> str:
        return f"GlobalAddress({self.region.describe(self.offset)}, {self.element})"


class BaseTensor(tensors.Tensor):
    __slots__ = ()

    @bound.unwrapped
    def __getitem__(self, start: int | slice) -> Self:
        """The tensor from element `start` on, for both `t[i]` and `t[i:]`."""
        if isinstance(start, slice):
            if start.stop is not None or start.step is not None:
                raise TypeError("a tensor slice has only a start, as in t[8:]")
            start = start.start or 0
        # The library's method, written out, since every tile takes several slices.
        tensor = _new(type(self))
        tensor.region = self.region
        tensor.generation = self.generation
        tensor.element = element = self.element
        tensor.offset = self.offset + operator.index(start) * element.size
        tensor.traits = self.traits
        return tensor

    __call__ = __getitem__
    set_shape_info = bound(tensors.Tensor.set_shape_info)

    @property
    def dtype(self) -> DataType:
        return DataType.of(self.element)

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.traits.shape

    def get_shape_info(self) -> ShapeInfo:
        return ShapeInfo(*self.shape_info)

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


class GlobalTensor(BaseTensor, tensors.GlobalTensor):
    """A typed view of global memory. It has no memory until `set_global_buffer`."""

    __slots__ = ()

    def __init__(self) -> None:
        pass

    @bound
    def set_global_buffer(
        self, buffer: GlobalAddress, buffer_size: Integer | int | None = None
    ) -> None:
        """Point at `buffer`. As on the card, `buffer_size` only informs `get_size`."""
        # pyasc drops a constant 0, but cannot know that a run-time size is 0.
        size = int(buffer_size) if isinstance(buffer_size, Integer) else buffer_size or None
        super().set_global_buffer(buffer, size)

    @bound
    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        return GlobalAddress.of(self[offset])

    def get_size(self) -> int:
        """The `buffer_size` that it was given. A slice gives the same."""
        return UInt64(self.size)

    @bound.unwrapped
    def get_value(self, offset: int) -> Any:
        return scalar_type(self.element)(get_value(self, operator.index(offset)))

    @bound.unwrapped
    def set_value(self, offset: int, value: float) -> None:
        set_value(self, operator.index(offset), to_element(value, self.element))

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """Changes the speed on a card, and no result."""


class LocalTensor(BaseTensor, tensors.LocalTensor):
    """A typed view of on-chip memory: `tile_size` elements from byte `addr` of `pos`."""

    __slots__ = ()

    @bound.checked
    def __init__(
        self, dtype: DType, pos: TPosition = TPosition.VECIN, addr: int = 0, tile_size: int = 0
    ) -> None:
        self.element = dtype
        place_at(self, pos, addr, tile_size, lambda: result_name("LocalTensor"))

    set_buffer_len = bound(tensors.LocalTensor.set_buffer_len)
    set_size = bound(tensors.LocalTensor.set_size)
    set_user_tag = bound(tensors.LocalTensor.set_user_tag)
    set_addr_with_offset = bound(tensors.LocalTensor.set_addr_with_offset)
    print = bound(printing.print_tensor, "LocalTensor.print")
    to_file = bound(printing.to_file, "LocalTensor.to_file")

    @bound.unwrapped
    def get_value(self, index: int) -> Any:
        return scalar_type(self.element)(get_value(self, operator.index(index)))

    @bound.unwrapped
    def set_value(self, index: int, value: float) -> None:
        set_value(self, operator.index(index), to_element(value, self.element))

    @bound.unwrapped
    def reinterpret_cast(self, dtype: DataType) -> Self:
        return self.as_type(dtype.element)

    def get_size(self) -> int:
        """Its length in elements."""
        return Int32(self.size)

    def get_length(self) -> int:
        """Its length in bytes."""
        return Int32(self.length)

    @bound
    def get_phy_addr(self, offset: int = 0) -> int:
        return UInt64(super().get_phy_addr(offset))

    def get_position(self) -> int:
        return Int32(self.traits.position)

    def get_user_tag(self) -> int:
        """The tag of its buffer, which is -1 until one is set."""
        return Int32(super().get_user_tag())
