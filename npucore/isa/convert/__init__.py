"""Conversions, comparisons and selection."""

from npucore.contract.instructions import Op
from npucore.isa.convert import casts

OPS: tuple[Op, ...] = casts.OPS
