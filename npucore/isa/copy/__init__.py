"""Moving data between memories."""

from npucore.contract.instructions import Op
from npucore.isa.copy import atomics, bursts, padded

OPS: tuple[Op, ...] = (*bursts.OPS, *padded.OPS, *atomics.OPS)
