"""Moving data between memories."""

from npucore.contract.instructions import Op
from npucore.isa.copy import atomics, bursts, fractal, padded, slices

OPS: tuple[Op, ...] = (*bursts.OPS, *padded.OPS, *fractal.OPS, *slices.OPS, *atomics.OPS)
