"""The Ascend C library, under every front end."""

from npucore.ascendc import matmul, routines
from npucore.machine.core import LIBRARY_OPS
from npucore.machine.ops import DEFINED

LIBRARY_OPS.update({op.name: op for op in (*matmul.OPS, *routines.OPS)})
DEFINED.update(LIBRARY_OPS)
