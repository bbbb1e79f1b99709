"""Gathers, scatters, broadcasts and transposes."""

from npucore.asc._rearrange.gathers import (
    bilinear_interpolation,
    brcb,
    copy,
    gather,
    gather_mask,
    gatherb,
    get_gather_mask_remain_count,
    scatter,
)
from npucore.asc._rearrange.params import (
    BrcbRepeatParams,
    CopyRepeatParams,
    GatherMaskParams,
    GatherRepeatParams,
    TransDataTo5HDParams,
    TransposeParamsExt,
)
from npucore.asc._rearrange.transposes import trans_data_to_5hd, transpose

__all__ = [
    "BrcbRepeatParams",
    "CopyRepeatParams",
    "GatherMaskParams",
    "GatherRepeatParams",
    "TransDataTo5HDParams",
    "TransposeParamsExt",
    "bilinear_interpolation",
    "brcb",
    "copy",
    "gather",
    "gather_mask",
    "gatherb",
    "get_gather_mask_remain_count",
    "scatter",
    "trans_data_to_5hd",
    "transpose",
]
