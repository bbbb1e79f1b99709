"""Gathers, scatters and vector copies against plain loops."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, in_ub, kinds, noise, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode
from npucore.support.errors import NotModelledError

few = settings(max_examples=20, deadline=None)
dtypes = st.sampled_from([np.uint16, np.uint32])
words = st.lists(st.integers(1, 2**64 - 1), min_size=2, max_size=2)


def operands(dtype, length=4096):
    return np.zeros(length, dtype), np.arange(1, length + 1, dtype=dtype)


def lanes_of(mask, width):
    return [lane for lane in range(width) if mask[lane // 64] >> lane % 64 & 1]


@few
@given(dtypes, words, st.integers(0, 3), st.integers(0, 12), st.sampled_from([V200, V220]))
def test_gather_repeats(dtype, mask, times, step, soc):
    dst, src = operands(dtype)
    size, expected = src.itemsize, dst.copy()
    width, places = 256 // size, noise(512, np.uint32, 0, 1000)
    for repeat in range(times):
        for lane in lanes_of(mask, width):
            expected[repeat * step * 32 // size + lane] = src[3 + places[repeat * width + lane]]

    def body(d, s, o):
        asc.gather(d, s, o, 3 * size, mask, times, step)

    assert not in_ub(body, dst, src, places * size, soc=soc)
    np.testing.assert_array_equal(dst, expected)


@few
@given(dtypes, words, st.integers(1, 3), st.integers(0, 12))
def test_scatter_repeats(dtype, mask, times, step):
    dst, src = operands(dtype)
    size, expected = src.itemsize, dst.copy()
    width, places = 256 // size, np.random.default_rng(0).permutation(512).astype(np.uint32)
    for repeat in range(times):
        for lane in lanes_of(mask, width):
            expected[5 + places[repeat * width + lane]] = src[repeat * step * 32 // size + lane]

    def body(d, s, o):
        asc.scatter(d, s, o, 5 * size, mask, times, step)

    assert not in_ub(body, dst, src, places * size, soc=V200)
    np.testing.assert_array_equal(dst, expected)


@pytest.mark.parametrize(
    ("offset", "found"), [(8, []), (6, ["misaligned"]), (800, ["out-of-bounds"])]
)
def test_gather_checks_each_offset(offset, found):
    dst, src = operands(np.float32, 200)
    table = np.zeros(200, np.uint32)
    table[149] = offset
    assert kinds(in_ub(lambda d, s, o: asc.gather(d, s, o, 0, count=150), dst, src, table)) == found
    assert found or list(dst[148:151]) == [1, 3, 0]


@pytest.mark.parametrize(("soc", "kind"), [(V200, "bad-parameter"), (V220, "unsupported")])
def test_scatter_to_one_place(soc, kind):
    arrays = (*operands(np.float32, 8), np.zeros(8, np.uint32))
    assert kinds(in_ub(lambda d, s, o: asc.scatter(d, s, o, 0, 8), *arrays, soc=soc)) == [kind]


@few
@given(dtypes, st.integers(0, 4), st.integers(1, 3), st.integers(0, 20))
def test_gatherb_and_brcb(dtype, times, block, step):
    (gathered, src), spread = operands(dtype), np.zeros(4096, dtype)
    per_block, places = 32 // src.itemsize, noise(32, np.uint32, 0, 100)
    blocks, expected = src.reshape(-1, per_block), np.zeros((2, 4096 // per_block, per_block))
    for number in range(times * 8):
        at = number // 8 * step + number % 8 * block
        expected[0, at], expected[1, at] = blocks[places[number]], src[number]

    def body(g, b, s, o):
        asc.gatherb(g, s, o, times, asc.GatherRepeatParams(block, step))
        asc.brcb(b, s, times, asc.BrcbRepeatParams(block, step))

    assert not in_ub(body, gathered, spread, src, places * 32)
    np.testing.assert_array_equal([gathered, spread], expected.reshape(2, -1))


@few
@given(dtypes, words, st.integers(1, 3), st.integers(0, 3), st.integers(0, 20), st.booleans())
def test_copy(dtype, mask, dst_block, src_block, step, counter):
    dst, src = operands(dtype)
    n, expected = 32 // src.itemsize, dst.copy()
    for repeat in range(3):
        for lane in range(150) if counter else lanes_of(mask, 8 * n):
            value = src[(repeat * 5 + lane // n * src_block) * n + lane % n]
            expected[(repeat * step + lane // n * dst_block) * n + lane % n] = value

    def body(d, s):
        if counter:
            asc.set_mask_count()
        params = asc.CopyRepeatParams(dst_block, src_block, step, 5)
        asc.copy(d, s, [150, 0] if counter else mask, 3, params)
        asc.set_mask_norm()

    assert not in_ub(body, dst, src)
    np.testing.assert_array_equal(dst, expected)


@few
@given(dtypes, st.integers(0, 300), st.integers(0, 2), st.integers(0, 2), st.booleans())
def test_gather_mask_by_tensor(dtype, counter, block, pattern_step, old):
    dst, src = operands(dtype)
    n, bits = 32 // src.itemsize, 8 * src.itemsize
    pattern = noise(128, dtype, 0, 2**bits)
    if counter and old:
        places = [divmod(number, 8 * n) for number in range(counter)]
    else:
        places = [(repeat, lane) for repeat in range(3) for lane in range(counter or 8 * n)]
    expected = [
        src[(repeat * 9 + lane // n * block) * n + lane % n]
        for repeat, lane in places
        if int(pattern[repeat * pattern_step * n + lane // bits]) >> lane % bits & 1
    ]
    counts = []

    def body(d, s, p):
        params = asc.GatherMaskParams(block, 3, 9, pattern_step)
        counts.append(asc.gather_mask(d, s, p, counter > 0, counter, params))
        counts.append(asc.get_gather_mask_remain_count())

    assert not in_ub(body, dst, src, pattern, soc=V200 if old else V220)
    assert list(map(int, counts)) == [len(expected)] * 2
    assert list(dst[: len(expected) + 1]) == [*expected, 0]


@pytest.mark.parametrize(
    ("pattern", "bits"),
    list(enumerate(["1010", "0101", "1000", "0100", "0010", "0001", "1111"], 1)),
)
def test_gather_mask_built_in_patterns_in_place(pattern, bits):
    data = np.arange(128, dtype=np.float32)
    expected = [value for value in range(128) if bits[value % 4] == "1"]
    params = asc.GatherMaskParams(1, 2, 8, 0)
    assert not in_ub(lambda d: asc.gather_mask(d, d, pattern, False, 0, params), data)
    assert list(data[: len(expected)]) == expected


@pytest.mark.parametrize(("soc", "pattern"), [(V200, 7), (V100, 1)])
def test_gather_mask_where_it_is_missing(soc, pattern):
    def body(d, s):
        asc.gather_mask(d, s, pattern, False, 0, asc.GatherMaskParams())

    assert kinds(in_ub(body, *operands(np.uint16), soc=soc)) == ["unsupported"]


def test_brcb_in_place_is_refused():
    findings = in_ub(lambda d: asc.brcb(d, d, 1, asc.BrcbRepeatParams()), noise(64, np.float32))
    assert kinds(findings) == ["bad-parameter"]


@pytest.mark.parametrize("per_block", [False, True])
@pytest.mark.parametrize(
    ("soc", "work", "found"), [(V220, 3072, []), (V220, 3040, ["out-of-bounds"]), (V200, 192, [])]
)
def test_bilinear_interpolation(per_block, soc, work, found):
    src, weights = noise(1024, np.float16), noise(48, np.float16, seed=1)
    places, dst = noise(48, np.uint32, 0, 64), np.zeros(1024, np.float16)
    expected = dst.copy()
    for term in range(6):
        for lane in range(100):
            entry = term * 8 + lane // 16
            product = src[places[entry] * 16 + lane % 16] * weights[entry if per_block else term]
            expected[term // 3 * 272 + lane // 16 * 32 + lane % 16] += product

    def body(d, s, o, w, t):
        asc.bilinear_interpolation(d, s, o, w, 100, 3, per_block, 2, 272, 2, t)

    findings = in_ub(body, dst, src, places * 32, weights, np.zeros(work, np.uint8), soc=soc)
    assert kinds(findings) == found
    np.testing.assert_array_equal(dst, expected)


def test_a_wild_offset_is_an_overrun():
    arrays = (*operands(np.float32, 8), np.full(8, 2**32 - 4, np.uint32))
    assert kinds(in_ub(lambda d, s, o: asc.gather(d, s, o, 0, 8), *arrays)) == ["out-of-bounds"]


def test_a_copy_that_overruns_into_its_source_is_one_kind_of_fault():
    params = asc.CopyRepeatParams(1, 1, 8, 8)
    findings = in_ub(lambda s, d: asc.copy(d, s, 64, 4, params), *operands(np.float32, 8))
    assert set(kinds(findings)) == {"out-of-bounds"}


def test_offsets_behind_a_stall_are_not_guessed():
    def body(d, s, o):
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.gather(d, s, o, 0, 8)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)

    with pytest.raises(NotModelledError, match="depends on data"):
        in_ub(body, *operands(np.float32, 8), np.zeros(8, np.uint32))


def test_a_cube_core_keeps_nothing():
    counts = []

    def body():
        data = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
        asc.duplicate(data, 1.0, 64)
        counts.append(int(asc.gather_mask(data, data, 1, False, 0, asc.GatherMaskParams())))

    assert not run_plain(body, mode=KernelMode.MIX_AIC_1_2)
    assert sorted(counts) == [0, 32, 32]
