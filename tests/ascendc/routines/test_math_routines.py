import math

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, in_ub, kinds, noise, run_plain, without

from npucore import asc
from npucore.asc import adv


def slope_of_lgamma(x):
    return (math.lgamma(x + 1e-6) - math.lgamma(x - 1e-6)) / 2e-6


SAME_NAME = "acos acosh asin asinh atan atanh ceil cos cosh erf erfc floor lgamma log sin sinh tan"
REFERENCES = {name: getattr(math, name) for name in [*SAME_NAME.split(), "tanh", "trunc"]} | {
    "digamma": slope_of_lgamma,
    "frac": lambda x: math.modf(x)[0],
    "round": round,
    "sign": lambda x: math.copysign(1, x),
}
RANGES = dict.fromkeys(["acos", "asin", "atanh"], (-0.98, 0.98)) | {
    "acosh": (1, 9),
    "log": (0.1, 9),
}


def apply(call, *values, dtype=np.float32, to=None, soc=V220, found=()):
    """The results of `call(dst, *sources)` for a few values."""
    sources = [np.resize(np.array(each, dtype), 32) for each in values]
    dst = np.zeros(32, to or dtype)
    assert kinds(without("overflow", in_ub(call, dst, *sources, soc=soc))) == list(found)
    return dst[: len(values[0])].tolist()


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize(("dtype", "soc"), [(np.float16, V200), (np.float32, V220)])
def test_unary_functions(name, dtype, soc):
    x, y = noise(64, dtype, *RANGES.get(name, (-4, 4))), np.full(64, 7, dtype)
    assert in_ub(lambda dst, src: getattr(adv, name)(dst, src, 50), y, x, soc=soc) == []
    expected = [REFERENCES[name](value) for value in x[:50].tolist()]
    np.testing.assert_allclose(y[:50], expected, rtol=8 * np.finfo(dtype).eps, atol=1e-7)
    assert (y[50:] == 7).all()


def test_special_values():
    assert apply(adv.round, [0.5, 1.5, 2.5, -3.5]) == [0, 2, 2, -4]
    assert apply(adv.sign, [0, np.nan, -np.inf]) == [0, 0, -1]
    assert apply(adv.lgamma, [0, -2, np.inf]) == [np.inf] * 3
    assert apply(adv.digamma, [1])[0] == pytest.approx(-np.euler_gamma)
    assert apply(adv.cosh, [20], dtype=np.float16) == [np.inf]
    assert apply(adv.cosh, [20], dtype=np.float16, soc=V200) == [65504]
    assert apply(adv.acos, [2], soc=V200, found=["not-portable"]) == [0]


def test_inputs_beyond_the_reference_are_reported():
    apply(adv.sin, [1e6], found=["not-portable"])
    apply(adv.floor, [3e9], soc=V200, found=["not-portable"])
    assert apply(adv.floor, [3e9]) == [3e9]


@pytest.mark.parametrize(
    ("level", "series"), [(0, math.exp(0.5)), (1, 1.5), (2, 1.625), (15, None)]
)
def test_taylor_levels(level, series):
    got = apply(lambda dst, src: adv.exp(dst, src, 32, level), [2.5, -0.5])
    expected = np.exp([2, -1]) * (series or math.exp(0.5))
    np.testing.assert_allclose(got, expected, rtol=5e-7)


def test_power_and_xor():
    assert apply(adv.power, [2, -2, 9, 0], [-1, 3, 0.5, 0]) == [0.5, -8, 3, 1]
    got = apply(adv.power, [3, -1, 2, 0, 3], [4, -3, -1, -1, 21], dtype=np.int32)
    assert got == [81, -1, 0, 0, 3**21 % 2**32]
    assert apply(adv.xor, [12, -1], [10, 5], dtype=np.int16) == [6, -6]
    apply(adv.xor, [1], [1], dtype=np.int32, found=["unsupported"])


def test_axpy_of_halves_works_in_float32():
    x, y = np.full(16, 40000, np.float16), np.full(16, -60000, np.float16)
    assert in_ub(lambda dst, src: adv.axpy(dst, src, 2.0), y, x) == []
    assert (y == 20000).all()


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_quant_rounds_in_half_and_clamps(soc):
    def call(dst, src):
        adv.quant(dst, src, 2.0, 0.5)

    # In float32 the last would be 100.51, but the nearest half to 50.005 is 50.
    got = apply(call, [1, 1.5, 500, -1e9, 50.005], to=np.int8, soc=soc)
    assert got == [2, 4, 127, -128, 100]


@pytest.mark.parametrize(("soc", "done"), [(V100, 64), (V220, 32)])
def test_quant_config_replaces_the_count(soc, done):
    x, y, config = np.ones(64, np.float16), np.zeros(64, np.int8), adv.QuantConfig(32, 0, 0, 512)
    assert in_ub(lambda d, s: adv.quant(d, s, 1.0, 0.0, 64, config=config), y, x, soc=soc) == []
    assert y.sum() == done


def test_availability_and_overlap():
    apply(adv.sin, [1], soc=V100, found=["unsupported"])
    apply(lambda _, src: adv.asin(src, src), [1], found=["bad-parameter"])
    apply(lambda _, src: adv.trunc(src, src), [1])
    apply(lambda dst, src: adv.sin(dst, src, 32, src), [1], found=["bad-parameter"])


@pytest.mark.parametrize("reuse", [False, True])
def test_scratch_and_a_reused_source_are_overwritten(reuse):
    y, x, temp = np.zeros(64, np.float32), np.ones(64, np.float32), np.zeros(768, np.uint8)
    assert in_ub(lambda d, s, t: adv.cos(d, s, 64, t, reuse), y, x, temp) == []
    np.testing.assert_allclose(y, math.cos(1), rtol=1e-7)
    assert temp[:256].all()
    assert np.isnan(x).all() == reuse


def test_scratch_takes_part_in_races():
    def body(source):
        x, y, temp = (asc.LocalTensor(asc.float32, addr=256 * i, tile_size=64) for i in range(3))
        asc.duplicate(x, 1.0, 64)
        asc.data_copy(temp, source, 64)
        adv.tanh(y, x, 64, temp.reinterpret_cast(asc.uint8))

    assert kinds(run_plain(body, np.zeros(64, np.float32))) == ["race"]
