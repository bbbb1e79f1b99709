"""Conversions between element types."""

from collections.abc import Callable
from functools import cache

import numpy as np

from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect, Op
from npucore.contract.operands import Pointer
from npucore.isa.vector.addressing import Form, Stride
from npucore.isa.vector.lanewise import Fit, Formula, lanewise_op
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array, DType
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
    _cast(src.element, dst.element, rounding)(core, dst, (src,), form, strides)


def _assign(src: Array, out: Array) -> None:
    np.copyto(out, src, casting="unsafe")


@cache
def _cast(source: DType, target: DType, stated: Rounding | None) -> Callable[..., None]:
    rounding = stated or Rounding.RINT

    def to_whole(src: Array, out: Array) -> None:
        out[...] = round_to_whole(src, rounding)

    def to_target(src: Array, out: Array) -> None:
        out[...] = convert(src, target, rounding)

    def build(fit: Fit) -> Effect:
        if target.kind != "float":
            return to_target
        if source is target:
            return fit(to_whole)
        return fit(_assign if rounds_natively(source.numpy, target, rounding) else to_target)

    formula = Formula(build, converts=True, qualifier=f":{stated or 'none'}")
    return lanewise_op("cast", formula).run


OPS = (Op("cast", cast, Pipe.V),)
