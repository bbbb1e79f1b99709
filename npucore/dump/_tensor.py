"""One tensor of a dump, whose bytes stay in memory or in the file until they are asked for."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

import numpy as np

from npucore.dump import _dtypes
from npucore.dump._header import LISTS
from npucore.numerics.dtypes import Array
from npucore.numerics.formats import Format
from npucore.numerics.layouts import to_logical
from npucore.numerics.layouts_table import PLAIN
from npucore.support.errors import UsageError

Role = Literal["input", "output", "buffer", "workspace"]

# A multiple of every element's size, the 6-bit ones included.
CHUNK_BYTES = 3 << 18
_MAX_AXES = 64  # NumPy's limit

_FORMAT_NAMES = {each.value: each.name for each in Format} | {
    45: "NYUV",
    46: "NYUV_A",
    47: "NCL",
    48: "FRACTAL_Z_WINO",
    49: "C1HWC0",
    50: "FRACTAL_NZ_C0_16",
    51: "FRACTAL_NZ_C0_32",
}


class Payload(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, start: int, count: int) -> bytes | memoryview: ...


@dataclass(frozen=True)
class _InMemory:
    data: memoryview

    @property
    def size(self) -> int:
        return self.data.nbytes

    def read(self, start: int, count: int) -> memoryview:
        return self.data[start : start + count]


@dataclass(frozen=True, kw_only=True, eq=False)
class DumpTensor:
    """A tensor's description and its bytes. Buffers and workspaces have no type or shape."""

    role: Role
    payload: Payload = field(repr=False)
    #: The place among the file's tensors of the same role. Set on reading.
    index: int = 0
    #: A `DataType`, or a number that has no name yet.
    dtype: int = _dtypes.DataType.DT_UNDEFINED
    #: A `Format`, or a number that has no name yet.
    format: int = Format.ND
    #: The number of groups of a convolution's filter, or 0.
    sub_format: int = 0
    #: C0 as an exception dump's format word gives it, or 0.
    c0: int = 0
    shape: tuple[int, ...] = ()
    #: The shape before the layout was changed; empty if the file does not give it.
    original_shape: tuple[int, ...] = ()
    #: The axis order of `original_shape`. A file can keep it for outputs only.
    original_format: int | None = None
    address: int = 0
    arg_index: int = 0
    #: For inputs of exception dumps: 1 general, 2 input, 7 tiling data.
    input_type: int = 0
    #: The kernel's name for the argument, such as `x` or `xs[1]`; empty if the file has none.
    name: str = ""

    def __post_init__(self) -> None:
        if self.role not in LISTS:
            raise UsageError(f"a tensor's role is one of {', '.join(LISTS)}, not {self.role!r}")

    @classmethod
    def from_array(
        cls,
        array: Array,
        role: Role,
        *,
        original_shape: Sequence[int] | None = None,
        **fields: Any,
    ) -> Self:
        """A tensor of an array that already is in the stored `format`. The array is not copied.

        In a format without tiles, `original_shape` defaults to the array's shape.
        """
        array = np.asarray(array)
        if original_shape is None:
            original_shape = array.shape if fields.get("format", Format.ND) in PLAIN else ()
        return cls(
            role=role,
            payload=_InMemory(_dtypes.encode(array)),
            dtype=_dtypes.from_numpy(array.dtype),
            shape=array.shape,
            original_shape=tuple(original_shape),
            **fields,
        )

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview, role: Role, **fields: Any) -> Self:
        """A tensor of raw bytes, which are not copied."""
        view = memoryview(data)
        octets = view.cast("B") if view.nbytes else memoryview(b"")
        return cls(role=role, payload=_InMemory(octets), **fields)

    @property
    def size(self) -> int:
        """The number of bytes, which may be more than the shape needs."""
        return self.payload.size

    @property
    def dtype_name(self) -> str:
        return _dtypes.dtype_name(self.dtype)

    @property
    def format_name(self) -> str:
        return _FORMAT_NAMES.get(self.format, f"FORMAT_{self.format}")

    @property
    def decodable(self) -> bool:
        """Whether an array type can hold the elements."""
        return self.dtype in _dtypes.ARRAY_TYPES

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The bytes, in pieces of under a megabyte that split no element."""
        for start in range(0, self.size, CHUNK_BYTES):
            yield self.payload.read(start, min(CHUNK_BYTES, self.size - start))

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def raw(self) -> bytes:
        return bytes(self.payload.read(0, self.size))

    def stored(self) -> Array:
        """The elements in the stored layout, padding included. The array may be read-only."""
        if len(self.shape) > _MAX_AXES or any(length < 0 for length in self.shape):
            raise UsageError(f"{self._label} has a shape that no array can have")
        count = math.prod(self.shape)
        needed = _dtypes.bytes_needed(self.dtype, count)
        if needed > self.size:
            raise UsageError(
                f"{self._label} holds {self.size} bytes, but {self.dtype_name} of shape "
                f"{list(self.shape)} needs {needed}"
            )
        elements = _dtypes.decode(self.payload.read(0, needed), self.dtype, count)
        try:
            return elements.reshape(self.shape)
        except ValueError as error:  # no elements, but other axes too long to index
            raise UsageError(f"{self._label} has a shape that no array can have") from error

    def logical(self, *, original_format: int | str | None = None) -> Array:
        """The elements in `original_shape`, without padding.

        `original_format` gives that shape's axis order, where the file does not.
        """
        stored = self.stored()
        if not self.original_shape:
            if self.format in PLAIN:
                return stored
            raise UsageError(
                f"{self._label} is stored as {self.format_name} and the file does not give its "
                "original shape, so only the stored layout can be read"
            )
        order = self.original_format if original_format is None else original_format
        groups = max(self.sub_format, 1)
        return to_logical(stored, self.format, self.original_shape, order, groups=groups)

    @property
    def _label(self) -> str:
        return f"{self.role} {self.index}"
