"""What each instruction does to bytes."""

from npucore.isa import (
    convert,
    copy,
    cores,
    cube,
    load,
    order,
    rearrange,
    reduce,
    scalar,
    vector,
)
from npucore.machine.ops import DEFINED

_FAMILIES = (
    convert,
    copy,
    cores,
    cube,
    load,
    order,
    rearrange,
    reduce,
    scalar,
    vector,
)
BUILTIN_OPS = tuple(op for family in _FAMILIES for op in getattr(family, "OPS", ()))
DEFINED.update(op.name for op in BUILTIN_OPS)
