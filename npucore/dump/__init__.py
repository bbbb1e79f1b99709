"""Dump files in the vendor's format."""

from typing import TYPE_CHECKING

from npucore.support.lazy import lazy_names

# A run without dumps loads none of these modules.
if TYPE_CHECKING:
    from npucore.contract.dump_config import DumpConfig
    from npucore.dump._callbacks import register_exception_callback, unregister_exception_callback
    from npucore.dump._compare import Comparison, TensorComparison, compare
    from npucore.dump._config import DumpConfigError, DumpConfigWarning, read_acl_config
    from npucore.dump._core_file import CoreFile, read_core
    from npucore.dump._dtypes import DataType
    from npucore.dump._export import export
    from npucore.dump._metrics import Metrics
    from npucore.dump._overflow_record import OverflowRecord, OverflowStatus, decode_overflow
    from npucore.dump._reader import DumpFile, read_dump
    from npucore.dump._runs import ComparedRun
    from npucore.dump._stats import write_stats
    from npucore.dump._tensor import DumpTensor
    from npucore.dump._writer import write_dump
    from npucore.numerics.layouts import to_logical, to_stored
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "npucore.contract.dump_config": "DumpConfig",
            "npucore.dump._callbacks": "register_exception_callback unregister_exception_callback",
            "npucore.dump._compare": "Comparison TensorComparison compare",
            "npucore.dump._config": "DumpConfigError DumpConfigWarning read_acl_config",
            "npucore.dump._core_file": "CoreFile read_core",
            "npucore.dump._dtypes": "DataType",
            "npucore.dump._export": "export",
            "npucore.numerics.layouts": "to_logical to_stored",
            "npucore.dump._metrics": "Metrics",
            "npucore.dump._overflow_record": "OverflowRecord OverflowStatus decode_overflow",
            "npucore.dump._reader": "DumpFile read_dump",
            "npucore.dump._runs": "ComparedRun",
            "npucore.dump._stats": "write_stats",
            "npucore.dump._tensor": "DumpTensor",
            "npucore.dump._writer": "write_dump",
        },
    )

__all__ = [
    "ComparedRun",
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
