"""The math functions and `quant`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import index

from npucore.asc._calls import named
from npucore.asc._scalars import to_element
from npucore.asc._tensors import LocalTensor
from npucore.asc.adv._typed import casting, typed, typed_fields
from npucore.ascendc.routines.temporary import Scratch
from npucore.machine.core import current_core

__all__ = [
    "QuantConfig",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "axpy",
    "ceil",
    "cos",
    "cosh",
    "digamma",
    "erf",
    "erfc",
    "exp",
    "floor",
    "frac",
    "lgamma",
    "log",
    "power",
    "quant",
    "round",
    "sign",
    "sin",
    "sinh",
    "tan",
    "tanh",
    "trunc",
    "xor",
]


def scratch_of(temp_buffer: LocalTensor | None) -> Scratch | None:
    if temp_buffer is None:
        return None
    return Scratch(temp_buffer, index(temp_buffer.get_length()))


def _count(count: int | None, src: LocalTensor) -> int:
    return index(src.get_size() if count is None else count)


def _unary(name: str, result: str) -> Callable[..., None]:
    @partial(typed, name=f"adv.{name}")
    @named(name, f"Store {result} of the first `count` elements, by default all of `src`.")
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        core, scratch = current_core(), scratch_of(temp_buffer)
        core.ops[f"adv.{name}"](core, dst, src, _count(count, src), scratch, is_reuse_source)

    return call


def _binary(name: str, result: str) -> Callable[..., None]:
    @partial(typed, name=f"adv.{name}")
    @named(name, f"Store {result}. The library makes no use of `is_reuse_source` here.")
    def call(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        core, scratch = current_core(), scratch_of(temp_buffer)
        core.ops[f"adv.{name}"](core, dst, src0, src1, _count(count, src0), scratch)

    return call


acos = _unary("acos", "the arc cosine")
acosh = _unary("acosh", "the inverse hyperbolic cosine")
asin = _unary("asin", "the arc sine")
asinh = _unary("asinh", "the inverse hyperbolic sine")
atan = _unary("atan", "the arc tangent")
atanh = _unary("atanh", "the inverse hyperbolic tangent")
ceil = _unary("ceil", "the ceiling")
cos = _unary("cos", "the cosine")
cosh = _unary("cosh", "the hyperbolic cosine")
digamma = _unary("digamma", "the digamma function")
erf = _unary("erf", "the error function")
erfc = _unary("erfc", "the complementary error function")
floor = _unary("floor", "the floor")
frac = _unary("frac", "the signed fractional part")
lgamma = _unary("lgamma", "ln |gamma|")
log = _unary("log", "the natural logarithm")
round = _unary("round", "the nearest whole number, ties to even,")
sign = _unary("sign", "the sign")
sin = _unary("sin", "the sine")
sinh = _unary("sinh", "the hyperbolic sine")
tan = _unary("tan", "the tangent")
tanh = _unary("tanh", "the hyperbolic tangent")
trunc = _unary("trunc", "the whole part")
power = _binary("power", "`src0` to the power `src1`")
xor = _binary("xor", "the bitwise exclusive or")


@partial(casting, name="adv.exp")
def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: int,
    taylor_expand_level: int,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Store e to the power `src`. A level above 0 takes that many terms for the fraction."""
    core, scratch = current_core(), scratch_of(temp_buffer)
    core.ops["adv.exp"](core, dst, src, count, taylor_expand_level, scratch, is_reuse_source)


@partial(typed, name="adv.axpy")
def axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Add `src * scalar` to `dst`. The library makes no use of `is_reuse_source` here."""
    core, scratch = current_core(), scratch_of(temp_buffer)
    factor = to_element(scalar, src.element)
    core.ops["adv.axpy"](core, dst, src, factor, _count(count, src), scratch)


@typed_fields
@dataclass(frozen=True)
class QuantConfig:
    """Sizes fixed at compile time. The two middle ones concern forms that pyasc lacks."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


@partial(typed, name="adv.quant")
def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: float,
    offset: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """Store `src * scale + offset`, computed in float16, as the nearest int8."""
    core, scratch = current_core(), scratch_of(temp_buffer)
    terms = to_element(scale, src.element), to_element(offset, src.element)
    config = config or QuantConfig()
    fixed = config.calc_count, config.work_local_size
    core.ops["adv.quant"](core, dst, src, *terms, _count(count, src), scratch, fixed)
