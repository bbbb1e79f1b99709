"""Calls that clamp outside a `cast` earn the same `overflow` warning."""

import numpy as np
import pytest
from kernel_kit import in_ub, kinds

from npucore import asc


@pytest.mark.parametrize(
    ("value", "dtype", "mode", "expected"),
    [
        (2e9, asc.int32, asc.RoundMode.CAST_RINT, []),
        (3e9, asc.int32, asc.RoundMode.CAST_RINT, ["overflow"]),
        (np.inf, asc.int32, asc.RoundMode.CAST_RINT, []),
        (65504.0, asc.float16, asc.RoundMode.CAST_ODD, []),
        (-1e5, asc.float16, asc.RoundMode.CAST_ODD, ["overflow"]),
    ],
)
def test_a_scalar_cast_beyond_its_type(value, dtype, mode, expected):
    def body(x):
        asc.scalar_cast(value, dtype, mode)
        asc.adds(x, x, 0, 8)  # at the limit, and sound

    assert kinds(in_ub(body, np.full(8, 2**31 - 1, np.int32))) == expected


@pytest.mark.parametrize(("scale", "expected"), [(40.0, []), (400.0, ["overflow"])])
def test_quant_may_clamp_outliers_but_not_most_of_a_tile(scale, expected):
    x, y = np.linspace(-3.5, 3.5, 64).astype(np.float16), np.zeros(64, np.int8)
    found = in_ub(lambda x, y: asc.adv.quant(y, x, scale, 0.0, 64), x, y)
    assert (kinds(found), y.max()) == (expected, 127)
