import ml_dtypes
import numpy as np
import pytest
from cube_kit import (
    P,
    as_left,
    as_result,
    as_right,
    contents,
    on_cube,
    padded,
    placed,
    result_places,
    sizes,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, kinds, noise

from npucore import asc
from npucore.support.errors import NotModelledError

TYPES = [
    (V220, np.float16, np.float16, np.float32),
    (V220, ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.float32),
    (V220, np.float32, np.float32, np.float32),
    (V220, np.int8, np.int8, np.int32),
    (V200, np.uint8, np.int8, np.int32),
    (V200, np.float16, np.float16, np.float16),
    (V100, np.uint8, np.uint8, np.uint32),
]


def multiplied(a, b, first, params, *, bias=None, prepare=None, soc=V220, expect=()):
    (m, _), n, result = a.shape, b.shape[1], []

    def body():
        left = placed(P.A2, a if m == 1 else as_left(a))
        right, sums = placed(P.B2, as_right(b)), placed(P.CO1, as_result(first))
        table = () if bias is None else (placed(P.C2, bias, 64),)
        if prepare:
            prepare()
        asc.mmad(sums, left, right, *table, params)
        result.append(contents(sums, padded(m) * padded(n))[result_places(m, n)])

    assert kinds(on_cube(body, soc=soc)) == list(expect)
    return result[0] if result else None


def whole(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


side = st.sampled_from([1, 5, 16, 30, 32, 40, 64])


@pytest.mark.parametrize(("soc", "left", "right", "out"), TYPES)
@settings(max_examples=12, deadline=None)
@given(m=side, n=side, k=side, fresh=st.booleans())
def test_products_of_any_size_on_fractals(soc, left, right, out, m, n, k, fresh):
    a, b, first = whole((m, k), left), whole((k, n), right, 1), abs(whole((m, n), int)).astype(out)
    got = multiplied(a, b, first, sizes(m, n, k, fresh=fresh), soc=soc)
    np.testing.assert_array_equal(got, a.astype(float) @ b.astype(float) + (0 if fresh else first))


@pytest.mark.parametrize(("m", "n"), [(1, 32), (32, 32), (20, 24)])
def test_bias_replaces_what_c_held(m, n):
    a, b, bias = whole((m, 16), np.float16), whole((16, n), np.float16), whole(n, np.float32, 2)
    first = np.ones((m, n), np.float32)
    got = multiplied(a, b, first, sizes(m, n, 16, fresh=False), bias=bias)
    np.testing.assert_array_equal(got, a.astype(float) @ b + bias)
    got = multiplied(
        a, b, first, sizes(m, n, 16, fresh=False, table=True), prepare=lambda: placed(P.C2, bias)
    )
    np.testing.assert_array_equal(got, a.astype(float) @ b + bias)
    got = multiplied(a, b, first, sizes(m, n, 16), bias=bias, expect=["not-portable"])
    np.testing.assert_array_equal(got, a.astype(float) @ b)


def test_the_older_fields():
    ones, first = np.ones((16, 16), np.float16), np.ones((16, 16), np.float32)
    adding = asc.MmadParams(16, 16, 16, True, 0, False, False, False)
    assert (multiplied(ones, ones, first, adding) == 17).all()
    bare = asc.MmadParams(16, 16, 16)
    assert (multiplied(ones, ones, first, bare, expect=["not-portable"]) == 16).all()
    with pytest.raises(NotModelledError, match="fm_offset"):
        multiplied(ones, ones, first, asc.MmadParams(16, 16, 16, False, 1, 0, 0, 0), soc=V200)


@pytest.mark.parametrize(
    ("on", "to_zero", "steps"),
    [(False, False, [0.5, 1.5, 1.75]), (True, False, [0, 2, 2]), (True, True, [0, 1, 2])],
)
def test_hf32_keeps_eleven_bits(on, to_zero, steps):
    def prepare():
        asc.set_hf32_mode(on)
        asc.set_hf32_trans_mode(to_zero)
        asc.set_mm_layout_transform(True)

    a = -np.float32([[1 + step / 2048 for step in (0.5, 1.5, 1.75)]])
    first = np.zeros((1, 3), np.float32)
    b, expect = np.eye(3, dtype=np.float32), ["not-portable"] * to_zero
    got = multiplied(a, b, first, sizes(1, 3, 3), prepare=prepare, expect=expect)
    assert got[0].tolist() == [-1 - step / 2048 for step in steps]


def test_sums_saturate():
    big, first = np.full((16, 32), 127, np.int8), np.full((16, 16), 2**31 - 9, np.int32)
    sums = multiplied(big, big.T, first, sizes(16, 16, 32, fresh=False), expect=["overflow"])
    assert (sums == 2**31 - 1).all()
    halves, found = np.full((16, 16), 200, np.float16), []

    def body():
        sums = placed(P.CO1, halves)
        asc.mmad(sums, placed(P.A2, halves), placed(P.B2, halves), sizes(16, 16, 16))
        found.extend(contents(sums, 256))

    on_cube(body, soc=V200)
    assert set(found) == {65504}


def test_what_a_generation_lacks_or_a_field_cannot_hold():
    a = noise((16, 16), np.float32)
    multiplied(a, a, a, sizes(16, 16, 16), soc=V200, expect=["unsupported"])
    multiplied(a, a, a, sizes(16, 16, 4096), expect=["bad-parameter"])
    np.testing.assert_array_equal(multiplied(a, a, a, sizes(16, 16, 0)), a)
    assert kinds(on_cube(lambda: asc.set_hf32_mode(True), soc=V100)) == ["unsupported"]


def operands(n):
    left, right = np.ones(256, np.float16), np.ones(16 * n, np.float16)
    return placed(P.CO1, np.zeros(16 * n, np.float32)), placed(P.A2, left), placed(P.B2, right)


@pytest.mark.parametrize(
    ("n", "barrier", "expected"), [(144, False, {"race"}), (144, True, set()), (160, False, set())]
)
def test_only_small_products_need_a_barrier(n, barrier, expected):
    def body():
        tensors = operands(n)
        asc.mmad(*tensors, sizes(16, n, 16))
        if barrier:
            asc.pipe_barrier(asc.PipeID.PIPE_M)
        asc.mmad(*tensors, sizes(16, n, 16, fresh=False))

    assert set(kinds(on_cube(body))) == expected


@pytest.mark.parametrize(
    ("last_mmad", "fixpipe", "expected"),
    [(3, 3, set()), (0, 0, {"race"}), (3, 0, {"race", "deadlock"}), (2, 3, {"deadlock"})],
)
def test_unit_flags_order_mmad_and_fixpipe(last_mmad, fixpipe, expected):
    out = np.zeros((2, 16, 160), np.float32)

    def body(gm):
        tensors = operands(160)
        for turn in range(2):
            asc.mmad(*tensors, sizes(16, 160, 16, unit_flag=min(last_mmad, 2)))
            asc.mmad(*tensors, sizes(16, 160, 16, fresh=False, unit_flag=last_mmad))
            for first in (0, 80):
                params = asc.FixpipeParamsV220(80, 16, 16, 160, unit_flag=fixpipe)
                asc.fixpipe(gm[turn * 2560 + first :], tensors[0][first * 16 :], params)

    assert set(kinds(on_cube(body, out))) - {"not-portable"} == expected
    assert expected or (out == 32).all()


@pytest.mark.parametrize(("columns", "expected"), [(32, set()), (16, {"flag-misuse"})])
def test_fixpipe_must_empty_all_that_mmad_has_flagged(columns, expected):
    def body(gm):
        tensors = operands(32)
        asc.mmad(*tensors, sizes(16, 32, 16, unit_flag=3))
        asc.fixpipe(gm, tensors[0], asc.FixpipeParamsV220(columns, 16, 16, 32, unit_flag=3))

    assert set(kinds(on_cube(body, np.zeros(512, np.float32)))) - {"not-portable"} == expected
