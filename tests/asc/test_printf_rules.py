import numpy as np
import pytest
from kernel_kit import V100, V200, V220, kinds, run_plain

from npucore import asc


@pytest.mark.parametrize(
    ("soc", "length", "expected"),
    [
        (V220, 32768, []),
        (V220, 32769, ["not-portable"]),
        (V200, 1, []),
        (V100, 1, ["not-portable"]),
    ],
)
def test_what_a_card_would_not_print(soc, length, expected):
    assert kinds(run_plain(lambda: asc.printf("x" * length), soc=soc)) == expected


def test_printf_flushes_the_scalar_cache():
    x, seen = np.zeros(16, np.float32), []

    def body(gm):
        gm.set_value(0, 5.0)
        seen.append(x[0])
        asc.printf("stored")
        seen.append(x[0])

    assert (run_plain(body, x), seen) == ([], [0, 5])
