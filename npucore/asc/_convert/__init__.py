"""Conversions, comparisons, selection and the scalar unit's bit counts."""

from npucore.asc._convert.casts import add_relu_cast, cast, mul_cast, sub_relu_cast
from npucore.asc._convert.comparisons import (
    compare,
    compare_scalar,
    get_cmp_mask,
    select,
    set_cmp_mask,
)
from npucore.asc._convert.dequantize import VdeqInfo, add_deq_relu, cast_deq, set_deq_scale
from npucore.asc._convert.scalars import (
    count_bits_cnt_same_as_sign_bit,
    scalar_cast,
    scalar_count_leading_zero,
    scalar_get_count_of_value,
    scalar_get_sff_value,
)

__all__ = [
    "VdeqInfo",
    "add_deq_relu",
    "add_relu_cast",
    "cast",
    "cast_deq",
    "compare",
    "compare_scalar",
    "count_bits_cnt_same_as_sign_bit",
    "get_cmp_mask",
    "mul_cast",
    "scalar_cast",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
    "select",
    "set_cmp_mask",
    "set_deq_scale",
    "sub_relu_cast",
]
