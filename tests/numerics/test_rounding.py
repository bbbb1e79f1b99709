"""Rounding, against exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

from npucore.numerics.dtypes import DTYPES
from npucore.numerics.rounding import Rounding, convert

# Significant bits, and the lowest and highest exponent of a normal number.
FORMATS = {"float16": (11, -14, 15), "bfloat16": (8, -126, 127), "float32": (24, -126, 127)}


def whole(exact, rounding):
    down, up = math.floor(exact), math.ceil(exact)
    inward, outward = (down, up) if exact >= 0 else (up, down)
    return {
        "rint": round(exact),
        "floor": down,
        "ceil": up,
        "trunc": inward,
        "round": outward if abs(exact - inward) >= Fraction(1, 2) else inward,
        "odd": down if down % 2 else up,
    }[rounding]


def exactly(value, target, rounding):
    if target not in FORMATS:
        low, high = np.iinfo(target).min, np.iinfo(target).max
        if math.isnan(value):
            return 0
        return max(low, min(high, value if math.isinf(value) else whole(Fraction(value), rounding)))
    if not math.isfinite(value) or value == 0:
        return float(value)
    bits, lowest, highest = FORMATS[target]
    exact = Fraction(value)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, lowest) - bits + 1)
    size = abs(whole(exact / step, rounding) * step)
    largest = (2 - Fraction(2) ** (1 - bits)) * 2**highest
    if size > largest:
        outward = rounding in ("rint", "round", "ceil" if value > 0 else "floor")
        size = math.inf if outward else largest
    return math.copysign(size, value)


def samples(name):
    """Random bits, many ending in a tie or next to one, and the type's edges."""
    element = DTYPES[name]
    rng = np.random.default_rng(0)
    width = 8 * element.size
    patterns = [0, 1, 1 << width - 1, (1 << width - 1) - 1, (1 << width) - 1]
    for _ in range(80):
        cut = int(rng.integers(1, width))
        tie = int.from_bytes(rng.bytes(element.size)) >> cut << cut | 1 << cut - 1
        patterns += [tie - 1, tie, (tie + 1) % (1 << width)]
    values = np.array(patterns, f"u{element.size}").view(element.numpy)
    if element.kind != "float":
        ties = [sign * (2**k + 2 ** (k - 24) + 1) for k in range(25, width - 1) for sign in (1, -1)]
        return np.concatenate([values, np.array(ties, name)])
    edges = [0.5, 1.5, 2.5, 0.49999997, 127.5, 2049, 65519, 65520, 2**-25, 3 * 2**-25, 2**-134]
    edges += [1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40, 2.0**31, 2.0**63, 3.4028235e38, math.inf]
    with np.errstate(all="ignore"):
        edges = np.array([*edges, *np.negative(edges)]).astype(element.numpy)
    return np.concatenate([values, edges])


@pytest.mark.parametrize("source", ["int8", "int16", "int32", "int64", *FORMATS, "float64"])
@pytest.mark.parametrize("target", ["uint8", "int16", "int32", "int64", *FORMATS])
def test_every_rounding_matches_exact_arithmetic(source, target):
    values = samples(source)
    for rounding in Rounding:
        got = convert(values, DTYPES[target], rounding)
        assert got.dtype == DTYPES[target].numpy
        # repr tells -0 from +0, and finds NaN equal to itself.
        wanted = [repr(exactly(value, target, rounding)) for value in values.tolist()]
        assert [repr(value) for value in got.tolist()] == wanted, rounding
