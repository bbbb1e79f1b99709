import functools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, in_ub, kinds, noise, run_plain
from reduce_reference import lane_places, masks, pairwise, values_at

from npucore import asc

dtypes = st.sampled_from([np.dtype("f2"), np.dtype("f4")])


def reduced(reduce, src, *args, soc=V220):
    """The destination and the work tensor, both full of 99 at first, after a clean call."""
    dst, work = np.full(16, 99, src.dtype), np.full(1024, 99, src.dtype)
    assert in_ub(lambda d, s, w: reduce(d, s, w, *args), dst, src, work, soc=soc) == []
    return dst, work


@pytest.mark.parametrize("count", [1, 50, 128, 200, 1024, 4500])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_counted_sum_follows_each_generations_order(count, dtype):
    src = noise(4608, dtype)
    width = 256 // src.itemsize
    in_turn = functools.reduce(
        operator.add, [pairwise(src[:count][at : at + width]) for at in range(0, count, width)]
    )
    dst, work = reduced(asc.reduce_sum, src, count)
    assert dst[:2].tolist() == [in_turn, 99]
    assert (work == 99).all()
    body = count - count % width
    by_tree = pairwise([pairwise(part) for part in (src[:body], src[body:count]) if part.size])
    assert reduced(asc.reduce_sum, src, count, soc=V200)[0][:2].tolist() == [by_tree, 99]


@given(dtypes, masks, st.sampled_from([1, 2, 5, 70]), st.integers(0, 9))
def test_masked_forms_against_a_loop(dtype, mask, times, step):
    src = noise(10240, dtype)
    places = [p for repeat in range(times) for p in lane_places(dtype, mask, repeat, 1, step)]
    assert reduced(asc.reduce_sum, src, mask, times, step)[0][0] == pairwise(values_at(src, places))
    for reduce, best in ((asc.reduce_max, max), (asc.reduce_min, min)):
        place = best((p for p in places if p is not None), key=src.__getitem__)
        dst, _ = reduced(reduce, src, mask, times, step, True)
        assert (dst[0], dst.view(f"u{dtype.itemsize}")[1], dst[2]) == (src[place], place, 99)


@pytest.mark.parametrize(("soc", "dtype"), [(V100, "f2"), (V200, "f4"), (V220, "f2")])
@pytest.mark.parametrize("count", [1, 64, 300])
def test_counted_extremes_take_the_first(soc, dtype, count):
    src = noise(320, int, -50, 50).astype(dtype)
    values = src[:count].tolist()
    for reduce, best in ((asc.reduce_max, max), (asc.reduce_min, min)):
        assert reduced(reduce, src, count, soc=soc)[0][:2].tolist() == [best(values), 99]
        dst, _ = reduced(reduce, src, count, True, soc=soc)
        assert dst.view(f"u{src.itemsize}")[1] == values.index(best(values))


@pytest.mark.parametrize(
    ("reduce", "args", "used"),
    [
        (asc.reduce_sum, (64, 16, 8), 16),
        (asc.reduce_max, (1024,), 32),
        (asc.reduce_max, (64, True), 0),
        # 16 pairs, then one pair.
        (asc.reduce_max, (1024, True), 32 + 2),
        # 33 pairs and then two, each rounded up to blocks, then one pair.
        (asc.reduce_min, (33 * 64, True), 72 + 8 + 2),
    ],
)
def test_how_much_of_the_work_tensor_is_lost(reduce, args, used):
    _, work = reduced(reduce, noise(4096, "f4"), *args)
    assert np.flatnonzero(work != 99).tolist() == list(range(used))


def test_all_operands_may_be_one_tensor():
    src = noise(1024, "f4")
    highest = max(src.tolist())
    assert in_ub(lambda s: asc.reduce_max(s, s, s, 1024), src) == []
    assert src[0] == highest


def test_a_count_of_zero_stores_nothing():
    assert reduced(asc.reduce_sum, noise(64, "f4"), 0)[0][0] == 99


@pytest.mark.parametrize(("soc", "total"), [(V100, 65504), (V220, np.inf)])
def test_a_sum_that_overflows(soc, total):
    dst, src = np.zeros(16, np.float16), np.full(1024, 100, np.float16)
    in_ub(lambda d, s: asc.reduce_sum(d, s, s, 1024), dst, src, soc=soc)
    assert dst[0] == total


@pytest.mark.parametrize(
    ("reduce", "args", "expected"),
    [
        (asc.reduce_sum, (128,), []),
        (asc.reduce_max, (128,), []),
        (asc.reduce_max, (64, True), ["race"]),
        (asc.whole_reduce_sum, (), ["race"]),
    ],
)
def test_routines_that_wait_for_their_result_need_no_flag(reduce, args, expected):
    def body(x, y):
        src, dst, work = (asc.LocalTensor(x.dtype, addr=at, tile_size=128) for at in (0, 512, 1024))
        asc.data_copy(src, x, 128)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        reduce(dst, src, *((work, *args) if args else (64, 1, 1, 1, 8)))
        asc.data_copy_pad(y, dst, asc.DataCopyExtParams(1, 4))

    assert kinds(run_plain(body, noise(128, "f4"), np.zeros(1, "f4"))) == expected


@pytest.mark.parametrize(
    ("soc", "body", "kind"),
    [
        (V100, lambda d, s: asc.reduce_sum(d, s, d, 64), "unsupported"),
        (V220, lambda d, s: asc.reduce_max(d, s, d[1:], 64), "misaligned"),
        (V220, lambda d, s: asc.reduce_max(d[1:], s, d, 64, True), "misaligned"),
        (V220, lambda d, s: asc.reduce_min(d, s, d, -1), "bad-parameter"),
        (V220, lambda d, s: asc.reduce_sum(d, s, d, 64, 1, 256), "bad-parameter"),
        (
            V220,
            lambda d, s: asc.reduce_sum(d, s, d.reinterpret_cast(asc.half), 64),
            "bad-parameter",
        ),
    ],
)
def test_faults(soc, body, kind):
    assert kinds(in_ub(body, np.zeros(16, "f4"), np.ones(64, "f4"), soc=soc)) == [kind]


@pytest.mark.parametrize(
    ("odd", "highest", "total"),
    [([np.inf, -np.inf, np.nan], 1, 252), ([np.inf, -np.inf], 65504, 254), ([-np.inf], 1, -65248)],
)
def test_the_vendors_table_of_saturated_results(odd, highest, total):
    def body(dst, src, work):
        asc.reduce_max(dst, src, work, 256)
        asc.reduce_sum(dst[1:], src, work, 256)

    dst, src = np.zeros(16, np.float16), np.array(odd + [1] * (256 - len(odd)), np.float16)
    in_ub(body, dst, src, dst.copy(), soc=V200)
    assert dst[:2].tolist() == [highest, total]
