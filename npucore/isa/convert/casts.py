"""Conversions between element types."""

from enum import IntEnum

import numpy as np

from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect
from npucore.contract.operands import Operand
from npucore.isa.convert.dequantize import scaling
from npucore.isa.operands import move
from npucore.isa.vector.lanes import Form
from npucore.isa.vector.lanewise import Binary, Fit, Formula, binary, step
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import BFLOAT16, DTYPES, FLOAT16, FLOAT32, INT32, Array
from npucore.numerics.rounding import (
    Rounding,
    convert,
    round_to_whole,
    rounds_natively,
    widen_halves,
)


class RoundMode(IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


def rounding_of(mode: RoundMode) -> tuple[Rounding, str]:
    """How a mode rounds, and its word in a backend's tables. CAST_NONE goes to the nearest even."""
    word = mode.name.removeprefix("CAST_")
    return Rounding.RINT if mode is RoundMode.CAST_NONE else Rounding[word], word.lower()


@instruction("cast", Pipe.V)
def cast(core: Decoder, dst: Operand, src: Operand, round_mode: RoundMode, form: Form) -> None:
    """Convert each lane to the type of `dst`. From int32 to float16 it scales instead of rounds."""
    source, target = src.element, dst.element
    rounding, word = rounding_of(round_mode)

    def to_whole(values: Array, out: Array) -> None:
        out[...] = round_to_whole(values, rounding) + 0  # the card turns -0 into +0

    def to_target(values: Array, out: Array) -> None:
        out[...] = convert(values, target, rounding)

    def build(fit: Fit) -> Effect:
        if target.kind != "float":
            return to_target
        if source is target:
            return fit(to_whole)
        if source is FLOAT16 and target is FLOAT32:
            return fit(widen_halves)
        # NumPy's own cast to bfloat16 signals no overflow.
        native = target is not BFLOAT16 and rounds_natively(source.numpy, target, rounding)
        return fit(move if native else to_target)

    if source is INT32 and target is FLOAT16:
        formula = scaling("cast", qualifier=":scaled")
    else:
        formula = Formula("cast", build, converts=True, qualifier=f":{word}")
    formula.decode(core, form, (dst, src))


def _fused(name: str, text: str, combine: np.ufunc, *, relu: bool) -> Binary:
    """`combine`, rounded to the sources' type and then converted."""

    def effect(src0: Array, src1: Array, out: Array) -> None:
        result = combine(src0, src1, dtype=np.int32 if src0.dtype.kind == "i" else None)
        if relu:
            # NaN ends as 0 too, as the vendor's boundary tables show.
            result = np.where(result > 0, result, 0)
        out[...] = convert(result, DTYPES[out.dtype.name])

    return binary(name, text, step(effect), converts=True)


add_relu_cast = _fused("add_relu_cast", "dst = max(src0 + src1, 0)", np.add, relu=True)
sub_relu_cast = _fused("sub_relu_cast", "dst = max(src0 - src1, 0)", np.subtract, relu=True)
mul_cast = _fused("mul_cast", "dst = src0 * src1", np.multiply, relu=False)
