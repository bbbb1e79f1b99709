"""Folding many elements into few."""

from npucore.contract.instructions import Op
from npucore.isa.reduce import groups, totals

OPS: tuple[Op, ...] = (*groups.OPS, *totals.OPS)
