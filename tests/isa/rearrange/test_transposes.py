"""Transposes against NumPy's."""

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, in_ub, kinds, noise

from npucore import asc


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_a_tile_in_place(soc):
    data = np.arange(256, dtype=np.int16)
    assert not in_ub(lambda d: asc.transpose(d, d), data, soc=soc)
    np.testing.assert_array_equal(data.reshape(16, 16).T.ravel(), np.arange(256))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
@pytest.mark.parametrize(
    ("mode", "shape", "axes"),
    [("NCHW2NHWC", (2, 3, 4, 8), (0, 2, 3, 1)), ("NHWC2NCHW", (2, 4, 8, 3), (0, 3, 1, 2))],
)
@pytest.mark.parametrize(
    ("soc", "work", "found"), [(V220, 7168, []), (V220, 32, ["out-of-bounds"]), (V200, 32, [])]
)
def test_images(dtype, mode, shape, axes, soc, work, found):
    src, dst = noise(192, dtype, -99, 99), np.zeros(192, dtype)
    params = asc.TransposeParamsExt(2, 3, 4, 8, asc.TransposeType[f"TRANSPOSE_{mode}"])
    arrays = (dst, src, np.zeros(work, np.uint8))
    assert kinds(in_ub(lambda *t: asc.transpose(*t, params), *arrays, soc=soc)) == found
    np.testing.assert_array_equal(dst, src.reshape(shape).transpose(axes).ravel())


@pytest.mark.parametrize(("side", "found"), [(16, []), (0, ["bad-parameter"])])
def test_a_tile_by_params_needs_its_size(side, found):
    src, dst = np.arange(256, dtype=np.uint16), np.zeros(256, np.uint16)
    params = asc.TransposeParamsExt(h_size=side, w_size=side)
    assert kinds(in_ub(lambda d, s: asc.transpose(d, s, s, params), dst, src)) == found
    assert dst[1] == side


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("form", ["tensors", "addresses", "tables"])
def test_planes_become_channels(dtype, form):
    src, dst = noise(16 * 32, dtype), np.zeros(16 * 32, dtype)
    per_block = 32 // src.itemsize

    def body(d, s, *tables):
        sides = [d[row * per_block] for row in range(16)], [s[row * 32] for row in range(16)]
        if form != "tensors":
            sides = [[row.get_phy_addr() for row in side] for side in sides]
        if form == "tables":
            for table, side in zip(tables, sides, strict=True):
                for row, address in enumerate(side):
                    table.set_value(row, address)
            sides = tables
        params = asc.TransDataTo5HDParams(False, False, 32 // per_block, 16, 1)
        asc.trans_data_to_5hd(*sides, params)

    assert not in_ub(body, dst, src, *np.zeros((2, 16), np.uint64))
    np.testing.assert_array_equal(dst.reshape(32, 16), src.reshape(16, 32).T)


@pytest.mark.parametrize(("dst_high", "src_high"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_bytes_from_two_buffers_with_a_lone_repeat_one_stride_in(dst_high, src_high):
    src, dst = noise((2, 9, 32), np.int8, -99, 99), np.zeros((18, 32), np.int8)
    expected = dst.copy()
    half = src[:, 1:].reshape(16, 2, 16)[:, src_high]
    expected.reshape(18, 2, 16)[2:, dst_high] = half.T

    def body(d, *sources):
        rows = [source[row * 32] for source in sources for row in range(8)]
        params = asc.TransDataTo5HDParams(dst_high, src_high, 1, 2, 1)
        asc.trans_data_to_5hd([d[row * 32] for row in range(16)], rows, params)

    assert not in_ub(body, dst.ravel(), src[0].ravel(), src[1].ravel())
    np.testing.assert_array_equal(dst, expected)


@pytest.mark.parametrize(
    ("rows", "shift", "kind"),
    [(15, 0, "bad-parameter"), (16, 32, "out-of-bounds"), (16, 1, "misaligned")],
)
def test_faulty_rows(rows, shift, kind):
    def body(d, s):
        sides = (
            [at[row * 16].get_phy_addr(by) for row in range(rows)]
            for at, by in ((d, 0), (s, shift))
        )
        asc.trans_data_to_5hd(*sides, asc.TransDataTo5HDParams())

    assert kinds(in_ub(body, *np.zeros((2, 272), np.float16))) == [kind]
