import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220
from matmul_kit import CUBE, operands, run

from npucore import asc
from npucore.asc.lib import host

KIB = 1024
# L1, L0A (as L0B), L0C and UB, from the vendor's platform files.
SIZES = {V100: (1024, 64, 256, 256), V200: (1024, 64, 256, 256), V220: (512, 64, 128, 192)}
TYPES = {1: host.DataType.DT_INT8, 2: host.DataType.DT_FLOAT16, 4: host.DataType.DT_FLOAT}
GM, ND = host.TPosition.GM, host.CubeFormat.ND


def tiler(m, n, k, soc=V220, width=2, c_at=GM, kind=host.MultiCoreMatmulTiling):
    made = kind(host.PlatformAscendCManager.get_instance(soc))
    made.set_a_type(GM, ND, TYPES[width], False)
    made.set_b_type(GM, ND, TYPES[width], False)
    made.set_c_type(c_at, ND, host.DataType.DT_FLOAT)
    made.set_org_shape(m, n, k)
    made.set_shape(m, n, k)
    return made


def tiling_of(made):
    tiling = asc.adv.TCubeTiling()
    assert made.get_tiling(tiling) == 0
    return tiling


size = st.integers(1, 300) | st.integers(1, 40_000)


@settings(max_examples=100)
@given(
    st.tuples(size, size, size),
    st.sampled_from(list(SIZES)),
    st.sampled_from(list(TYPES)),
    st.integers(1, 48),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_a_tiling_covers_the_product_and_fits(shape, soc, width, cores, switches):
    (m, n, k), (in_ub, bias, cut_k) = shape, switches
    made = tiler(m, n, k, soc, width, host.TPosition.VECIN if in_ub else GM)
    made.set_dim(cores)
    made.enable_bias(bias)
    made.enable_multi_core_split_k(cut_k)
    t = tiling_of(made)
    l1, l0, l0c, ub = (kib * KIB for kib in SIZES[soc])
    shares = -(-m // t.single_core_m) * -(-n // t.single_core_n) * -(-k // t.single_core_k)
    assert shares == t.used_core_num <= cores
    assert cut_k or t.single_core_k == k
    assert t.base_m % 16 == t.base_n % 16 == t.base_k * width % 32 == 0
    a, b, c = t.base_m * t.base_k * width, t.base_n * t.base_k * width, t.base_m * t.base_n * 4
    assert max(a * t.db_l0a, b * t.db_l0b) <= l0
    assert c * t.db_l0c <= l0c
    assert a * t.depth_a1 + b * t.depth_b1 + bias * t.base_n * 4 <= l1
    assert not in_ub or 2 * c <= ub
    assert t.is_bias == bias


@settings(max_examples=15)
@given(st.integers(1, 150), st.integers(1, 150), st.integers(1, 70), st.integers(1, 6))
def test_cores_that_follow_a_tiling_compute_the_product(m, n, k, cores):
    made = tiler(m, n, k)
    made.set_dim(cores)
    t = tiling_of(made)
    height, width = int(t.single_core_m), int(t.single_core_n)
    corners = [(i, j) for i in range(0, m, height) for j in range(0, n, width)]
    a, b, c, product = operands(m, n, k)

    def body(matmul, a, b, c):
        row, column = corners[asc.get_block_idx()]
        matmul.set_tensor_a(a[row * k :])
        matmul.set_tensor_b(b[column:])
        matmul.set_tail(min(height, m - row), min(width, n - column))
        matmul.iterate_all(c[row * n + column :])

    assert run(body, t, a, b, c, mode=CUBE, blocks=int(t.used_core_num)) == []
    np.testing.assert_array_equal(c, product)


def test_fixed_sizes_and_the_order_are_kept():
    made = tiler(1024, 640, 256)
    made.set_single_shape(512, 320, -1)
    made.set_fix_split(64, 32, 48)
    made.set_traverse(host.MatrixTraverse.FIRSTN)
    t = tiling_of(made)
    assert (t.base_m, t.base_n, t.base_k, t.iterate_order) == (64, 32, 48, 1)
    assert (made.get_single_shape(), made.get_core_num()) == ((512, 320, 256), (4, 2, 2))


def test_ranges_and_alignment_are_kept():
    made = tiler(1000, 1000, 256)
    made.set_split_range(48, 64, 32, 32, 32, 16)
    made.set_align_split(96, 80, -1)
    t = tiling_of(made)
    assert (t.single_core_m % 96, t.single_core_n % 80) == (0, 0)
    assert (32 <= t.base_m <= 48, 32 <= t.base_n <= 64, t.base_k <= 32) == (True, True, True)


def test_buffer_space_is_kept():
    made = tiler(512, 512, 512, kind=host.MatmulApiTiling)
    made.set_buffer_space(8 * KIB, 4 * KIB)
    t = tiling_of(made)
    assert t.base_m * t.base_n * 4 <= 4 * KIB
    assert (t.base_m * t.depth_a1 + t.base_n * t.depth_b1) * t.base_k * 2 <= 8 * KIB


@pytest.mark.parametrize(
    ("ask", "why"),
    [
        (lambda made: made.set_fix_split(512, 512), "does not fit"),
        (lambda made: made.set_shape(0, 16, 16), "positive"),
        (lambda made: made.set_a_type(GM, ND, host.DataType.DT_DOUBLE, False), "DT_DOUBLE"),
        (lambda made: made.set_fix_split(2048, 16), "m is only 1024"),
    ],
)
def test_an_impossible_request_is_refused_aloud(ask, why):
    made, tiling = tiler(1024, 1024, 64), asc.adv.TCubeTiling()
    ask(made)
    with pytest.warns(RuntimeWarning, match=why):
        assert made.get_tiling(tiling) == -1
    assert tiling.base_m == 0
