"""What each instruction does to bytes."""

from npucore.isa import copy, reduce, scalar, vector

BUILTIN_OPS = (*scalar.OPS, *copy.OPS, *vector.OPS, *reduce.OPS)
