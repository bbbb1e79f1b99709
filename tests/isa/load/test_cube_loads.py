import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, kinds, noise, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode
from npucore.isa.load.sparse import SparseIndices
from npucore.machine.core import current_core
from npucore.support.errors import NotModelledError

P = asc.TPosition
ROOM = 32768  # bytes


def loaded(load, source, position=P.A2, soc=V220, findings=(), dtype=None):
    """What `load(dst, source in L1, source in GM)` leaves in dst, which starts as all ones."""
    result = []

    def body(in_gm):
        in_l1 = asc.LocalTensor(in_gm.dtype, P.A1, 0, source.size)
        asc.data_copy(in_l1, in_gm, source.size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        kind = dtype or in_gm.dtype
        count = ROOM // kind.sizeof()
        dst = asc.LocalTensor(kind, position, 4 * ROOM * (position is P.B1), count)
        load(dst, in_l1, in_gm)
        result.append(dst.dense(count).load())

    found = run_plain(body, source.ravel(), soc=soc, mode=KernelMode.AIC_ONLY)
    assert kinds(found) == list(findings), [finding.message for finding in found]
    return result[0] if result else None


def blank(dtype):
    return np.full(ROOM, 0xFF, np.uint8).view(dtype)


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual.view(np.uint8), expected.ravel().view(np.uint8))


def numbers(shape, dtype):
    return noise(shape, dtype, -100, 100)


