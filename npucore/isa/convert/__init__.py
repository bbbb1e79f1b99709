"""Conversions, comparisons and selection."""

from npucore.contract.instructions import Op
from npucore.isa.convert import casts, compare_register, comparisons, dequantize, scalars, selection

OPS: tuple[Op, ...] = (
    *casts.OPS,
    *compare_register.OPS,
    *comparisons.OPS,
    *dequantize.OPS,
    *scalars.OPS,
    *selection.OPS,
)
