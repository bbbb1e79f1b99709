"""Mmad, Fixpipe and the cube's modes."""

from npucore.contract.hardware import Space
from npucore.contract.operands import Pointer, Region
from npucore.isa.cube import mmad as products
from npucore.isa.cube.fixpipe import FixpipeParamsV220, fixpipe
from npucore.isa.cube.mmad import MmadParams
from npucore.isa.cube.registers import (
    set_fix_pipe_pre_quant_flag,
    set_hf32_mode,
    set_hf32_trans_mode,
    set_mm_layout_transform,
)
from npucore.machine.core import Core, current_core


def mmad(dst: Pointer, fm: Pointer, filter: Pointer, params: MmadParams) -> None:
    """The form with no bias operand. It is the only one that reads `is_bias`."""
    if params.is_bias:
        params = params._replace(cmatrix_init_val=False)
    products.mmad(dst, fm, filter, _implied_bias(dst, params), params)


mmad_with_bias = products.mmad


def mmad_with_sparse(dst: Pointer, fm: Pointer, filter: Pointer, params: MmadParams) -> None:
    products.mmad_with_sparse(dst, fm, filter, _implied_bias(dst, params), params)


def _implied_bias(dst: Pointer, params: MmadParams) -> Pointer | None:
    """With `cmatrix_source` and no bias operand, the sums start from the start of the table."""
    if params.cmatrix_init_val or not params.cmatrix_source:
        return None
    return Pointer(current_core().state(_bias_table), 0, dst.element)


def _bias_table(core: Core) -> Region:
    table = core.storage(Space.BT)
    return Region(table, 0, table.data.size, "the bias table")
