import ml_dtypes
import numpy as np
import pytest
from kernel_kit import V100, V200, V220, kinds, noise, run_plain

from npucore import asc


def stored(x, y, set_mode, *, padded=False, **options):
    def body(x_gm, y_gm):
        local = asc.LocalTensor(x_gm.dtype, asc.TPosition.VECOUT, 0, x.size)
        asc.data_copy(local, x_gm, x.size)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        set_mode(x_gm.dtype)
        if padded:
            asc.data_copy_pad(y_gm, local, asc.DataCopyExtParams(2, 12, 0, 4))
        else:
            asc.data_copy(y_gm, local, x.size)
        asc.set_atomic_none()

    return kinds(run_plain(body, x, y, **options))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f2", "f4", ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("set_mode", "combine"),
    [
        (asc.set_atomic_add, lambda held, new: held + 3 * new),
        (asc.set_atomic_max, max),
        (asc.set_atomic_min, min),
    ],
)
def test_three_cores_combine_without_a_race(dtype, set_mode, combine):
    x, y = (noise(32, int, -20, 20, seed) for seed in (0, 1))
    result = y.astype(dtype)
    assert stored(x.astype(dtype), result, set_mode, blocks=3) == []
    assert result.astype(int).tolist() == list(map(combine, y, x))


def test_padded_rows_are_atomic_too():
    x, y = np.arange(16, dtype=np.float32), np.ones(8, np.float32)
    assert stored(x, y, asc.set_atomic_add, padded=True) == []
    assert y.tolist() == [1, 2, 3, 1, 9, 10, 11, 1]


@pytest.mark.parametrize("turn_off", [asc.set_atomic_none, asc.init_soc_state])
def test_turning_it_off(turn_off):
    x, y = np.ones(8, np.float32), np.full(8, 5, np.float32)
    assert stored(x, y, lambda dtype: (asc.set_atomic_add(dtype), turn_off())) == []
    assert y.tolist() == [1] * 8


@pytest.mark.parametrize(
    ("soc", "dtype", "set_mode"),
    [
        (V100, "f2", asc.set_atomic_add),
        (V100, "f4", asc.set_atomic_type),
        (V200, "i4", asc.set_atomic_add),
        (V200, "f4", asc.set_atomic_max),
        (V220, "u1", asc.set_atomic_min),
    ],
)
def test_modes_that_a_generation_lacks(soc, dtype, set_mode):
    assert stored(np.ones(32, dtype), np.ones(32, dtype), set_mode, soc=soc) == ["unsupported"]


def test_the_mode_has_its_own_type():
    x, y = np.full(8, 1, np.float32), np.full(8, 2, np.float32)
    as_integers = (x.view(np.int32) + y.view(np.int32)).tobytes()
    assert stored(x, y, lambda _: asc.set_atomic_add(asc.int32)) == ["bad-parameter"]
    assert y.tobytes() == as_integers
    y[:] = 2
    assert stored(x, y, lambda own: (asc.set_atomic_add(asc.int32), asc.set_atomic_type(own))) == []
    assert y.tolist() == [3] * 8


@pytest.mark.parametrize(("soc", "total"), [(V200, 65504), (V220, np.inf)])
def test_sums_saturate_as_the_core_does(soc, total):
    x, y = np.full(16, 60000, np.float16), np.full(16, 60000, np.float16)
    stored(x, y, asc.set_atomic_add, soc=soc)
    assert y.tolist() == [total] * 16


@pytest.mark.parametrize(
    ("between", "old", "shared", "warns"),
    [
        (None, 7, False, True),
        (asc.set_atomic_none, 7, False, False),
        (lambda: asc.set_atomic_add(asc.float32), 7, False, False),
        (None, 0, False, False),
        (None, 7, True, False),
    ],
)
def test_a_copy_that_is_atomic_because_the_mode_is_still_on(between, old, shared, warns):
    def body(total, parts):
        ones = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 8)
        asc.duplicate(ones, 1.0, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.set_atomic_add(asc.float32)
        asc.data_copy(total, ones, 8)
        if between:
            between()
        asc.data_copy(parts[0 if shared else asc.get_block_idx() * 8 :], ones, 8)
        asc.set_atomic_none()

    found = run_plain(body, np.zeros(8, np.float32), np.full(16, old, np.float32), blocks=2)
    assert [(each.severity, each.kind) for each in found] == [("warning", "leak")] * warns
