"""Widths in bits, and the types that are narrower than a byte or unknown to NumPy."""

import subprocess
import sys

import numpy as np
import pytest

from npucore.backend import DTYPES, ELEMENT_TYPES, DType, NotModelledError

INT4 = ELEMENT_TYPES["int4"]


def test_a_whole_type_is_as_wide_as_numpy_says():
    for element in (*DTYPES.values(), DType("uint16", "uint", 2)):
        size = element.numpy.itemsize
        assert (element.size, element.bits, element.bytes_for(3)) == (size, 8 * size, 3 * size)


def test_int4_has_no_size_in_bytes():
    assert [INT4.bytes_for(count) for count in range(5)] == [0, 1, 1, 2, 2]
    with pytest.raises(NotModelledError, match="4 bits"):
        _ = INT4.size


def test_the_first_int4_is_in_the_low_half_of_a_byte():
    assert INT4.unpack(np.uint8([0x21, 0x8F, 0x07])).tolist() == [1, 2, -1, -8, 7, 0]


def test_packing_an_odd_count_keeps_the_last_half_byte():
    memory = np.uint8([0xAA, 0xAA, 0xAA])
    INT4.pack(np.int8([-1, 2, -8]).astype(INT4.numpy), memory)
    assert memory.tolist() == [0x2F, 0xA8, 0xAA]


@pytest.mark.parametrize(
    ("name", "code", "value"),
    [
        # The largest values that Ascend C's reference gives.
        ("float8_e4m3fn", 0x7E, 2**9 - 2**6),
        ("float8_e5m2", 0x7B, 2**16 - 2**13),
        ("float8_e4m3fn", 0x81, -(2**-9)),
    ],
)
def test_the_codes_of_the_8_bit_floats(name, code, value):
    assert float(np.uint8([code]).view(ELEMENT_TYPES[name].numpy)[0]) == value


def test_a_device_does_not_load_ml_dtypes():
    program = "import sys, npucore.device as d; d.Device(); sys.exit('ml_dtypes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