def zz(matrix):
    """Fractals of 16 rows by 32 bytes, row by row."""
    c0 = 32 // matrix.itemsize
    return matrix.reshape(len(matrix) // 16, 16, -1, c0).swapaxes(1, 2).ravel()


def with_start(values):
    expected = blank(values.dtype)
    expected[: values.size] = values.ravel()
    return expected


small = st.integers(0, 3)


@given(small, small, small, small, st.booleans(), st.sampled_from([P.A2, P.B2]))
def test_fractals_against_a_loop(start, repeats, stride, gap, transposed, position):
    source = numbers((16, 16, 16), np.float16)
    params = asc.LoadData2DParams(start, repeats, stride, 0, gap, transposed)
    expected = blank(np.float16).reshape(-1, 16, 16)
    for i in range(repeats):
        fractal = source[start + i * stride]
        expected[i * (gap + 1)] = fractal.T if transposed else fractal
    assert_same_bits(
        loaded(lambda d, s, _: asc.load_data(d, s, params), source, position), expected
    )


def test_fractals_backwards_from_gm():
    source = numbers((8, 128), np.float32)
    params = asc.LoadData2DParams(6, 4, 2, addr_mode=1)
    actual = loaded(lambda d, _, gm: asc.load_data(d, gm, params), source, P.B1)
    assert_same_bits(actual, with_start(source[[6, 4, 2, 0]]))


@given(st.sampled_from([np.int8, np.float16, np.float32]), small, small, small, st.booleans())
def test_transposed_squares_against_a_loop(dtype, start, repeats, stride, interleaved):
    size = np.dtype(dtype).itemsize
    parts, join = (1 if size == 2 else 2), (1 if size == 4 else 0)
    gap, frac_gap = (1, 0) if interleaved else (0, 3)
    source = numbers((16, parts, 16, 32 // size), dtype)
    params = asc.LoadData2dTransposeParams(start, repeats, stride, gap, frac_gap)
    expected = blank(dtype).reshape(-1, 16, 32 // size)
    for i in range(repeats):
        square = np.concatenate(source[start + i * stride], join)
        for j, part in enumerate(np.split(square.T, parts, join)):
            expected[i * (gap + 1) + j * (frac_gap + 1)] = part
    actual = loaded(lambda d, s, _: asc.load_data_with_transpose(d, s, params), source)
    assert_same_bits(actual, expected)


def unfolded(image, pads, size, stride=(1, 1), dilation=(1, 1), value=0):
    """A row per window of a (C1, H, W, C0) image, by a plain loop. Pairs are (height, width)."""
    padded = np.pad(image, ((0, 0), pads[2:], pads[:2], (0, 0)), constant_values=value)
    high, wide = ((n - 1) * d + 1 for n, d in zip(size, dilation, strict=True))
    return np.array(
        [
            padded[:, y : y + high : dilation[0], x : x + wide : dilation[1]].ravel()
            for y in range(0, padded.shape[1] - high + 1, stride[0])
            for x in range(0, padded.shape[2] - wide + 1, stride[1])
        ]
    )


pair = st.tuples(st.integers(1, 2), st.integers(1, 2))


@given(
    st.sampled_from([np.int8, np.float16, np.float32]),
    st.tuples(*[st.integers(0, 2)] * 4),
    pair,
    pair,
    pair,
    st.integers(0, 1),
)
def test_unfolding_against_a_loop(dtype, pads, size, stride, dilation, skipped):
    c0 = 32 // np.dtype(dtype).itemsize
    image = numbers((2, 6, 7, c0), dtype)
    matrix = unfolded(image, pads, size, stride, dilation, 7)[skipped:, skipped * c0 :]
    rows, columns = matrix.shape
    params = asc.LoadData3DParamsV2(
        pads,
        6,
        7,
        2 * c0,
        columns,
        rows,
        skipped * c0,
        skipped,
        *stride[::-1],
        *size[::-1],
        *dilation[::-1],
        pad_value=7,
    )
    whole = blank(dtype)[: -(-rows // 16) * 16 * columns].reshape(-1, columns)
    whole[:rows] = matrix
    actual = loaded(lambda d, s, _: asc.load_data(d, s, params), image)
    assert_same_bits(actual, with_start(zz(whole)))


def test_four_channels_are_packed():
    image = numbers((1, 4, 4, 4), np.float16)
    params = asc.LoadData3DParamsV2((0, 1, 0, 1), 4, 4, 4, 16, 16, filter_w=2, filter_h=2)
    actual = loaded(lambda d, s, _: asc.load_data(d, s, params), image, soc=V200)
    assert_same_bits(actual, with_start(unfolded(image, (0, 1, 0, 1), (2, 2))))


@pytest.mark.parametrize(
    ("dtype", "position"), list(product([np.float16, np.float32], [P.A2, P.B2]))
)
def test_a_one_by_one_filter_transposes_a_matrix(dtype, position):
    matrix = numbers((32, 48), dtype)
    c0 = 32 // matrix.itemsize
    params = asc.LoadData3DParamsV2((0,) * 4, 1, 32, 48, 48, 32, en_transpose=True)
    nz = matrix.reshape(32, -1, c0).swapaxes(0, 1)
    actual = loaded(lambda d, s, _: asc.load_data(d, s, params), nz, position)
    zn = matrix.reshape(-1, c0, 48).swapaxes(1, 2)
    assert_same_bits(actual, with_start(zz(matrix.T) if position is P.A2 else zn))


@pytest.mark.parametrize("mode", [0, 1])
def test_packed_form_with_repeats_and_the_padding_register(mode):
    image = numbers((1, 8, 8, 16), np.float16)

    def load(dst, src, _):
        asc.load_data(dst, src, asc.LoadData3DParamsV2((1,) * 4, 8, 8, 16, 0))
        asc.set_load_data_padding_value(np.float16(3))
        asc.set_load_data_repeat(asc.LoadDataRepeatParam(2, 2, mode))
        extents, filters = 16 << 48 | 16 << 16 | 16, 0x010103030101
        asc.load_data(
            dst, src, asc.LoadData3DParamsV2Pro(16, ext_config=extents, filter_config=filters)
        )

    matrix = unfolded(image, (1,) * 4, (3, 3), value=3)
    second = matrix[16:32, 32:48] if mode else matrix[48:, :16]
    assert_same_bits(loaded(load, image), with_start(np.stack([matrix[16:32, :16], second])))


def test_reading_wraps_at_the_boundary():
    image = numbers((64, 16), np.float16)

    def load(dst, src, _):
        asc.set_load_data_boundary(2048)
        asc.load_data(dst, src[56 * 16 :], asc.LoadData3DParamsV2((0,) * 4, 1, 16, 16, 16, 16))

    assert_same_bits(loaded(load, image), with_start(np.concatenate([image[56:], image[:8]])))


@pytest.mark.parametrize("mode", [0, 1])
def test_first_version_walks_along_rows_or_columns(mode):
    image = numbers((2, 8, 8, 16), np.float16)
    params = asc.LoadData3DParamsV1((1,) * 4, 8, 8, 0, 1, 2, -1, 1, 1, 1, 3, 3, 1, 1, 2, mode, 3)
    fractals = zz(unfolded(image, (1,) * 4, (3, 3))).reshape(4, 18, 256)
    expected = blank(np.float16).reshape(-1, 256)
    expected[:6:2] = fractals[1:, 7] if mode else fractals[1, 7:10]
    assert_same_bits(loaded(lambda d, s, _: asc.load_data(d, s, params), image, soc=V100), expected)


@pytest.mark.parametrize(
    ("position", "soc", "params", "filled"),
    [
        (P.B1, V220, (2, 3, 1), [(0, 48), (64, 112)]),
        (P.A2, V220, (2, 1, 2), [(0, 256), (768, 1024)]),
        (P.B1, V200, (2, 0, 0), [(0, 512)]),
    ],
)
def test_constant_stripes(position, soc, params, filled):
    expected = blank(np.float16)
    for start, stop in filled:
        expected[start:stop] = 2.5
    stripes = asc.InitConstValueParams(*params, 2.5)
    actual = loaded(
        lambda d, *_: asc.init_const_value(d, stripes), numbers(16, np.float16), position, soc
    )
    assert_same_bits(actual, expected)


def test_sparse_weights_come_with_their_indices():
    source, kept = numbers((4, 512), np.int8), []
    source[3, 128:130] = [0b01_00_10_01, 0b00_01_10_00]  # the reference page's example

    def load(dst, src, _):
        indices = src[3 * 512 :].reinterpret_cast(asc.uint8)
        asc.load_data_with_sparse(dst[512:], src, indices, asc.LoadData2DParams(1, 2))
        kept.extend(current_core().state(SparseIndices).values[511:520])

    expected = blank(np.int8)
    expected[512:1536] = source[1:3].ravel()
    assert_same_bits(loaded(load, source, P.B2), expected)
    assert kept == [0xFF, 1, 2, 0, 1, 0, 2, 1, 0]


def test_half_bias_is_widened():
    bias, result = numbers(64, np.float16), []

    def load(_, src, __):
        table = asc.LocalTensor(asc.float32, P.C2, 0, 64)
        asc.data_copy(table, src, asc.DataCopyParams(1, 2, 0, 0))
        result.append(table.dense(64).load())

    loaded(load, bias)
    np.testing.assert_array_equal(result[0], bias.astype(np.float32))


@pytest.mark.parametrize(
    ("soc", "dtype", "params", "kind"),
    [
        (V220, np.float16, asc.LoadData2DParamsV2(), "unsupported"),
        (V220, np.float16, asc.LoadData3DParamsV1(), "unsupported"),
        (
            V100,
            np.float16,
            asc.LoadData3DParamsV1((0,) * 4, 0, 8, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 1),
            "bad-parameter",
        ),
        (V220, np.float32, asc.LoadData2DParams(if_transpose=True), "unsupported"),
        (V100, np.float16, asc.LoadData2DParams(0, 2, 1, dst_gap=1), "unsupported"),
        (V220, np.float16, asc.LoadData2DParams(0, 256), "bad-parameter"),
        (V220, np.float16, asc.LoadData2DParams(addr_mode=1), "bad-parameter"),
        (V220, np.float16, asc.LoadData2DParams(1, 4, 1), "out-of-bounds"),
        (V220, np.float16, asc.LoadData3DParamsV2Pro(16), "bad-parameter"),
        (V220, np.float16, asc.LoadData3DParamsV2((0,) * 4, 8, 8, 16, 16, 20), "bad-parameter"),
        (V220, np.float16, asc.LoadData3DParamsV2((0,) * 4, 8, 8, 32, 32, 16), "out-of-bounds"),
        (V220, np.float16, asc.LoadData3DParamsV2((0,) * 4, 4, 4, 16, 16, 32), "not-portable"),
    ],
)
def test_faulty_loads(soc, dtype, params, kind):
    loaded(
        lambda d, s, _: asc.load_data(d, s, params), numbers(1024, dtype), soc=soc, findings=[kind]
    )


def preprocessed(image, form, config, crop, chroma_at=None):
    def load(dst, _, gm):
        planes = (gm,) if chroma_at is None else (gm, gm[chroma_at:])
        asc.set_aipp_functions(*planes, form, config)
        asc.load_image_to_local(dst, asc.LoadImageToLocalParams(*crop))

    return loaded(load, image, P.B1, dtype=config.dtype)


def test_rgb_is_cropped_swapped_normalised_and_padded():
    image = noise((4, 8, 3), np.uint8, 0, 255)
    config = asc.AippParams(
        asc.float16,
        asc.AippPaddingParams(0, 1, 2, 3, 4),
        asc.AippSwapParams(is_swap_rb=True),
        dtc_params=asc.AippDataTypeConvParams(10, 20, 30, 1, 2, 3, 0.5, 0.25, 2),
        c_padding_params=asc.AippChannelPaddingParams(1, 9),
    )
    expected = np.full((2, 5, 4), 9, np.float16)
    expected[:, 0] = [1, 2, 3, 4]
    expected[:, 1:, :3] = (image[1:3, 2:6, ::-1] - np.array([11, 22, 33])) * [0.5, 0.25, 2]
    actual = preprocessed(image, asc.AippInputFormat.RGB888_U8, config, (4, 2, 2, 1, 8, 0, 0, 1))
    assert_same_bits(actual, with_start(expected))


def test_yuv_is_upsampled_clamped_and_padded_with_its_edge():
    image = noise((6, 16), np.uint8, 0, 255)
    config = asc.AippParams(
        asc.int8, asc.AippPaddingParams(1), dtc_params=asc.AippDataTypeConvParams(100)
    )
    expected = np.zeros((3, 4, 32), np.int8)
    for y, x in product(range(3), range(4)):
        row = 2 + max(y - 1, 0)
        u, v = image[4 + row // 2, x // 2 * 2 :][:2]
        expected[y, x, :3] = np.clip([int(image[row, x]) - 100, u, v], -128, 127)
    actual = preprocessed(image, asc.AippInputFormat.YUV420SP_U8, config, (4, 2, 0, 2, 16, 1), 64)
    assert_same_bits(actual, with_start(expected))


def test_colour_conversion_is_refused():
    config = asc.AippParams(asc.int8, csc_params=asc.AippColorSpaceConvParams(True))
    with pytest.raises(NotModelledError, match="colour"):
        preprocessed(np.zeros(32, np.uint8), asc.AippInputFormat.RGB888_U8, config, ())


def test_the_convolution_example_matches_numpy_without_a_finding():
    script = Path(__file__).parents[3] / "examples" / "convolution.py"
    command = [sys.executable, "-m", "npucore", "run", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "match NumPy" in done.stdout


def test_an_image_has_one_of_three_types():
    def body(image):
        asc.set_aipp_functions(image, asc.AippInputFormat.YUV400_U8, asc.AippParams(asc.float32))

    with pytest.raises(TypeError, match="AippParams takes int8, uint8 or float16, not float32"):
        run_plain(body, np.zeros(64, np.uint8), mode=KernelMode.AIC_ONLY)
