"""Records with a C layout that the host hands to a kernel, such as tiling data."""

import ctypes
import sys
from typing import Any, ClassVar, Self

import numpy as np

from npucore.asc._dtypes import DataType
from npucore.asc._language.constants import ConstExpr, in_kernel
from npucore.asc._scalars import number
from npucore.support.errors import UsageError, did_you_mean

__all__ = ["Field", "Struct", "StructField"]

REQUIRED: Any = object()


class BaseField:
    """Reads and writes one member of the bytes behind a `Struct`."""

    ctype: Any
    attribute: str

    def __init__(self, default: Any, name: str | None) -> None:
        self.default = default
        # The member's name in generated C++, which changes no result.
        self.name = name

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = attribute


class Field(BaseField):
    """A scalar member: a Python number on the host, a run-time scalar in a kernel.

    `enum` names its type in generated C++, which changes no result.
    """

    def __init__(
        self,
        dtype: DataType,
        default: Any = REQUIRED,
        name: str | None = None,
        enum: str | None = None,
    ) -> None:
        super().__init__(default, name)
        self._scalar = type(number(0, dtype))
        if dtype.name in ("float16", "bfloat16"):
            raise UsageError(f"a Struct cannot hold a {dtype.name} field; use float32")
        self.dtype = dtype
        self.ctype = np.ctypeslib.as_ctypes_type(self._scalar.element.numpy)

    def __get__(self, struct: "Struct | None", owner: type) -> Any:
        if struct is None:
            return self
        value = getattr(struct.ctypes_struct, self.attribute)
        return self._scalar(value) if in_kernel() else value

    def __set__(self, struct: "Struct", value: Any) -> None:
        value = ConstExpr.unwrap(value)
        fractional = isinstance(value, float | np.floating)
        if fractional and not self.dtype.is_float() and not in_kernel():
            raise UsageError(f"field {self.attribute} is {self.dtype.name} and cannot hold {value}")
        try:
            setattr(struct.ctypes_struct, self.attribute, self._scalar.of(value))
        except UsageError as error:
            raise UsageError(f"{type(struct).__name__}.{self.attribute}: {error}") from None


class StructField(BaseField):
    """A member that is itself a `Struct`."""

    def __init__(
        self, struct_cls: type["Struct"], default: Any = None, name: str | None = None
    ) -> None:
        if not hasattr(struct_cls, "ctypes_class"):
            raise TypeError(f"StructField takes a subclass of Struct, not {struct_cls!r}")
        super().__init__(default, name)
        self.struct_cls = struct_cls
        self.ctype = struct_cls.ctypes_class

    def __get__(self, struct: "Struct | None", owner: type) -> Any:
        if struct is None:
            return self
        return self.struct_cls._over(getattr(struct.ctypes_struct, self.attribute))

    def __set__(self, struct: "Struct", value: "Struct | None") -> None:
        if value is None:
            value = self.struct_cls()
        if not isinstance(value, self.struct_cls):
            raise UsageError(
                f"field {self.attribute} holds a {self.struct_cls.__name__}, "
                f"not {type(value).__name__}"
            )
        setattr(struct.ctypes_struct, self.attribute, value.ctypes_struct)


class Struct:
    """Subclass it and declare members with `Field` and `StructField`."""

    __slots__ = ("ctypes_struct",)
    ctypes_class: ClassVar[type[ctypes.Structure]]
    struct_fields: ClassVar[dict[str, BaseField]] = {}
    _file: ClassVar[str]

    def __init_subclass__(cls, pack: int = 8, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._file = sys._getframe(1).f_code.co_filename
        own = {name: field for name, field in vars(cls).items() if isinstance(field, BaseField)}
        cls.struct_fields = cls.struct_fields | own
        if not cls.struct_fields:
            raise UsageError(f"Struct {cls.__name__} needs at least one Field")
        members = [(name, field.ctype) for name, field in cls.struct_fields.items()]
        layout = {"_pack_": pack, "_fields_": members}
        cls.ctypes_class = type(cls.__name__, (ctypes.Structure,), layout)

    def __init__(self, **fields: Any) -> None:
        if not self.struct_fields:
            raise TypeError("Struct has no fields of its own: declare them in a subclass")
        self.ctypes_struct = self.ctypes_class()
        for name in fields:
            self.get_field(name)
        for name, field in self.struct_fields.items():
            value = fields.get(name, field.default)
            if value is not REQUIRED:
                setattr(self, name, value)
            elif not in_kernel():
                raise UsageError(f"{type(self).__name__} needs a value for its field {name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "ctypes_struct" and in_kernel():
            self.get_field(name)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        members = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.struct_fields)
        return f"{type(self).__name__}({members})"

    @classmethod
    def get_field(cls, name: str) -> BaseField:
        if name not in cls.struct_fields:
            nearest = did_you_mean(name, cls.struct_fields)
            raise UsageError(f"{cls.__name__} has no field {name}{nearest}")
        return cls.struct_fields[name]

    def addressof(self) -> int:
        """The host address of the packed bytes."""
        return ctypes.addressof(self.ctypes_struct)

    def pack(self) -> bytes:
        """The bytes that a kernel receives."""
        return bytes(self.ctypes_struct)

    def create_local(self) -> Self:
        """A private copy."""
        return self._over(self.ctypes_class.from_buffer_copy(self.ctypes_struct))

    @classmethod
    def _over(cls, memory: ctypes.Structure) -> Self:
        struct = cls.__new__(cls)
        struct.ctypes_struct = memory
        return struct
