"""Conversions to int4 and the 8-bit floats, against a search among all their values."""

import numpy as np
import pytest

from npucore.numerics.dtypes import FLOAT8_E4M3FN, FLOAT8_E5M2, INT4
from npucore.numerics.rounding import Rounding, convert, widen_halves
from npucore.numerics.saturation import limits


@pytest.mark.parametrize("target", [FLOAT8_E4M3FN, FLOAT8_E5M2])
def test_a_value_between_two_8_bit_floats_goes_to_the_right_one(target):
    grid = np.arange(128, dtype=np.uint8).view(target.numpy).astype(np.float64)
    grid = grid[np.isfinite(grid)]
    below, above = grid[:-1], grid[1:]
    # Too near a tie for float32, so rounding twice would show.
    values = (below + above) / 2 * (1 + 2.0**-40)
    assert float(limits(target)[1]) == grid[-1]
    for rounding, expected in (
        (Rounding.RINT, above),
        (Rounding.CEIL, above),
        (Rounding.TRUNC, below),
    ):
        assert convert(values, target, rounding).astype(np.float64).tolist() == expected.tolist()


def test_int4_saturates():
    assert convert(np.float16([-9, -2.5, 3.5, 100]), INT4).tolist() == [-8, -2, 4, 7]
    assert convert(np.int16([-9, 5, 100]), INT4).tolist() == [-8, 5, 7]


def test_every_half_widens_as_numpy_casts_it_even_in_place():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    out = np.zeros(1 << 16, np.float32)
    source = out.view(np.float16)[: 1 << 16]
    source[:] = halves
    widen_halves(source, out)
    assert out.tobytes() == halves.astype(np.float32).tobytes()
