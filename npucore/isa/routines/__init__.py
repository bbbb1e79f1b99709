"""The vendor library's vector routines, each as a few instructions instead of its many."""

from npucore.contract.instructions import Op
from npucore.isa.routines import elementwise, rows

OPS: tuple[Op, ...] = (*elementwise.OPS, *rows.OPS)
