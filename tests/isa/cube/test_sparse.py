import numpy as np
import pytest
from cube_kit import (
    P,
    as_left,
    as_result,
    as_right,
    contents,
    on_cube,
    padded,
    placed,
    result_places,
    sizes,
)
from kernel_kit import V200, V220, kinds

from npucore import asc
from npucore.support.errors import NotModelledError

# The reference's table: by pair of indices, the rows of a group of four that the weights meet.
ROWS = {
    (2, 2): (2, 3),
    (1, 2): (1, 3),
    (0, 2): (0, 3),
    (1, 1): (1, 2),
    (0, 1): (0, 2),
    (0, 0): (0, 1),
    (2, 0): (2, 1),
    (1, 0): (1, 1),
}


def operands(m, n, k):
    """A, the kept weights, their indices, and the full B that these stand for."""
    rng = np.random.default_rng(0)
    a, kept = (rng.integers(-128, 128, shape, np.int8) for shape in [(m, k), (k // 2, n)])
    indices, full = np.zeros(kept.shape, np.uint8), np.zeros((k, n), np.int64)
    for group, j in np.ndindex(k // 4, n):
        pair = list(ROWS)[rng.integers(len(ROWS))]
        for i, row in enumerate(ROWS[pair]):
            indices[2 * group + i, j] = pair[i]
            full[4 * group + row, j] += kept[2 * group + i, j]
    return a, kept, indices, full


def multiplied(a, kept, indices, *, start=None, soc=V220):
    """The findings' kinds and C. A `start` of one row is a bias."""
    (m, k), n, result = a.shape, kept.shape[1], [None]
    is_bias = start is not None and start.ndim == 1
    first = np.ones((m, n), np.int32) if start is None or is_bias else start

    def body():
        left, sums = placed(P.A2, as_left(a)), placed(P.CO1, as_result(first))
        weights = as_right(kept)
        right = placed(P.B2, weights if indices is None else np.zeros_like(weights), 1024)
        if indices is not None:
            packed = np.uint8(as_right(indices).reshape(-1, 4) % 4 @ [1, 4, 16, 64])
            staged = placed(P.B1, weights), placed(P.B1, packed, 32768)
            asc.load_data_with_sparse(right, *staged, asc.LoadData2DParams(0, weights.size // 512))
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if is_bias:
            placed(P.C2, start)
        asc.mmad_with_sparse(sums, left, right, sizes(m, n, k, fresh=start is None, table=is_bias))
        result[0] = contents(sums, padded(m) * padded(n))[result_places(m, n)]

    return kinds(on_cube(body, soc=soc)), result[0]


@pytest.mark.parametrize("dimensions", [None, 1, 2])
@pytest.mark.parametrize(("m", "n", "k"), [(16, 16, 64), (32, 48, 128), (20, 24, 104), (5, 16, 32)])
def test_the_product_is_that_of_the_full_matrix(m, n, k, dimensions):
    a, kept, indices, full = operands(m, n, k)
    numbers = np.arange(m * n, dtype=np.int32).reshape(m, n)
    start = {None: None, 1: numbers[1], 2: numbers}[dimensions]
    found, c = multiplied(a, kept, indices, start=start)
    assert not found
    np.testing.assert_array_equal(c, a @ full + (0 if start is None else start))


def test_one_row_is_not_a_plain_vector():
    a, kept, indices, full = operands(1, 16, 64)
    found, c = multiplied(a, kept, indices)
    assert found == ["not-portable"]
    np.testing.assert_array_equal(c, a @ full)


def test_faults():
    a, kept, indices, _ = operands(16, 16, 64)
    indices[5, 5] = 3
    assert multiplied(a, kept, indices)[0] == ["bad-parameter"]
    assert multiplied(a, kept, None)[0] == ["uninitialized"]
    assert multiplied(a, kept, None, soc=V200)[0] == ["unsupported"]


@pytest.mark.parametrize(("m", "k"), [(16, 62), (32, 96)])
def test_an_undocumented_depth_is_refused(m, k):
    with pytest.raises(NotModelledError, match="multiple of 64"):
        multiplied(*operands(m, 16, k)[:3])
