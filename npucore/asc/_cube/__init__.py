"""The cube's calls."""

from npucore.asc._cube.multiply import (
    mmad,
    mmad_with_sparse,
    set_hf32_mode,
    set_hf32_trans_mode,
    set_mm_layout_transform,
)
from npucore.asc._cube.params import (
    DataCopyCO12DstParams,
    DataCopyEnhancedParams,
    FixpipeConfig,
    FixpipeParamsV220,
    MmadParams,
)
from npucore.asc._cube.results import fixpipe, set_fix_pipe_pre_quant_flag

__all__ = [
    "DataCopyCO12DstParams",
    "DataCopyEnhancedParams",
    "FixpipeConfig",
    "FixpipeParamsV220",
    "MmadParams",
    "fixpipe",
    "mmad",
    "mmad_with_sparse",
    "set_fix_pipe_pre_quant_flag",
    "set_hf32_mode",
    "set_hf32_trans_mode",
    "set_mm_layout_transform",
]
