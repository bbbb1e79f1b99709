"""The shapes that a tensor can carry."""

from collections.abc import Iterable
from operator import index
from typing import Any, Self

from npucore.asc._binder import bound
from npucore.asc._conversions import stands_for
from npucore.asc._scalars import Int32
from npucore.ascendc import tensors
from npucore.ascendc.enums import DataFormat
from npucore.support.errors import UsageError

__all__ = ["ShapeInfo", "get_shape_size"]


def dimensions(shape: Any) -> tuple[int, ...]:
    """A length, or a sequence of lengths, as plain integers. None gives the empty shape."""
    lengths = () if shape is None else shape if isinstance(shape, Iterable) else (shape,)
    try:
        dims = tuple(map(index, lengths))
    except TypeError:
        raise TypeError(f"a shape is an integer or a list of integers, not {shape!r}") from None
    if any(length < 0 for length in dims):
        raise UsageError(f"a shape has no negative length, but this one is {list(dims)}")
    return dims


class TensorShape(tuple[int, ...]):
    """A shape, from its lengths or from one sequence of them."""

    __slots__ = ()

    def __new__(cls, *lengths: Any) -> Self:
        return super().__new__(cls, dimensions(lengths[0] if len(lengths) == 1 else lengths))


@stands_for(tensors.ShapeInfo)
class ShapeInfo:
    """A tensor's stored shape, its shape before padding, and its format."""

    @bound.unwrapped
    def __init__(
        self, shape: Any = None, original_shape: Any = None, data_format: DataFormat | None = None
    ) -> None:
        self.dims = dimensions(shape)
        self.original_dims = self.dims if original_shape is None else dimensions(original_shape)
        self.data_format = data_format or DataFormat.ND

    @bound
    def shape(self, dim: int) -> int:
        return Int32(tensors.axis_length(self.dims, dim))

    @bound
    def original_shape(self, dim: int) -> int:
        return Int32(tensors.axis_length(self.original_dims, dim))


@bound
def get_shape_size(shape_info: tensors.ShapeInfo) -> int:
    """The number of elements in the stored shape."""
    return Int32(tensors.get_shape_size(shape_info))
