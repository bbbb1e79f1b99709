"""Each layout against a plain loop over the elements."""

from itertools import product
from math import ceil

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npucore.dump import to_logical, to_stored
from npucore.numerics.formats import Format
from npucore.numerics.layouts import as_format, has_definition
from npucore.support.errors import NotModelledError, UsageError

quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
wide, narrow, c0s = st.integers(1, 35), st.integers(1, 3), st.sampled_from([8, 16, 32])


def numbered(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)


def check(array, axes, source, name, blocks, where, merge=1, c0=None, **options):
    """`where` indexes `blocks`, whose first `merge` axes are stored as one."""
    expected = np.zeros(blocks, array.dtype)
    for index in np.ndindex(array.shape):
        expected[where(*index)] = array[index]
    expected = expected.reshape(-1, *blocks[merge:])
    if axes:
        array = np.einsum(f"{axes}->{source}", array)
    stored = to_stored(array, source, name, c0=c0, **options)
    np.testing.assert_array_equal(stored, expected, strict=True)
    back = to_logical(expected, name, array.shape, source, **options)
    np.testing.assert_array_equal(back, array, strict=True)


@quick
@given(narrow, wide, narrow, narrow, st.sampled_from([4, 8, 16]), st.sampled_from(["NCHW", "NHWC"]))
def test_nc1hwc0(n, c, h, w, c0, source):
    name = "NC1HWC0_C04" if c0 == 4 else "NC1HWC0"
    blocks = (n, ceil(c / c0), h, w, c0)

    def where(n, c, h, w):
        return (n, c // c0, h, w, c % c0)

    check(numbered(n, c, h, w), "NCHW", source, name, blocks, where, c0=c0)


@quick
@given(narrow, wide, narrow, narrow, c0s, st.sampled_from(["NCDHW", "NDHWC"]))
def test_ndc1hwc0(n, c, d, h, c0, source):
    blocks = (n, d, ceil(c / c0), h, 2, c0)

    def where(n, c, d, h, w):
        return (n, d, c // c0, h, w, c % c0)

    check(numbered(n, c, d, h, 2), "NCDHW", source, "NDC1HWC0", blocks, where, c0=c0)


@quick
@given(st.lists(narrow, max_size=2), wide, wide, c0s)
def test_fractal_nz_and_zz(batch, m, k, c0):
    array = numbered(*batch, m, k)
    blocks = (*batch, ceil(k / c0), ceil(m / 16), 16, c0)

    def where(*i):
        return (*i[:-2], i[-1] // c0, i[-2] // 16, i[-2] % 16, i[-1] % c0)

    check(array, "", "ND", "FRACTAL_NZ", blocks, where, c0=c0)
    blocks = (*batch, ceil(m / c0), ceil(k / c0), c0, c0)

    def where(*i):
        return (*i[:-2], i[-2] // c0, i[-1] // c0, i[-2] % c0, i[-1] % c0)

    check(array, "", "ND", "FRACTAL_ZZ", blocks, where, c0=c0)


def test_a_vector_is_one_row_of_fractal_nz():
    check(numbered(20), "", "ND", "FRACTAL_NZ", (2, 1, 16, 16), lambda k: (k // 16, 0, 0, k % 16))


@settings(quick, max_examples=60)
@given(
    st.integers(1, 20),
    st.sampled_from([1, 2, 3, 8, 17]),
    st.sampled_from([1, 4, 6, 16, 18]),
    c0s,
    st.sampled_from(["NCHW", "HWCN", "NHWC", "NCDHW", "DHWCN"]),
)
def test_grouped_fractal_z(groups, filters, channels, c0, source):
    even = (e for e in range(1, groups) if e * channels % c0 == 0 and e * filters % 16 == 0)
    e = next(even, groups)
    depth = 2 if "D" in source else 1
    blocks = (
        ceil(groups / e),
        depth,
        ceil(e * channels / c0),
        2,
        3,
        ceil(e * filters / 16),
        16,
        c0,
    )

    def where(n, c, d, h, w):
        g, j = divmod(n, filters)
        c, n = g % e * channels + c, g % e * filters + j
        return g // e, d, c // c0, h, w, n // 16, n % 16, c % c0

    array = numbered(groups * filters, channels, depth, 2, 3)
    options = {"merge": 5, "c0": c0, "groups": groups}
    if depth == 2:
        check(array, "NCDHW", source, "FRACTAL_Z_3D", blocks, where, **options)
    else:

        def flat(n, c, h, w):
            return where(n, c, 0, h, w)

        check(array[:, :, 0], "NCHW", source, "FRACTAL_Z", blocks, flat, **options)


@quick
@given(wide, wide, c0s)
def test_fractal_z_of_a_matrix_and_transposed_in_3d(c, n, c0):
    blocks = (ceil(c / c0), ceil(n / 16), 16, c0)

    def where(c, n):
        return (c // c0, n // 16, n % 16, c % c0)

    check(numbered(c, n), "", "ND", "FRACTAL_Z", blocks, where, c0=c0)
    blocks = (2, ceil(n / c0), 1, 3, ceil(c / 16), 16, c0)

    def where(d, h, w, n, c):
        return (d, n // c0, h, w, c // 16, c % 16, n % c0)

    array = numbered(2, 1, 3, n, c)
    check(array, "", "DHWNC", "FRACTAL_Z_3D_TRANSPOSE", blocks, where, merge=4, c0=c0)


@quick
@given(wide, st.integers(1, 4), narrow, narrow, c0s)
def test_fractal_z_c04(n, c, h, width, c0):
    def where(n, c, h, w):
        k = 4 * (h * width + w) + c
        return k // c0, n // 16, n % 16, k % c0

    blocks = (ceil(4 * h * width / c0), ceil(n / 16), 16, c0)
    check(numbered(n, c, h, width), "NCHW", "HWCN", "FRACTAL_Z_C04", blocks, where, c0=c0)


@quick
@given(narrow, narrow, wide, narrow, c0s)
def test_c1hwncoc0(h, w, c, n, c0):
    def where(h, w, c, n):
        return (c // c0, h, w, n, c % c0, c % c0)

    blocks = (ceil(c / c0), h, w, n, c0, c0)
    check(numbered(h, w, c, n), "", "HWCN", "C1HWNCoC0", blocks, where, c0=c0)


@quick
@given(wide, wide)
def test_recurrent_layers(inputs, hidden):
    i1, h1 = ceil(inputs / 16), ceil(hidden / 16)

    def column(n):
        return n // hidden * h1 * 16 + n % hidden

    def where(row, n):
        row = row if row < inputs else i1 * 16 + row - inputs
        return row // 16, column(n) // 16, column(n) % 16, row % 16

    sizes = {"input_size": inputs, "hidden_size": hidden}
    weights, blocks = numbered(inputs + hidden, 4 * hidden), (i1 + h1, 4 * h1, 16, 16)
    check(weights, "", "ND", "FRACTAL_ZN_RNN", blocks, where, **sizes)
    check(weights[:inputs], "", "ND", "FRACTAL_ZN_RNN", (i1, *blocks[1:]), where, **sizes)
    check(weights[None, None], "", "HWCN", "FRACTAL_ZN_LSTM", blocks, lambda *i: where(*i[2:]))
    check(weights[0], "", "ND", "ND_RNN_BIAS", (64 * h1,), column, hidden_size=hidden)


def test_plain_formats_are_transposes():
    for source, target in product(["NCHW", "NHWC", "HWCN", "CHWN"], repeat=2):
        array = numbered(2, 3, 4, 5)
        expected = np.einsum(f"{source}->{target}", array)
        np.testing.assert_array_equal(to_stored(array, source, target), expected)
        np.testing.assert_array_equal(to_logical(expected, target, array.shape, source), array)


@pytest.mark.parametrize(("dtype", "c0"), [(np.float32, 16), (np.int8, 32), (ml_dtypes.int4, 64)])
def test_c0_follows_the_type(dtype, c0):
    assert to_stored(np.ones((1, 3, 2, 2), dtype), "NCHW", "NC1HWC0").shape == (1, 1, 2, 2, c0)


def test_all_45_names_resolve_and_23_have_no_definition():
    assert [as_format(f" format_{each.name.lower()}") for each in Format] == list(range(45))
    undefined = [each for each in Format if not has_definition(each)]
    assert len(undefined) == 23
    for each in undefined:
        with pytest.raises(NotModelledError, match=f"{each.name} has no published definition"):
            to_stored(numbered(1, 2, 3, 4), "NCHW", each)


def test_the_axis_order_is_inferred_only_where_the_shapes_tell():
    array = numbered(1, 5, 6, 3)
    stored = to_stored(array, "NHWC", "NC1HWC0")
    np.testing.assert_array_equal(to_logical(stored, "NC1HWC0", array.shape), array)
    with pytest.raises(UsageError, match="NCHW or NHWC"):
        to_logical(numbered(1, 1, 3, 3, 16), "NC1HWC0", (1, 3, 3, 3))
    with pytest.raises(UsageError, match="does not hold"):
        to_logical(stored, "NC1HWC0", (1, 99, 5, 6))
