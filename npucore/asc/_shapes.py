"""The shapes that a tensor can carry."""

from collections.abc import Iterable
from math import prod
from operator import index
from typing import Any

from npucore.asc._enums import DataFormat
from npucore.asc._scalars import Int32

__all__ = ["ShapeInfo", "get_shape_size"]


def dimensions(shape: Any) -> tuple[int, ...]:
    """A length, or a sequence of lengths, as plain integers."""
    return tuple(map(index, shape)) if isinstance(shape, Iterable) else (index(shape),)


class ShapeInfo:
    """A tensor's stored shape, its shape before padding, and its format."""

    def __init__(
        self, shape: Any = None, original_shape: Any = None, data_format: DataFormat | None = None
    ) -> None:
        self.dims = () if shape is None else dimensions(shape)
        self.original_dims = self.dims if original_shape is None else dimensions(original_shape)
        self.data_format = data_format or DataFormat.ND

    def shape(self, dim: int) -> int:
        return Int32(self.dims[dim])

    def original_shape(self, dim: int) -> int:
        return Int32(self.original_dims[dim])


def get_shape_size(shape_info: ShapeInfo) -> int:
    """The number of elements in the stored shape."""
    return Int32(prod(shape_info.dims))
