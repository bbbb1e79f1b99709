import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from kernel_kit import kinds, run_plain

from npucore import asc
from npucore.contract.hardware import Space
from npucore.contract.layout import Layout
from npucore.contract.operands import POISON, Pointer, Region, Storage
from npucore.numerics.dtypes import UINT32

P, F32 = asc.TPosition, asc.float32


def through_ub(source, target, count):
    tile = asc.LocalTensor(F32, P.VECIN, 0, 64)
    asc.data_copy(tile, source, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(target, tile, count)


def test_a_store_past_the_array_is_named_and_leaves_its_neighbours_alone():
    x, whole = np.arange(16, dtype=np.float32), np.zeros(32, np.float32)
    (finding,) = run_plain(lambda a, b: through_ub(a, b[4:], 16), x, whole[8:20])
    assert finding.kind == "out-of-bounds"
    assert "arg1+16" in finding.message
    np.testing.assert_array_equal(whole, np.r_[np.zeros(12), np.arange(8), np.zeros(12)])


def test_a_load_before_the_array_reads_poison_there():
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    assert "out-of-bounds" in kinds(run_plain(lambda a, b: through_ub(a[-2:], b, 8), x, y))
    np.testing.assert_array_equal(y, [np.nan] * 2 + [1] * 6)


def test_a_read_only_array_is_never_written():
    x, y = np.ones(8, np.float32), np.zeros(8, np.float32)
    y.flags.writeable = False
    assert kinds(run_plain(lambda a, b: through_ub(a, b, 8), x, y)) == ["out-of-bounds"]
    assert not y.any()


def test_a_misaligned_operand_is_reported_and_still_moved():
    def body(source, target):
        tile = asc.LocalTensor(F32, P.VECIN, 0, 64)[3:]
        asc.data_copy(tile, source, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(target, tile, 8)

    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    assert set(kinds(run_plain(body, x, y))) == {"misaligned"}
    np.testing.assert_array_equal(y, x)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 24)), min_size=1, max_size=3),
    st.sampled_from([1, 2, 4]),
)
def test_a_layouts_runs_cover_exactly_its_elements_bytes(axes, itemsize):
    shape, strides = zip(*axes, strict=True)
    expected = {
        int(np.dot(at, strides)) + byte for at in np.ndindex(shape) for byte in range(itemsize)
    }
    regular = Layout.strided(shape, strides, itemsize)
    for layout in (regular, Layout.indexed(regular.offsets, itemsize)):
        starts, stops = layout.runs
        assert [b for run in zip(starts, stops, strict=True) for b in range(*run)] == sorted(
            expected
        )
        assert (starts[1:] > stops[:-1]).all()
        assert layout.extent == max(expected, default=-1) + 1


@given(st.lists(st.integers(0, 20), min_size=1, max_size=8), st.sampled_from([20, 27]))
def test_indexed_elements_move_as_their_bytes_would_one_by_one(offsets, stop):
    """The elements may be unaligned and overlap, and with the lower `stop` run past the region."""
    data = np.arange(32, dtype=np.uint8)
    region = Region(Storage(Space.UB, data), 2, stop, "tile")
    access = Pointer(region, 3, UINT32).indexed(np.array(offsets))
    places = [3 + offset + byte for offset in offsets for byte in range(4)]
    assert list(access.load().tobytes()) == [at if at < stop else POISON for at in places]

    fresh, expected = np.arange(100, 100 + len(places), dtype=np.uint8), data.copy()
    for at, byte in zip(places, fresh, strict=True):
        if at < stop:
            expected[at] = byte
    access.store(fresh.view(np.uint32))
    np.testing.assert_array_equal(data, expected)
