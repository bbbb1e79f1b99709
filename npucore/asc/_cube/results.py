"""The calls that take results out of L0C."""

from collections.abc import Callable
from operator import index

from npucore.asc._calls import run
from npucore.asc._copy.calls import bursts_of, data_copy
from npucore.asc._copy.params import DataCopyParams
from npucore.asc._cube.params import (
    DataCopyCO12DstParams,
    DataCopyEnhancedParams,
    FixpipeConfig,
    FixpipeParamsV220,
)
from npucore.asc._enums import BlockMode, CO2Layout, DeqScale, QuantModes, pad_t
from npucore.asc._overloads import overloaded
from npucore.asc._scalars import UInt64
from npucore.asc._tensors import BaseTensor, LocalTensor
from npucore.contract.findings import Kind
from npucore.isa.cube.enhanced import Enhancement
from npucore.isa.cube.fixpipe import Transfer
from npucore.machine.core import current_core

__all__ = ["fixpipe", "set_fix_pipe_pre_quant_flag"]

Config = FixpipeConfig | Callable[[], FixpipeConfig]


@overloaded
def fixpipe(
    dst: BaseTensor,
    src: LocalTensor,
    params: FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None:
    """Move a result from L0C to GM or L1. `cbuf_workspace` holds a scale for each column."""
    _fixpipe(dst, src, None, params, config)


@fixpipe.form
def _fixpipe_by_column(
    dst: BaseTensor,
    src: LocalTensor,
    cbuf_workspace: LocalTensor,
    params: FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None:
    _fixpipe(dst, src, cbuf_workspace, params, config)


def set_fix_pipe_pre_quant_flag(config: int) -> None:
    """Set the quantisation word for `data_copy` with `DataCopyCO12DstParams`."""
    run("set_fix_pipe_pre_quant_flag", _word(config))


@data_copy.form
def _copy_from_l0c(dst: BaseTensor, src: LocalTensor, intri_params: DataCopyCO12DstParams) -> None:
    core, p = current_core(), intri_params
    if index(p.relu_pre) not in (0, 1):
        core.fail(Kind.BAD_PARAMETER, f"data_copy takes a relu_pre of 0 or 1, not {p.relu_pre}")
    job = Transfer(
        *_sizes(p),
        QuantModes(p.quant_pre).name,
        bool(p.relu_pre),
        bool(p.nz2nd_en),
        bool(p.channel_split),
    )
    core.ops["data_copy_l0c"](core, dst, src, job)


@data_copy.form
def _copy_enhanced(
    dst: BaseTensor,
    src: BaseTensor,
    repeat_params: DataCopyParams,
    enhanced_params: DataCopyEnhancedParams,
) -> None:
    core, p = current_core(), enhanced_params
    extra = Enhancement(
        BlockMode(p.block_mode).name.removeprefix("BLOCK_MODE_"),
        DeqScale(p.deq_scale).name,
        _word(p.deq_value_in),
        index(p.sid_store_mode_in),
        bool(p.is_relu_in),
        p.pad_mode_in != pad_t.PAD_NONE,
    )
    core.ops["data_copy_enhanced"](core, dst, src, bursts_of(repeat_params), extra)


@data_copy.form
def _copy_enhanced_as_documented(
    dst: BaseTensor,
    src: BaseTensor,
    intri_params: DataCopyParams,
    enhanced_params: DataCopyEnhancedParams,
) -> None:
    # pyasc's signature and its dispatcher give this parameter different names.
    _copy_enhanced(dst, src, intri_params, enhanced_params)


def _fixpipe(
    dst: BaseTensor,
    src: LocalTensor,
    words: LocalTensor | None,
    p: FixpipeParamsV220,
    config: Config,
) -> None:
    core = current_core()
    layout = CO2Layout((config() if callable(config) else config).layout)
    if layout is CO2Layout.COLUMN_MAJOR:
        core.require("fixpipe", layout.name)
    job = Transfer(
        *_sizes(p),
        QuantModes(p.quant_pre).name,
        bool(p.relu_en),
        layout is CO2Layout.ROW_MAJOR,
        bool(p.is_channel_split),
        index(p.unit_flag),
    )
    count = index(p.nd_num)
    steps = (index(p.src_nd_stride), index(p.dst_nd_stride)) if count > 1 else (0, 0)
    core.ops["fixpipe"](core, dst, src, job, (count, *steps), _word(p.deq_scalar), words)


def _sizes(p: FixpipeParamsV220 | DataCopyCO12DstParams) -> tuple[int, int, int, int]:
    return index(p.n_size), index(p.m_size), index(p.src_stride), index(p.dst_stride)


def _word(value: int) -> int:
    """A word holds a scale's bits, so a float in its place is refused rather than converted."""
    return index(UInt64.of(index(value)))
