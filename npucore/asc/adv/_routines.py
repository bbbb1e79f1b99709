"""The vector routines, in pyasc's forms: the math functions, `quant`, `softmax` and `rmsnorm`."""

from functools import partial

from npucore.asc._binder import Call
from npucore.asc._conversions import mutable
from npucore.asc._tensors import LocalTensor
from npucore.asc.adv._binding import casting, library, tiling_struct
from npucore.ascendc.routines import elementwise, rows
from npucore.contract.operands import Immediate

QuantConfig = library.struct(mutable(elementwise.QuantConfig))
SoftmaxTiling = tiling_struct(rows.SoftmaxTiling)
RmsNormTiling = tiling_struct(rows.RmsNormTiling)


def _unary(routine: elementwise.Unary, result: str) -> Call:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        routine(dst, src, temp_buffer, count, is_reuse_source)

    doc = f"Store {result} of the first `count` elements, by default all of `src`."
    return library(call, routine.__name__, doc)


def _binary(routine: elementwise.Binary, result: str) -> Call:
    def call(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        routine(dst, src0, src1, temp_buffer, count)

    doc = f"Store {result}. The library makes no use of `is_reuse_source` here."
    return library(call, routine.__name__, doc)


acos = _unary(elementwise.acos, "the arc cosine")
acosh = _unary(elementwise.acosh, "the inverse hyperbolic cosine")
asin = _unary(elementwise.asin, "the arc sine")
asinh = _unary(elementwise.asinh, "the inverse hyperbolic sine")
atan = _unary(elementwise.atan, "the arc tangent")
atanh = _unary(elementwise.atanh, "the inverse hyperbolic tangent")
ceil = _unary(elementwise.ceil, "the ceiling")
cos = _unary(elementwise.cos, "the cosine")
cosh = _unary(elementwise.cosh, "the hyperbolic cosine")
digamma = _unary(elementwise.digamma, "the digamma function")
erf = _unary(elementwise.erf, "the error function")
erfc = _unary(elementwise.erfc, "the complementary error function")
floor = _unary(elementwise.floor, "the floor")
frac = _unary(elementwise.frac, "the signed fractional part")
lgamma = _unary(elementwise.lgamma, "ln |gamma|")
log = _unary(elementwise.log, "the natural logarithm")
round = _unary(elementwise.round, "the nearest whole number, ties to even,")
sign = _unary(elementwise.sign, "the sign")
sin = _unary(elementwise.sin, "the sine")
sinh = _unary(elementwise.sinh, "the hyperbolic sine")
tan = _unary(elementwise.tan, "the tangent")
tanh = _unary(elementwise.tanh, "the hyperbolic tangent")
trunc = _unary(elementwise.trunc, "the whole part")
power = _binary(elementwise.power, "`src0` to the power `src1`")
xor = _binary(elementwise.xor, "the bitwise exclusive or")


@casting
def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: int,
    taylor_expand_level: int,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Store e to the power `src`. A level above 0 takes that many terms for the fraction."""
    elementwise.exp(dst, src, temp_buffer, count, taylor_expand_level, is_reuse_source)


@partial(library, like="src")
def axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Immediate,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Add `src * scalar` to `dst`. The library makes no use of `is_reuse_source` here."""
    elementwise.axpy(dst, src, scalar, temp_buffer, count)


@partial(library, like="src")
def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Immediate,
    offset: Immediate,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    config: elementwise.QuantConfig | None = None,
) -> None:
    """Store `src * scale + offset`, computed in float16, as the nearest int8."""
    elementwise.quant(dst, src, temp_buffer, scale, offset, count, config)


@library
def softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: rows.SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Store the softmax along the last axis of the shape that `src` carries.

    `sum` and `max` get 32 bytes for each row, filled with its value.
    """
    rows.softmax(dst, sum, max, src, temp_buffer, tiling, basic_block, data_format_nz)


@partial(library, like="src")
def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: Immediate,
    tiling: rows.RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """Store each row divided by the root of its mean square plus `epsilon`, times `gamma`."""
    rows.rmsnorm(dst, src, gamma, temp_buffer, epsilon, tiling, basic_block)
