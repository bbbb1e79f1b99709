"""Copies, loads and products that one line makes again, after something has changed."""

import tracemalloc

import numpy as np
import pytest
from cube_kit import P, contents, on_cube, placed
from kernel_kit import kinds, run_plain

from npucore import asc

F16, F32 = asc.float16, asc.float32


def test_a_store_follows_the_atomic_mode_of_each_turn():
    out = np.full(32, 5, np.float32)
    modes = (asc.set_atomic_add, None, asc.set_atomic_max, asc.set_atomic_min)

    def body(gm):
        tile = placed(P.VECOUT, np.full(8, 2, np.float32))
        for turn, mode in enumerate(modes):
            if mode:
                mode(F32)
            asc.data_copy(gm[8 * turn :], tile, 8)
            asc.set_atomic_none()

    assert run_plain(body, out) == []
    assert out.tolist() == [7] * 8 + [2] * 8 + [5] * 8 + [2] * 8


def test_only_the_short_struct_has_narrow_fields():
    out = np.zeros(65540, np.int8)

    def body(gm):
        tile = placed(P.VECOUT, np.ones(65536, np.int8))
        for start, struct in ((0, asc.DataCopyExtParams), (4, asc.DataCopyParams)):
            asc.data_copy_pad(gm[start:], tile, struct(1, 65536, 0, 0))

    (finding,) = run_plain(body, out)
    assert "block_len in a DataCopyParams from 0 to 65535, not 65536" in finding.message
    assert out.tolist() == [1] * 65536 + [0] * 4


def test_a_padded_copy_takes_the_latest_pad_value():
    margins = []

    def body(gm):
        tile = asc.LocalTensor(F32, P.VECIN, 0, 8)
        for value in (0.0, -0.0, 3.0):
            asc.set_pad_value(value)
            padding = asc.DataCopyPadExtParams(F32, right_padding=1)
            asc.data_copy_pad(tile, gm, asc.DataCopyExtParams(1, 28), padding)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            margins.append(contents(tile, 8)[7])

    assert run_plain(body, np.ones(7, np.float32)) == []
    assert np.array(margins).tobytes() == np.array([0.0, -0.0, 3.0], np.float32).tobytes()


def test_a_product_follows_the_hf32_mode_of_each_turn():
    value, sums = np.float32(1 + 2**-14), []

    def body():
        left = placed(P.A2, np.full(8, value))
        right = placed(P.B2, np.ones(128, np.float32))
        result = asc.LocalTensor(F32, P.CO1, 0, 256)
        params = asc.MmadParams(1, 16, 8, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True)
        for hf32 in (False, True, False):
            asc.set_hf32_mode(hf32)
            asc.mmad(result, left, right, params)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            sums.append(contents(result, 1)[0])

    assert on_cube(body) == []
    assert sums == [8 * value, 8, 8 * value]


def test_a_3d_load_wraps_according_to_its_own_address():
    memory, starts, loaded = np.arange(1024, dtype=np.float16), (0, 896, 992), []

    def body():
        l1, l0a = placed(P.A1, memory), asc.LocalTensor(F16, P.A2, 0, 256)
        asc.set_load_data_boundary(memory.nbytes)
        params = asc.LoadData3DParamsV2([0] * 4, 4, 4, 16, 16, 16)
        for start in starts:
            asc.load_data(l0a, l1[start:], params)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            loaded.append(contents(l0a, 256).tolist())

    assert on_cube(body) == []
    assert loaded == [np.roll(memory, -start)[:256].tolist() for start in starts]


@pytest.mark.slow
def test_many_different_3d_loads_do_not_all_keep_their_tables():
    tiles, rows, columns = 800, 224, 144

    def body():
        image = placed(P.A1, np.ones(128 * 128 * 16, np.float16))
        l0a = asc.LocalTensor(F16, P.A2, 0, rows * columns)
        params = asc.LoadData3DParamsV2(
            [0] * 4, 128, 128, 16, columns, rows, filter_w=3, filter_h=3
        )
        for tile in range(tiles):
            # Each value needs its own plan.
            params.pad_value = tile
            asc.load_data(l0a, image, params)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    tracemalloc.start()
    try:
        assert kinds(on_cube(body)) == []
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Each load has a table of 8-byte offsets for its read, and one for its write.
    assert peak < tiles * rows * columns * 16 / 2
