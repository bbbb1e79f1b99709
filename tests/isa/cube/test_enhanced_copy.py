import numpy as np
import pytest
from cube_kit import P, contents, on_cube, placed, sizes, word
from kernel_kit import V100, V200, V220, in_ub, kinds, without

from npucore import asc
from npucore.support.errors import NotModelledError

Extra, Deq = asc.DataCopyEnhancedParams, asc.DeqScale
MATRIX, VECTOR = asc.BlockMode.BLOCK_MODE_MATRIX, asc.BlockMode.BLOCK_MODE_VECTOR


def copied(source, before, bursts, extra, soc=V200, route=(P.CO1, P.CO2)):
    result = []

    def body():
        src, dst = placed(route[0], source), placed(route[1], before)
        asc.data_copy(dst, src, asc.DataCopyParams(*bursts), extra)
        result.append(contents(dst, before.size))

    assert not without("overflow", on_cube(body, soc=soc))
    return result[0]


@pytest.mark.parametrize("soc", [V100, V200])
@pytest.mark.parametrize(("mode", "unit"), [(MATRIX, 256), (VECTOR, 16)])
def test_block_modes_both_ways(soc, mode, unit):
    numbers = np.arange(2048, dtype=np.float32)
    halves, floats = np.zeros(2048, np.float16), np.zeros(2048, np.float32)
    outward, inward = halves.copy(), floats.copy()
    for burst, block, i in np.ndindex(2, 3, unit):
        in_l0c, in_ub_at = (burst * 4 + block) * 256 + i, burst * (3 * unit + 32) + block * unit + i
        outward[in_ub_at], inward[in_l0c] = in_l0c, in_ub_at
    np.testing.assert_array_equal(copied(numbers, halves, (2, 3, 1, 2), Extra(mode), soc), outward)
    back = copied(np.float16(numbers), floats, (2, 3, 2, 1), Extra(mode), soc, (P.CO2, P.CO1))
    np.testing.assert_array_equal(back, inward)


@pytest.mark.parametrize(
    ("scaling", "value", "relu", "expected"),
    [
        (Deq.DEQ_NONE, 0, True, np.int32([0, 0, 6, 400000])),
        (Deq.DEQ, 0x3000, False, np.float16([-125, -0.625, 0.75, 50000])),
        (Deq.DEQ16, word(-(2**-4)), True, np.float16([62.5, 0.3125, 0, 0])),
        (Deq.DEQ16, word(9, shift=2), False, np.int16([-250, -2, 1, 32767])),
        (Deq.DEQ8, word(1, offset=1), False, np.int8([-128, -4, 7, 127])),
        (Deq.DEQ8, word(2), True, np.uint8([0, 0, 12, 255])),
    ],
)
def test_dequantising_worked_by_hand(scaling, value, relu, expected):
    sums, expected = np.tile(np.int32([-1000, -5, 6, 400000]), 64), np.tile(expected, 64)
    got = copied(sums, np.zeros_like(expected), (1, 1), Extra(MATRIX, scaling, value, 2, relu))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("half", [0, 1])
def test_bytes_can_fill_half_of_each_block(half):
    sums = np.arange(256, dtype=np.int32)
    got = copied(sums, np.ones(512, np.uint8), (1, 1), Extra(MATRIX, Deq.DEQ8, word(1), half))
    np.testing.assert_array_equal(got.reshape(16, 2, 16)[:, half].ravel(), sums)
    assert (got.reshape(16, 2, 16)[:, 1 - half] == 1).all()


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_other_paths_copy_plainly(soc):
    x, y = -np.arange(16, dtype=np.float32), np.zeros(16, np.float32)
    bursts, extra = asc.DataCopyParams(1, 2), Extra(MATRIX, is_relu_in=True)
    assert not in_ub(lambda dst, src: asc.data_copy(dst, src, bursts, extra), y, x, soc=soc)
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(("soc", "kind"), [(V200, "bad-parameter"), (V220, "unsupported")])
def test_l0c_needs_a_path_and_a_block_mode(soc, kind):
    def body():
        dst = asc.LocalTensor(asc.float32, P.VECOUT, 0, 256)
        src = asc.LocalTensor(asc.float32, P.CO1, 0, 256)
        asc.data_copy(dst, src, asc.DataCopyParams(1, 1), Extra())

    assert kinds(on_cube(body, soc=soc)) == [kind]


def test_halves_are_scaled_by_a_half():
    halves, extra = np.arange(256, dtype=np.float16) - 9, Extra(MATRIX, Deq.DEQ, 0x3800)
    np.testing.assert_array_equal(copied(halves, np.zeros_like(halves), (1, 1), extra), halves / 2)


@pytest.mark.parametrize(("soc", "scaling"), [(V100, Deq.DEQ), (V200, Deq.VDEQ16)])
def test_a_scale_that_pyasc_cannot_give_is_refused(soc, scaling):
    sums, halves = np.zeros(256, np.int32), np.zeros(256, np.float16)
    with pytest.raises(NotModelledError, match=scaling.name):
        copied(sums, halves, (1, 1), Extra(MATRIX, scaling), soc)


@pytest.mark.parametrize("soc", [V100, V200])
@pytest.mark.parametrize("waits", [True, False])
def test_a_product_leaves_through_ub(soc, waits):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 16, 16)).astype(np.float16)
    out = np.zeros((16, 16), np.float32)

    def hand_over(event):
        asc.set_flag(event, 0)
        asc.wait_flag(event, 0)

    def body(gm):
        sums, result = (asc.LocalTensor(asc.float32, at, 0, 256) for at in (P.CO1, P.CO2))
        asc.mmad(sums, placed(P.A2, a), placed(P.B2, b.T), sizes(16, 16, 16))
        if waits:
            hand_over(asc.HardEvent.M_V)
        asc.data_copy(result, sums, asc.DataCopyParams(1, 1), Extra(MATRIX, is_relu_in=True))
        hand_over(asc.HardEvent.V_MTE3)
        asc.data_copy(gm, result, 256)

    assert kinds(on_cube(body, out, soc=soc)) == ([] if waits else ["race"])
    if waits:
        np.testing.assert_array_equal(out, np.maximum(a.astype(float) @ b, 0))


def scaled_copy(value, relu=False):
    sums, halves = placed(P.CO1, np.ones(256, np.int32)), placed(P.CO2, np.ones(256, np.float16))
    extra = Extra(MATRIX, Deq.DEQ16, value, is_relu_in=relu)
    asc.data_copy(halves, sums, asc.DataCopyParams(1, 1, 0, 0), extra)


@pytest.mark.parametrize(("relu", "expected"), [(True, []), (False, ["not-portable"])])
def test_the_word_and_is_relu_must_agree(relu, expected):
    assert kinds(on_cube(lambda: scaled_copy(word(1) | 1 << 47, relu), soc=V200)) == expected


@pytest.mark.parametrize(("again", "expected"), [(True, []), (False, ["bad-parameter"])])
def test_a_scaled_copy_replaces_the_scale_of_set_deq_scale(again, expected):
    def body():
        asc.set_deq_scale(0.5)
        scaled_copy(word(1))
        if again:
            asc.set_deq_scale(0.5)
        sums = placed(P.VECCALC, np.ones(64, np.int32), 1024)
        asc.add_deq_relu(asc.LocalTensor(asc.float16, P.VECCALC, 2048, 64), sums, sums, 64)

    assert kinds(on_cube(body, soc=V200)) == expected
