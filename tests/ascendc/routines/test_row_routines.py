import numpy as np
import pytest
from kernel_kit import V100, V200, V220, in_ub, kinds, noise

from npucore import asc
from npucore.asc import adv


def run_softmax(x, shape, original=None, kept=None, tiling=None, soc=V220, **options):
    kept = np.dtype(kept or x.dtype)
    y = np.zeros(x.size, x.dtype)
    sums, maxima = np.zeros((2, x.size // shape[-1] * 32 // kept.itemsize), kept)

    def body(dst, sum_local, max_local, src):
        src.set_shape_info(asc.ShapeInfo(shape, original))
        adv.softmax(dst, sum_local, max_local, src, tiling or adv.SoftmaxTiling(), **options)

    found = in_ub(body, y, sums, maxima, x.ravel(), soc=soc)
    per_row = (-1, 32 // kept.itemsize)
    return kinds(found), y.reshape(x.shape), sums.reshape(per_row), maxima.reshape(per_row)


def softmax(x):
    powers = np.exp(x.astype(np.float64))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("soc", [V200, V220])
@pytest.mark.parametrize(("dtype", "kept"), [("f2", "f2"), ("f2", "f4"), ("f4", "f4")])
@pytest.mark.parametrize(("width", "valid"), [(16, 16), (208, 201)])
def test_softmax(soc, dtype, kept, width, valid):
    x = noise((6, width), dtype)
    found, y, sums, maxima = run_softmax(x, (2, 3, width), (2, 3, valid), kept, soc=soc)
    assert found == []
    rtol, x = 8 * np.finfo(dtype).eps, x[:, :valid].astype(np.float64)
    np.testing.assert_allclose(y[:, :valid], softmax(x), rtol=rtol, atol=1e-7)
    peak = x.max(1, keepdims=True)
    assert (maxima == peak).all()
    np.testing.assert_allclose(sums / np.exp(x - peak).sum(1, keepdims=True), 1, rtol=rtol)


def test_softmax_in_nz_format():
    x = noise((16, 48), np.float32)
    strips = x.reshape(16, 3, 16).transpose(1, 0, 2).copy()
    found, y, _, maxima = run_softmax(strips, (16, 48), (13, 40), data_format_nz=True)
    assert found == []
    y = y.transpose(1, 0, 2).reshape(16, 48)
    np.testing.assert_allclose(y[:13, :40], softmax(x[:13, :40]), rtol=1e-6)
    assert (maxima[:13, 0] == x[:13, :40].max(1)).all()
    assert not y[13:].any()


def test_softmax_follows_a_tiling_for_its_shape():
    x = noise((4, 8), np.float32)
    tiling = adv.SoftmaxTiling(src_m=4, src_k=8, split_m=1, range_m=3)
    assert run_softmax(x, (4, 8), tiling=tiling)[0] == ["bad-parameter"]
    tiling.split_k = tiling.split_size = tiling.reduce_k = tiling.reduce_size = 8
    found, y, _, _ = run_softmax(x, (4, 8), tiling=tiling)
    assert found == []
    np.testing.assert_allclose(y.sum(1), [1, 1, 1, 0], rtol=1e-6)


def test_softmax_refusals():
    x = noise((8, 64), np.float32)
    assert run_softmax(x, (8, 64), basic_block=True)[0] == []
    assert run_softmax(x, (16, 32), basic_block=True)[0] == ["bad-parameter"]
    assert run_softmax(x, (128, 4))[0] == ["bad-parameter"]
    assert run_softmax(x, (8, 64), kept="f2")[0] == ["bad-parameter"]
    assert run_softmax(x, (8, 64), soc=V100)[0] == ["unsupported"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("width", "valid", "basic"), [(80, 75, False), (128, 128, True)])
def test_rmsnorm(dtype, width, valid, basic):
    x, gamma, y = noise((8, width), dtype), noise(width, dtype, seed=1), np.zeros((8, width), dtype)
    tiling = adv.RmsNormTiling(
        h_length=width, original_h_length=valid, reciprocal_of_h_length=1 / valid,
        main_bs_length=3, main_bsh_length=3 * width, main_bs_length_align=8, loop_round=2,
        input_tail_pos=6 * width, tail_bs_length=2, tail_bsh_length=2 * width,
    )  # fmt: skip

    def run():
        def body(dst, src, weights):
            adv.rmsnorm(dst, src, weights, 0.25, tiling, basic_block=basic)

        return kinds(in_ub(body, y.ravel(), x.ravel(), gamma))

    assert run() == []
    wide = x.astype(np.float64)
    expected = wide / np.sqrt((wide[:, :valid] ** 2).mean(1, keepdims=True) + 0.25) * gamma
    np.testing.assert_allclose(y, expected, rtol=8 * np.finfo(dtype).eps, atol=1e-7)
    tiling.input_tail_pos = 0
    assert run() == ["bad-parameter"]
    tiling = adv.RmsNormTiling()
    assert run() == ["bad-parameter"]
