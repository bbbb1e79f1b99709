"""A graph's inputs and outputs, and the arrays that are fed to them."""

from dataclasses import dataclass
from typing import Any, Self

import ml_dtypes
import numpy as np
from onnx import TensorShapeProto, ValueInfoProto, helper

from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError

Arrays = dict[str, Array]
Shape = tuple[int | str | None, ...]


@dataclass(frozen=True)
class ValueInfo:
    """An input or output. A dimension is a size, a name, or None; so is an unknown dtype or shape.

    `kind` is "tensor", "sequence", "optional", "map" or "sparse_tensor".
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: Shape | None
    kind: str = "tensor"

    @classmethod
    def _from_onnx(cls, value: ValueInfoProto) -> Self:
        kind = (value.type.WhichOneof("value") or "tensor").removesuffix("_type")
        tensor = value.type.tensor_type
        try:
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
        except KeyError:
            raise UsageError(f"{value.name!r} has the unknown type {tensor.elem_type}") from None
        shape = tuple(map(_dimension, tensor.shape.dim)) if tensor.HasField("shape") else None
        return cls(value.name, dtype, shape, kind)

    def __str__(self) -> str:
        if self.kind != "tensor":
            return f"{self.name!r} ({self.kind})"
        return f"{self.name!r} ({self.dtype} {_shown(self.shape)})"


def _dimension(dim: TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param if dim.dim_param not in ("", "?", "None", "-1") else None


def _shown(shape: Shape | None) -> str:
    if shape is None:
        return "of any shape"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def allows(shape: Shape, sizes: tuple[int, ...]) -> bool:
    """Whether the sizes have the shape's rank, and its fixed dimensions."""
    pairs = zip(shape, sizes, strict=False)
    return len(shape) == len(sizes) and all(a == b for a, b in pairs if isinstance(a, int))


def checked_feed(info: ValueInfo, value: Any) -> Any:
    """The array for an input. Python numbers take the input's dtype; arrays must have it."""
    if info.kind != "tensor":
        return value
    array = as_array(value, info.dtype, f"input {info.name!r}")
    if info.shape is not None and not allows(info.shape, array.shape):
        raise UsageError(
            f"input {info.name!r} has the shape {_shown(array.shape)}, "
            f"and the model takes {_shown(info.shape)}"
        )
    return array


def as_array(value: Any, dtype: np.dtype[Any] | None, what: str) -> Array:
    """`value` as a contiguous array of `dtype`, if that takes no guess."""
    try:
        array = np.asarray(value, order="C")
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if dtype is None or array.dtype == dtype:
            return array
        if dtype.kind == "O" and array.dtype.kind in "US":
            return array.astype(str).astype(object)
        if dtype.type.__module__ == ml_dtypes.__name__:
            return _narrowed(array, dtype, what, untyped=not hasattr(value, "dtype"))
        fitting_kinds = {"b": "b", "i": "iu", "u": "iu", "O": ""}.get(dtype.kind, "iuf")
        if not hasattr(value, "dtype") and (array.dtype.kind in fitting_kinds or not array.size):
            with np.errstate(over="raise"):
                return np.array(value, dtype)
    except UsageError:
        raise
    except (ValueError, TypeError, RuntimeError, ArithmeticError) as error:
        raise UsageError(f"{what} cannot be made an array: {error}") from None
    raise UsageError(f"{what} is {array.dtype}, and the model takes {dtype}")


def _narrowed(array: Array, dtype: np.dtype[Any], what: str, *, untyped: bool) -> Array:
    """For a type that an .npy file cannot hold, from the wider type that stands in for it."""
    if array.dtype == np.dtype((np.void, dtype.itemsize)):  # What numpy.save makes of the type.
        return array.view(dtype)
    is_float = "float" in dtype.name
    if untyped and (array.dtype.kind in ("iuf" if is_float else "iu") or not array.size):
        array = array.astype(np.float64) if is_float else array
    elif not (array.dtype == np.float32 if is_float else array.dtype.kind in "iu"):
        wide = "float32" if is_float else "any integer type"
        raise UsageError(f"{what} is {array.dtype}, and the model takes {dtype} or {wide}")
    with np.errstate(all="ignore"):
        narrow = array.astype(dtype)
        back = narrow.astype(array.dtype)
        held = back == array
        if is_float:
            # A type with no Inf saturates, so a finite result alone proves nothing.
            limits = ml_dtypes.finfo(dtype)
            reach = float(limits.max) + 2.0 ** (limits.maxexp - limits.nmant - 2)
            held |= np.isfinite(back) & (abs(array) <= reach) | np.isnan(back) & np.isnan(array)
    if not held.all():
        raise UsageError(f"{what} holds {array[~held][0]:.6g}, which {dtype} cannot")
    return narrow
