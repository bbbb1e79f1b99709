"""Conversions between element types."""

from collections.abc import Callable
from functools import cache

import numpy as np

from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect, Op
from npucore.contract.operands import Pointer
from npucore.isa.convert.dequantize import scaled_cast
from npucore.isa.vector.addressing import Form, Stride
from npucore.isa.vector.lanewise import Fit, Formula, lanewise_op
from npucore.machine.core import Core
from npucore.numerics.dtypes import BFLOAT16, DTYPES, FLOAT16, INT32, Array, DType
from npucore.numerics.rounding import Rounding, convert, round_to_whole, rounds_natively


def cast(
    core: Core,
    dst: Pointer,
    src: Pointer,
    rounding: Rounding | None,
    form: Form,
    strides: tuple[Stride, ...] = (),
) -> None:
    """With no `rounding`, a value that the destination cannot hold goes to the nearest even."""
    if src.element is INT32 and dst.element is FLOAT16:
        scaled_cast(core, dst, src, form, strides)
    else:
        _cast(src.element, dst.element, rounding)(core, dst, (src,), form, strides)


def _assign(src: Array, out: Array) -> None:
    np.copyto(out, src, casting="unsafe")


@cache
def _cast(source: DType, target: DType, stated: Rounding | None) -> Callable[..., None]:
    rounding = stated or Rounding.RINT

    def to_whole(src: Array, out: Array) -> None:
        out[...] = round_to_whole(src, rounding) + 0  # the card turns -0 into +0

    def to_target(src: Array, out: Array) -> None:
        out[...] = convert(src, target, rounding)

    def build(fit: Fit) -> Effect:
        if target.kind != "float":
            return to_target
        if source is target:
            return fit(to_whole)
        # NumPy's own cast to bfloat16 signals no overflow.
        native = target is not BFLOAT16 and rounds_natively(source.numpy, target, rounding)
        return fit(_assign if native else to_target)

    formula = Formula(build, converts=True, qualifier=f":{stated or 'none'}")
    return lanewise_op("cast", formula).run


def _fused(combine: np.ufunc, *, relu: bool) -> Formula:
    """`combine`, rounded to the sources' type and then converted."""

    def effect(src0: Array, src1: Array, out: Array) -> None:
        result = combine(src0, src1, dtype=np.int32 if src0.dtype.kind == "i" else None)
        if relu:
            # NaN ends as 0 too, as the vendor's boundary tables show.
            result = np.where(result > 0, result, 0)
        out[...] = convert(result, DTYPES[out.dtype.name])

    return Formula(lambda fit: fit(effect), converts=True)


OPS = (
    Op("cast", cast, Pipe.V),
    lanewise_op("add_relu_cast", _fused(np.add, relu=True)),
    lanewise_op("sub_relu_cast", _fused(np.subtract, relu=True)),
    lanewise_op("mul_cast", _fused(np.multiply, relu=False)),
)
