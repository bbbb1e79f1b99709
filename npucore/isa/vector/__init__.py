"""The vector unit's lane-by-lane instructions, and the addressing that all its families share."""

from npucore.contract.instructions import Op
from npucore.isa.vector import arithmetic, masks

OPS: tuple[Op, ...] = (*arithmetic.OPS, *masks.OPS)
