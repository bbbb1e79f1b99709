"""Moving elements about within the unified buffer."""

from npucore.contract.instructions import Op
from npucore.isa.rearrange import bilinear, compaction, copies, gathers, transposes

OPS: tuple[Op, ...] = (*bilinear.OPS, *compaction.OPS, *copies.OPS, *gathers.OPS, *transposes.OPS)
