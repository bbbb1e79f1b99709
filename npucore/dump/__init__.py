"""Dump files in the vendor's format."""

from importlib import import_module
from typing import TYPE_CHECKING

# One line for each name here, in `_HOMES` and in `__all__`: a run without dumps loads none of it.
if TYPE_CHECKING:
    from npucore.contract.dump_config import DumpConfig
    from npucore.dump._callbacks import register_exception_callback, unregister_exception_callback
    from npucore.dump._compare import Comparison, TensorComparison, compare
    from npucore.dump._config import DumpConfigError, DumpConfigWarning, read_acl_config
    from npucore.dump._core_file import CoreFile, read_core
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
    "Comparison": "npucore.dump._compare",
    "CoreFile": "npucore.dump._core_file",
    "DataType": "npucore.dump._dtypes",
    "DumpConfig": "npucore.contract.dump_config",
    "DumpConfigError": "npucore.dump._config",
    "DumpConfigWarning": "npucore.dump._config",
    "DumpFile": "npucore.dump._reader",
    "DumpTensor": "npucore.dump._tensor",
    "Metrics": "npucore.dump._metrics",
    "OverflowRecord": "npucore.dump._overflow_record",
    "OverflowStatus": "npucore.dump._overflow_record",
    "TensorComparison": "npucore.dump._compare",
    "compare": "npucore.dump._compare",
    "decode_overflow": "npucore.dump._overflow_record",
    "export": "npucore.dump._export",
    "read_acl_config": "npucore.dump._config",
    "read_core": "npucore.dump._core_file",
    "read_dump": "npucore.dump._reader",
    "register_exception_callback": "npucore.dump._callbacks",
    "to_logical": "npucore.dump._layouts",
    "to_stored": "npucore.dump._layouts",
    "unregister_exception_callback": "npucore.dump._callbacks",
    "write_dump": "npucore.dump._writer",
    "write_stats": "npucore.dump._stats",
}

__all__ = [
    "Comparison",
    "CoreFile",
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
    "read_core",
    "read_dump",
    "register_exception_callback",
    "to_logical",
    "to_stored",
    "unregister_exception_callback",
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
