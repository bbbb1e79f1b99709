"""The structs that describe a rearrangement. Strides are in blocks of 32 bytes."""

from dataclasses import dataclass

from npucore.asc._enums import TransposeType

__all__ = [
    "BrcbRepeatParams",
    "CopyRepeatParams",
    "GatherMaskParams",
    "GatherRepeatParams",
    "TransDataTo5HDParams",
    "TransposeParamsExt",
]


@dataclass(slots=True)
class BrcbRepeatParams:
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@dataclass(slots=True)
class GatherRepeatParams:
    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@dataclass(slots=True)
class CopyRepeatParams:
    """A stride leads from block to block, and a repeat size from repeat to repeat."""

    dst_stride: int = 0
    src_stride: int = 0
    dst_repeat_size: int = 0
    src_repeat_size: int = 0


@dataclass(slots=True)
class GatherMaskParams:
    """src0 is the data and src1 the pattern."""

    src0_block_stride: int = 1
    repeat_times: int = 1
    src0_repeat_stride: int = 0
    src1_repeat_stride: int = 0


@dataclass(slots=True)
class TransDataTo5HDParams:
    """The halves are for 8-bit types. A lone repeat starts one stride in, so give it 0."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


@dataclass(slots=True)
class TransposeParamsExt:
    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16
