"""Reading the annotations that arguments are held against."""

from types import NoneType, UnionType
from typing import Any, SupportsIndex, Union, get_args, get_origin

# How an error names the types that are not asc's own.
PLAIN_TYPES: dict[Any, str] = {
    int: "an integer",
    SupportsIndex: "an integer",
    float: "a number",
    bool: "True or False",
    NoneType: "None",
}


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the annotation alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
