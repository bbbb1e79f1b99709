"""The structs that describe a copy."""

from dataclasses import dataclass

from npucore.asc._dtypes import DataType
from npucore.contract.hardware import BLOCK_BYTES

__all__ = [
    "DataCopyExtParams",
    "DataCopyPadExtParams",
    "DataCopyPadParams",
    "DataCopyParams",
    "Nd2NzParams",
    "Nz2NdParamsFull",
    "SliceInfo",
]


@dataclass(slots=True)
class DataCopyParams:
    """Bursts, and the gaps between them. `data_copy` counts all in blocks of 32 bytes.

    `data_copy_pad` reads the fields as those of `DataCopyExtParams`.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


@dataclass(slots=True)
class DataCopyExtParams:
    """Rows of `block_len` bytes. A gap is in bytes in GM, and in blocks of 32 bytes on chip."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    # Reserved: the hardware never sees it.
    rsv: int = 0


@dataclass(slots=True)
class DataCopyPadParams:
    """The elements to add on each side of a row. `padding_value` is a bit pattern."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0


@dataclass(slots=True)
class DataCopyPadExtParams:
    """The elements to add on each side of a row. `padding_value` is a number of type `dtype`."""

    dtype: DataType
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


@dataclass(slots=True)
class Nd2NzParams:
    """`nd_num` matrices of `n_value` rows and `d_value` columns, to be stored as NZ.

    `dst_nz_c0_stride` and `dst_nz_n_stride` count blocks of 32 bytes; the others count elements.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


@dataclass(slots=True)
class Nz2NdParamsFull:
    """`nd_num` NZ matrices of `n_value` rows and `d_value` columns, to be stored row by row.

    `src_nd_matrix_stride` counts 256 elements, `src_n_stride` 16, and the others single ones.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


@dataclass(slots=True)
class SliceInfo:
    """One axis of a sliced copy: pieces from `start_index` to `end_index`, `stride` apart.

    A `shape_value` of 0 takes the axis's length from the tensor's `ShapeInfo`.
    """

    start_index: int = 0
    end_index: int | None = None
    stride: int = 0
    burst_len: int | None = None
    shape_value: int = 0

    def __post_init__(self) -> None:
        if self.end_index is None:
            self.end_index = BLOCK_BYTES - 1
        if self.burst_len is None:
            self.burst_len = BLOCK_BYTES
