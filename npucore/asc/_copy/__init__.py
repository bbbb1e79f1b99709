"""Copies between memories, and the atomic mode of those that end in global memory."""

from npucore.asc._copy import layouts as layouts
from npucore.asc._copy.atomics import (
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_atomic_type,
)
from npucore.asc._copy.calls import data_copy, data_copy_pad, set_pad_value
from npucore.asc._copy.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
    SliceInfo,
)

__all__ = [
    "DataCopyExtParams",
    "DataCopyPadExtParams",
    "DataCopyPadParams",
    "DataCopyParams",
    "Nd2NzParams",
    "Nz2NdParamsFull",
    "SliceInfo",
    "data_copy",
    "data_copy_pad",
    "set_atomic_add",
    "set_atomic_max",
    "set_atomic_min",
    "set_atomic_none",
    "set_atomic_type",
    "set_pad_value",
]
