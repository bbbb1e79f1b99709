"""The kernel language itself: scalars, loops and structs."""

from npucore.asc import _scalars
from npucore.asc._binder import bound
from npucore.asc._front.arrays import array
from npucore.asc._front.constants import ConstExpr, ceildiv, static_assert
from npucore.asc._front.loops import range, static_range
from npucore.asc._front.properties import (
    DEFAULT_C0_SIZE,
    ONE_BLK_SIZE,
    TOTAL_L0C_SIZE,
    TOTAL_L1_SIZE,
    inline,
    property,
)
from npucore.asc._front.structs import Field, Struct, StructField

__all__ = [
    "DEFAULT_C0_SIZE",
    "ONE_BLK_SIZE",
    "TOTAL_L0C_SIZE",
    "TOTAL_L1_SIZE",
    "ConstExpr",
    "Field",
    "Struct",
    "StructField",
    "array",
    "ceildiv",
    "inline",
    "number",
    "property",
    "range",
    "static_assert",
    "static_range",
]

number = bound.unwrapped(_scalars.number)
