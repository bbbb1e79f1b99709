"""pyasc's forms of `mmad` and `fixpipe`, and the cube's modes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from npucore.asc._binder import bound
from npucore.asc._conversions import mutable
from npucore.asc._tensors import BaseTensor, LocalTensor
from npucore.ascendc import cube
from npucore.ascendc.enums import CO2Layout
from npucore.ascendc.kernel import not_portable

__all__ = [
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

FixpipeParamsV220 = mutable(cube.FixpipeParamsV220)


class _Mmad(NamedTuple):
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


MmadParams = mutable(_Mmad, "MmadParams")
_DEFAULTS = cube.MmadParams()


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


Config = FixpipeConfig | Callable[[], FixpipeConfig]


@bound
def mmad(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, params: _Mmad) -> None:
    """Multiply `fm` in L0A by `filter` in L0B into L0C, perhaps on top of a bias row."""
    cube.mmad(dst, fm, filter, _with_defaults(params))


@mmad.form
def _with_bias(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, bias: LocalTensor, params: _Mmad
) -> None:
    cube.mmad_with_bias(dst, fm, filter, bias, _with_defaults(params))


@bound
def mmad_with_sparse(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, mmad_params: _Mmad
) -> None:
    """As `mmad`, for a `filter` that keeps two of each four rows: see `load_data_with_sparse`."""
    cube.mmad_with_sparse(dst, fm, filter, _with_defaults(mmad_params))


@bound
def fixpipe(
    dst: BaseTensor,
    src: LocalTensor,
    params: cube.FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None:
    """Move a result from L0C to GM or L1. `cbuf_workspace` holds a scale for each column."""
    cube.fixpipe(dst, src, None, params, _layout_of(config))


@fixpipe.form
def _by_column(
    dst: BaseTensor,
    src: LocalTensor,
    cbuf_workspace: LocalTensor,
    params: cube.FixpipeParamsV220,
    config: Config = FixpipeConfig.cfg_row_major,
) -> None:
    cube.fixpipe(dst, src, cbuf_workspace, params, _layout_of(config))


set_fix_pipe_pre_quant_flag = bound(cube.set_fix_pipe_pre_quant_flag)
set_hf32_mode = bound(cube.set_hf32_mode)
set_hf32_trans_mode = bound(cube.set_hf32_trans_mode)
set_mm_layout_transform = bound(cube.set_mm_layout_transform)


def _layout_of(config: Config) -> CO2Layout:
    return CO2Layout((config() if callable(config) else config).layout)


def _with_defaults(p: _Mmad) -> cube.MmadParams:
    """The library's struct, after a warning if pyasc's compiler would change this one."""
    older, newer = p[3:8], p[8:]
    only_newer = None not in newer and p.is_bias is None
    only_older = None not in older and newer == (None, None, None)
    if not (only_newer or only_older):
        not_portable(
            "pyasc drops all fields of this MmadParams, so a card computes nothing",
            "give unit_flag, cmatrix_source and cmatrix_init_val, and leave out is_bias",
        )
    elif p.unit_flag:
        not_portable(
            "pyasc narrows the unit_flag of MmadParams to one bit, so a card gets neither 2 nor 3",
            "pass 0, and order mmad and fixpipe with M_FIX and FIX_M flags",
        )
    pairs = zip(p, _DEFAULTS, strict=True)
    return cube.MmadParams._make([default if given is None else given for given, default in pairs])
