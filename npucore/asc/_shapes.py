"""The shapes that a tensor can carry."""

from collections.abc import Iterable
from math import prod
from operator import index
from typing import Any, Self

from npucore.asc._enums import DataFormat
from npucore.asc._scalars import Int32
from npucore.contract.findings import Kind
from npucore.machine.core import current_core
from npucore.support.errors import UsageError

__all__ = ["ShapeInfo", "get_shape_size"]


def dimensions(shape: Any) -> tuple[int, ...]:
    """A length, or a sequence of lengths, as plain integers."""
    try:
        dims = tuple(map(index, shape)) if isinstance(shape, Iterable) else (index(shape),)
    except TypeError:
        raise TypeError(f"a shape is an integer or a list of integers, not {shape!r}") from None
    if any(length < 0 for length in dims):
        raise UsageError(f"a shape has no negative length, but this one is {list(dims)}")
    return dims


class TensorShape(tuple[int, ...]):
    """A shape, from its lengths or from one sequence of them. None gives the empty shape."""

    __slots__ = ()

    def __new__(cls, *lengths: Any) -> Self:
        shape = lengths[0] if len(lengths) == 1 else lengths
        return super().__new__(cls, () if shape is None else dimensions(shape))


def _length(dims: tuple[int, ...], dim: int) -> int:
    if not 0 <= index(dim) < len(dims):
        raise UsageError(f"the shape {list(dims)} has no dimension {dim}")
    return Int32(dims[dim])


class ShapeInfo:
    """A tensor's stored shape, its shape before padding, and its format."""

    def __init__(
        self, shape: Any = None, original_shape: Any = None, data_format: DataFormat | None = None
    ) -> None:
        self.dims = () if shape is None else dimensions(shape)
        self.original_dims = self.dims if original_shape is None else dimensions(original_shape)
        self.data_format = data_format or DataFormat.ND

    def shape(self, dim: int) -> int:
        return _length(self.dims, dim)

    def original_shape(self, dim: int) -> int:
        return _length(self.original_dims, dim)


def get_shape_size(shape_info: ShapeInfo) -> int:
    """The number of elements in the stored shape."""
    if not isinstance(shape_info, ShapeInfo):
        raise TypeError(f"get_shape_size takes an asc.ShapeInfo, not {shape_info!r}")
    if not shape_info.dims:
        current_core().report(
            Kind.NOT_PORTABLE,
            "get_shape_size of a shape that was never set, to which the reference gives no default",
            "call set_shape_info on this tensor first; a shape does not pass through a queue",
        )
    return Int32(prod(shape_info.dims))
