"""What a Matmul takes of its caller's core, in a cube-only kernel and on a unified core."""

import numpy as np
import pytest
from kernel_kit import V200, V220, run_plain
from matmul_kit import CUBE, P, all_at_once, operands, run, settle, tiling, verdicts

from npucore import asc

# One base block each of A and B.
L1_BYTES = 2 * 16 * 16 * 2


def in_l1(address):
    return asc.LocalTensor(asc.float16, P.A1, address, 256)


def kept_across(place, plan):
    def body(matmul, a, b, c, copy):
        kept = place()
        asc.data_copy(kept, a, 256)
        settle()
        matmul.iterate_all(c)
        settle()
        asc.data_copy(copy, kept, 256)

    return verdicts(
        run(body, plan, *operands(16, 16, 16)[:3], np.zeros(256, np.float16), mode=CUBE)
    )


@pytest.mark.parametrize(
    ("address", "expected"), [(L1_BYTES, []), (L1_BYTES - 32, ["error capacity"])]
)
def test_data_at_a_fixed_address_of_l1(address, expected):
    assert kept_across(lambda: in_l1(address), tiling(16, 16, 16)) == expected


@pytest.mark.parametrize(("shared", "expected"), [(L1_BYTES, []), (0, ["error capacity"])])
def test_a_later_buffer_follows_share_l1_size(shared, expected):
    def place():
        buffer = asc.TBuf(P.A1)
        asc.get_tpipe_ptr().init_buffer(buffer, 512)
        return buffer.get(asc.float16)

    assert kept_across(place, tiling(16, 16, 16, share_l1_size=shared)) == expected


@pytest.mark.parametrize(("waits", "expected"), [(True, []), (False, ["error capacity"])])
def test_l0a_is_shared_in_time(waits, expected):
    def body(matmul, a, b, c):
        asc.load_data(asc.LocalTensor(asc.float16, P.A2, 0, 256), a, asc.LoadData2DParams(0, 1, 1))
        if waits:
            settle()
        matmul.iterate_all(c)

    assert verdicts(run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3], mode=CUBE)) == expected


@pytest.mark.parametrize(("flag", "expected"), [(1, []), (0, ["error flag-misuse"])])
def test_the_library_uses_id_0_of_mte1_m(flag, expected):
    def body(matmul, a, b, c):
        asc.set_flag(asc.HardEvent.MTE1_M, flag)
        matmul.iterate_all(c)
        asc.wait_flag(asc.HardEvent.MTE1_M, flag)

    assert verdicts(run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3], mode=CUBE)) == expected


@pytest.mark.parametrize(
    ("soc", "free", "expected"), [(V200, 1024, []), (V200, 992, ["error capacity"])]
)
def test_results_pass_through_a_tile_of_ub(soc, free, expected):
    def body(matmul, a, b, c):
        asc.get_tpipe_ptr().init_buffer(asc.TBuf(P.VECCALC), 256 * 1024 - free)
        all_at_once(matmul, a, b, c)

    found = run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3], mode=CUBE, soc=soc)
    assert verdicts(found) == expected


@pytest.mark.parametrize(("ends", "expected"), [(True, []), (False, ["warning not-portable"])])
def test_one_object_ends_before_the_next_starts(ends, expected):
    def body(a, b, c):
        pipe, half = asc.TPipe(), asc.adv.MatmulType(P.GM, asc.CubeFormat.ND, asc.float16)
        for part in range(2):
            matmul = asc.adv.Matmul(half, half, half)
            asc.adv.register_matmul(pipe, asc.get_sys_workspace(), matmul, tiling(16, 16, 16))
            matmul.set_tensor_a(a)
            matmul.set_tensor_b(b)
            matmul.iterate_all(c[part * 256 :])
            if ends:
                matmul.end()

    arrays = *operands(16, 16, 16)[:2], np.zeros(512, np.float16)
    assert verdicts(run_plain(body, *arrays, mode=CUBE, soc=V220)) == expected


@pytest.mark.parametrize(("multiplies", "seen"), [(True, 5), (False, 77)])
def test_iterate_all_on_v200_flushes_the_scalar_cache(multiplies, seen):
    def body(matmul, a, b, c, note, copy):
        note.set_value(0, 5.0)
        if multiplies:
            matmul.iterate_all(c)
        block = asc.LocalTensor(asc.float32, P.VECCALC, 0, 8)
        settle()
        asc.data_copy(block, note, 8)
        settle()
        asc.data_copy(copy, block, 8)

    note, copy = np.full((2, 16), 77, np.float32)
    run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3], note, copy, mode=CUBE, soc=V200)
    assert copy[0] == seen


@pytest.mark.parametrize(("boundary", "expected"), [(0, []), (4096, ["warning not-portable"])])
def test_the_librarys_loads_obey_the_kernels_boundary(boundary, expected):
    def body(matmul, a, b, c):
        asc.set_load_data_boundary(boundary)
        matmul.iterate_all(c)

    assert verdicts(run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3], mode=CUBE)) == expected


@pytest.mark.parametrize(("k", "expected"), [(16, []), (12, ["error leak"])])
def test_padding_a_row_replaces_the_mask(k, expected):
    def body(matmul, a, b, c):
        asc.set_vector_mask(64, dtype=asc.float16, mode=asc.MaskMode.NORMAL)
        matmul.iterate_all(c)
        tile = asc.LocalTensor(asc.float16, P.VECCALC, 0, 128)
        asc.duplicate(tile, 1.0, 64, 1, 1, 8, is_set_mask=False)
        asc.reset_mask()

    found = run(body, tiling(16, 16, k), *operands(16, 16, k)[:3], mode=CUBE, soc=V200)
    assert verdicts(found) == expected
