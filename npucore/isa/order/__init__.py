"""Sorting and merging, always from the highest score down."""

from npucore.contract.instructions import Op
from npucore.isa.order import merges, proposals, sorts

OPS: tuple[Op, ...] = (*merges.OPS, *proposals.OPS, *sorts.OPS)
