"""The calls that set the atomic mode."""

from npucore.asc._calls import run
from npucore.asc._dtypes import DataType
from npucore.asc._overloads import overloaded

__all__ = [
    "set_atomic_add",
    "set_atomic_max",
    "set_atomic_min",
    "set_atomic_none",
    "set_atomic_type",
]


@overloaded
def set_atomic_add(dtype: DataType) -> None:
    """Make later copies to global memory add to what is there."""
    _set("set_atomic_add", dtype)


@overloaded
def set_atomic_max(dtype: DataType) -> None:
    """Make later copies to global memory keep the larger value."""
    _set("set_atomic_max", dtype)


@overloaded
def set_atomic_min(dtype: DataType) -> None:
    """Make later copies to global memory keep the smaller value."""
    _set("set_atomic_min", dtype)


@overloaded
def set_atomic_type(dtype: DataType) -> None:
    """Change the type in which the atomic mode computes."""
    _set("set_atomic_type", dtype)


def set_atomic_none() -> None:
    """Make later copies to global memory overwrite again."""
    run("set_atomic_none")


def _set(name: str, dtype: DataType) -> None:
    run(name, dtype.element)
