"""Values that pyasc fixes when it compiles a kernel."""

from typing import Any, Generic, TypeVar

from npucore.asc import _scalars
from npucore.asc._binder import bound
from npucore.asc._scalars import Scalar
from npucore.ascendc.kernel import running_core
from npucore.support.errors import UsageError

__all__ = ["ConstExpr", "ceildiv", "number", "static_assert"]

Value = TypeVar("Value", covariant=True)


def in_kernel() -> bool:
    return running_core() is not None


class ConstExpr(Generic[Value]):
    """Marks a parameter, or wraps a value, that keeps Python's rules inside a kernel."""

    def __new__(cls, value: Any = None) -> Any:
        # A kernel never sees the wrapper.
        return cls.unwrap(value) if in_kernel() else super().__new__(cls)

    def __init__(self, value: "Value | ConstExpr[Value]") -> None:
        self.value: Value = self.unwrap(value)

    @staticmethod
    def unwrap(obj: Any) -> Any:
        return obj.value if isinstance(obj, ConstExpr) else obj

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return f"ConstExpr[{type(self.value).__name__}]({self.value!r})"

    def __format__(self, format_spec: str) -> str:
        return format(self.value, format_spec)


def require_constant(value: Any, types: tuple[type, ...], name: str) -> Any:
    """The bare value of a `ConstExpr[types]` parameter."""
    value = ConstExpr.unwrap(value)
    if types and (isinstance(value, Scalar) or not isinstance(value, types)):
        wanted = " | ".join(getattr(kind, "__name__", str(kind)) for kind in types)
        given = f"a run-time {value.type_name}" if isinstance(value, Scalar) else repr(value)
        raise UsageError(f"argument {name} is declared ConstExpr[{wanted}], but is {given}")
    return value


def require_constexpr(obj: Any, *constraints: type, arg_name: str | None = None) -> None:
    """Raise `UsageError` unless `obj` is a compile-time value of one of the types."""
    if not constraints or not all(isinstance(kind, type) for kind in constraints):
        raise TypeError("require_constexpr takes a value, then one or more types")
    require_constant(obj, constraints, arg_name or "obj")


@bound.unwrapped
def static_assert(test: Any, message: str | None = None) -> None:
    """Raise `AssertionError` unless a compile-time condition holds."""
    if isinstance(test, Scalar):
        raise UsageError("static_assert cannot test a run-time value")
    if not ConstExpr.unwrap(test):
        raise AssertionError(message or "static_assert failed")


@bound.unwrapped
def ceildiv(x: int, y: int) -> int:
    """`x / y`, rounded up for positive operands."""
    raised = x + y - 1
    if not (raised.of(y) if isinstance(raised, Scalar) else y):
        raise UsageError(f"asc.ceildiv: y is {y}, which is 0 in the type of x")
    return raised // y


number = bound.unwrapped(_scalars.number)
