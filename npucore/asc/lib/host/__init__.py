"""Matmul tilings, made on the host. The tiler is npucore's own, so its choices are not CANN's."""

from npucore.asc.lib.host._tilers import (
    BatchMatmulTiling,
    MatmulApiTiling,
    MatmulConfigParams,
    MultiCoreMatmulTiling,
    PlatformAscendCManager,
    get_ascendc_platform,
)
from npucore.ascendc.tiler.enums import (
    CubeFormat,
    DataType,
    DequantType,
    MatrixMadType,
    MatrixTraverse,
    ScheduleType,
    TPosition,
)
from npucore.ascendc.tiler.tilers import PlatformAscendC

__all__ = [
    "BatchMatmulTiling",
    "CubeFormat",
    "DataType",
    "DequantType",
    "MatmulApiTiling",
    "MatmulConfigParams",
    "MatrixMadType",
    "MatrixTraverse",
    "MultiCoreMatmulTiling",
    "PlatformAscendC",
    "PlatformAscendCManager",
    "ScheduleType",
    "TPosition",
    "get_ascendc_platform",
]
