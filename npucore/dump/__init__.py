"""Dump files in the vendor's format."""

from importlib import import_module
from typing import TYPE_CHECKING

# One line for each name here, in `_HOMES` and in `__all__`: a run without dumps loads none of it.
if TYPE_CHECKING:
    from npucore.dump._dtypes import DataType
    from npucore.dump._overflow_record import OverflowRecord, OverflowStatus, decode_overflow
    from npucore.dump._reader import DumpFile, read_dump
    from npucore.dump._stats import write_stats
    from npucore.dump._tensor import DumpTensor
    from npucore.dump._writer import write_dump

_HOMES = {
    "DataType": "npucore.dump._dtypes",
    "DumpFile": "npucore.dump._reader",
    "DumpTensor": "npucore.dump._tensor",
    "OverflowRecord": "npucore.dump._overflow_record",
    "OverflowStatus": "npucore.dump._overflow_record",
    "decode_overflow": "npucore.dump._overflow_record",
    "read_dump": "npucore.dump._reader",
    "write_dump": "npucore.dump._writer",
    "write_stats": "npucore.dump._stats",
}

__all__ = [
    "DataType",
    "DumpFile",
    "DumpTensor",
    "OverflowRecord",
    "OverflowStatus",
    "decode_overflow",
    "read_dump",
    "write_dump",
    "write_stats",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
