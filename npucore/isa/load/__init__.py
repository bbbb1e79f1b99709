"""Filling the cube's input buffers."""

from npucore.contract.instructions import Op
from npucore.isa.load import convolution, fill, fractals, images, sparse

OPS: tuple[Op, ...] = (*fractals.OPS, *convolution.OPS, *fill.OPS, *images.OPS, *sparse.OPS)
