"""The structs that describe a matrix product and its way out of L0C."""

from dataclasses import dataclass

from npucore.asc._enums import BlockMode, CO2Layout, DeqScale, QuantModes, pad_t

__all__ = [
    "DataCopyCO12DstParams",
    "DataCopyEnhancedParams",
    "FixpipeConfig",
    "FixpipeParamsV220",
    "MmadParams",
]


@dataclass(slots=True)
class MmadParams:
    """The sizes of C (m by n) = A (m by k) x B (k by n), and where the sums start.

    pyasc needs either the last three fields or the five before them. Left out, the sums start
    from zero and the other fields are off.
    """

    m: int = 0
    n: int = 0
    k: int = 0
    is_bias: bool | None = None
    fm_offset: int | None = None
    en_ssparse: bool | None = None
    en_winograd_a: bool | None = None
    en_winograd_b: bool | None = None
    unit_flag: int | None = None
    cmatrix_source: bool | None = None
    cmatrix_init_val: bool | None = None


@dataclass(slots=True)
class FixpipeParamsV220:
    """An m by n matrix in L0C, whose groups of 16 columns start `src_stride` rows apart.

    `dst_stride` is a row's pitch in elements for ROW_MAJOR, and a group's pitch in blocks of 32
    bytes for NZ. `src_nd_stride` counts fractals and `dst_nd_stride` elements.
    """

    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: int = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    is_channel_split: bool = False


@dataclass(frozen=True, slots=True)
class FixpipeConfig:
    """The layout that `fixpipe` writes."""

    layout: CO2Layout

    @classmethod
    def cfg_nz(cls) -> "FixpipeConfig":
        return cls(CO2Layout.NZ)

    @classmethod
    def cfg_row_major(cls) -> "FixpipeConfig":
        return cls(CO2Layout.ROW_MAJOR)


@dataclass(slots=True)
class DataCopyCO12DstParams:
    """As `FixpipeParamsV220`, with the scale from `set_fix_pipe_pre_quant_flag`."""

    n_size: int
    m_size: int
    dst_stride: int
    src_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False


@dataclass(slots=True)
class DataCopyEnhancedParams:
    """The unit and the conversion of a copy between L0C and UB. Other paths have no use for it."""

    block_mode: BlockMode = BlockMode.BLOCK_MODE_NORMAL
    deq_scale: DeqScale = DeqScale.DEQ_NONE
    deq_value_in: int = 0
    sid_store_mode_in: int = 0
    is_relu_in: bool = False
    pad_mode_in: pad_t = pad_t.PAD_NONE
    # What `pad_mode_in` would pad with. It has no effect under PAD_NONE, the one modelled mode.
    pad_value_in: int = 0
