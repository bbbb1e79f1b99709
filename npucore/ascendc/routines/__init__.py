"""The vendor library's vector routines, each as a few instructions instead of its many."""

from npucore.ascendc.routines import elementwise, rows
from npucore.contract.instructions import Op

OPS: tuple[Op, ...] = (*elementwise.OPS, *rows.OPS)
