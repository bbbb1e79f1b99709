"""Dump files in the vendor's format."""

from importlib import import_module
from typing import TYPE_CHECKING

# One line for each name here, in `_HOMES` and in `__all__`: a run without dumps loads none of it.
if TYPE_CHECKING:
    from npucore.contract.dump_config import DumpConfig
    from npucore.dump._compare import Comparison, TensorComparison, compare
    from npucore.dump._config import DumpConfigError, DumpConfigWarning, read_acl_config
    from npucore.dump._dtypes import DataType
    from npucore.dump._export import export
    from npucore.dump._layouts import to_logical, to_stored
    from npucore.dump._metrics import Metrics
    from npucore.dump._overflow_record import OverflowRecord, OverflowStatus, decode_overflow
    from npucore.dump._reader import DumpFile, read_dump
    from npucore.dump._stats import write_stats
    from npucore.dump._tensor import DumpTensor
    from npucore.dump._writer import write_dump

_HOMES = {
    "compare": "npucore.dump._compare",
    "Comparison": "npucore.dump._compare",
    "TensorComparison": "npucore.dump._compare",
    "export": "npucore.dump._export",
    "Metrics": "npucore.dump._metrics",
    "to_stored": "npucore.dump._layouts",
    "to_logical": "npucore.dump._layouts",
    "DataType": "npucore.dump._dtypes",
    "DumpConfig": "npucore.contract.dump_config",
    "DumpConfigError": "npucore.dump._config",
    "DumpConfigWarning": "npucore.dump._config",
    "DumpFile": "npucore.dump._reader",
    "DumpTensor": "npucore.dump._tensor",
    "OverflowRecord": "npucore.dump._overflow_record",
    "OverflowStatus": "npucore.dump._overflow_record",
    "decode_overflow": "npucore.dump._overflow_record",
    "read_acl_config": "npucore.dump._config",
    "read_dump": "npucore.dump._reader",
    "write_dump": "npucore.dump._writer",
    "write_stats": "npucore.dump._stats",
}

__all__ = [
    "Comparison",
    "DataType",
    "DumpConfig",
    "DumpConfigError",
    "DumpConfigWarning",
    "DumpFile",
    "DumpTensor",
    "Metrics",
    "OverflowRecord",
    "OverflowStatus",
    "TensorComparison",
    "compare",
    "decode_overflow",
    "export",
    "read_acl_config",
    "read_dump",
    "to_logical",
    "to_stored",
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
