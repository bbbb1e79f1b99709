"""What happens to the cube's sums on their way out of L0C.

A quantisation word has 64 bits: a float32 scale (0-31), a shift minus 1 (32-35), whether to
shift (36), a signed offset (37-45), whether 8-bit results are signed (46) and ReLU (47).
"""

import numpy as np

from npucore.numerics.dtypes import Array, DType
from npucore.numerics.saturation import saturate, signal_overflow

SIGNED_BIT = 1 << 46
RELU_BIT = 1 << 47
# Fixpipe multiplies by a scale of 10 mantissa bits.
_SHORT_SCALE, _FULL_SCALE = 0xFFFFE000, 0xFFFFFFFF


def narrow(sums: Array, element: DType, *, relu: bool = False, clamp: bool = False) -> Array:
    """`sums` rounded to nearest even. With `clamp`, Inf saturates and NaN becomes 0."""
    result: Array = (np.maximum(sums, 0) if relu else sums).astype(element.numpy)
    if clamp and element.kind == "float":
        saturate(result, element)
    return result


def quantize(
    sums: Array, words: Array | int, element: DType, *, relu: bool = False, clamp: bool = False
) -> Array:
    """Fixpipe's scaling of int32 or float32 sums to float16, int8 or uint8.

    `words` broadcasts against `sums`: one word, or one per column. ReLU acts before the scale.
    """
    fields = _fields(words)
    scaled = _scaled(np.maximum(sums, 0) if relu else sums, fields, _SHORT_SCALE)
    return _finished(scaled, fields, element, clamp)


def dequantize(sums: Array, word: int, element: DType, *, clamp: bool = False) -> Array:
    """The vector unit's scaling of int32 sums. ReLU comes from the word, and follows the scale."""
    fields = _fields(word)
    if element.kind != "float" and element.size == 2:
        return narrow(_shifted(sums, fields), element, relu=bool(word & RELU_BIT))
    scaled = _scaled(sums, fields, _FULL_SCALE)
    return _finished(np.maximum(scaled, 0) if word & RELU_BIT else scaled, fields, element, clamp)


def _fields(words: Array | int) -> Array:
    return np.array(words, np.uint64, ndmin=1).view(np.int64)


def _shifted(sums: Array, fields: Array) -> Array:
    shifted: Array = np.clip(sums >> (fields >> 32 & 15) + 1, -(1 << 15), (1 << 15) - 1)
    return shifted


def _scaled(sums: Array, fields: Array, scale_bits: int) -> Array:
    if sums.dtype.kind == "i":
        sums = np.where(fields >> 36 & 1, _shifted(sums, fields), sums)
    scale = (fields & scale_bits).astype(np.uint32).view(np.float32)
    scaled: Array = sums.astype(np.float32) * scale
    return scaled


def _finished(scaled: Array, fields: Array, element: DType, clamp: bool) -> Array:
    if element.kind == "float":
        return narrow(scaled, element, clamp=clamp)
    offset = (fields >> 37 & 0x1FF ^ 0x100) - 0x100
    whole = np.rint(np.clip(np.nan_to_num(scaled), -256, 255)).astype(np.int64) + offset
    lowest = np.where(fields & SIGNED_BIT, -128, 0)
    result: Array = np.clip(whole, lowest, lowest + 255).astype(element.numpy)
    if (result != whole).any():
        signal_overflow()
    return result
