"""What each instruction does to bytes."""

from npucore.isa import (
    convert,
    copy,
    cores,
    cube,
    load,
    matmul,
    order,
    rearrange,
    reduce,
    routines,
    scalar,
    vector,
)

_FAMILIES = (
    convert,
    copy,
    cores,
    cube,
    load,
    matmul,
    order,
    rearrange,
    reduce,
    routines,
    scalar,
    vector,
)
BUILTIN_OPS = tuple(op for family in _FAMILIES for op in family.OPS)
