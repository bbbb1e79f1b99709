"""`vector_library.toml`: what it refuses, and what a backend without it gets."""

import numpy as np
import pytest
from kernel_kit import in_ub

from npucore import asc
from npucore.backend import BackendError
from npucore.plugins import registry


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("staged_select", "staged_selekt", "staged_selekt: unknown key"),
        ("estimate_bits = 8", "estimate_bits = 9", "estimate_bits: must be at most 8"),
        ("estimate_bits = 8", "estimate_bits = true", "estimate_bits: must be a whole number"),
        ("reserved_bytes = 8192", "", "reserved_bytes: is missing"),
        ("reserved_bytes = 8192", "reserved_bytes = 100", "must be a multiple of 32"),
        ("float16 = {", "half = {", "routines.acos.half: unknown dtype"),
        ("idle_parts = 2", "idle_parts = 5", "routines.acos.float32.idle_parts: must be at most"),
        ("part_unit = 64", "part_unit = 0", "part_unit: must be at least 1"),
    ],
)
def test_a_broken_table_names_its_key(edited, old, new, message):
    with pytest.raises(BackendError, match=f"vector_library.toml: .*{message}"):
        edited(("vector_library.toml", old, new), base="v220")


@pytest.mark.parametrize(("bits", "expected"), [(8, 0.998046875), (4, 0.96875), (0, 1)])
def test_the_backend_chooses_the_estimate(edited, bits, expected):
    edit = ("vector_library.toml", "estimate_bits = 8", f"estimate_bits = {bits}")
    x = np.ones(8, np.float32)
    with registry().registered(edited(edit, base="v220")):
        assert in_ub(lambda x: asc.reciprocal(x, x, 8), x, soc="Trial1") == []
    assert (x == expected).all()
