"""Filling the cube's input buffers."""

from npucore.contract.instructions import Op
from npucore.isa.load import fractals

OPS: tuple[Op, ...] = (*fractals.OPS,)
