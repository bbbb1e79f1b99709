import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, in_ub, kinds, noise
from reduce_reference import lane_places, masks, pairwise, values_at

from npucore import asc

Order = asc.ReduceOrder
dtypes = st.sampled_from([np.dtype("f2"), np.dtype("f4")])
strides = st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(0, 9))


def warnings_for(mask, dtype):
    return ["not-portable"] * (isinstance(mask, int) and mask * dtype.itemsize > 256)


def call(name, dst, src, mask, times, steps):
    if name == "repeat_reduce_sum":
        asc.repeat_reduce_sum(dst, src, times, mask, 0, steps[1], steps[0], steps[2])
    elif name.startswith("whole"):
        getattr(asc, name)(dst, src, mask, times, *steps)
    else:
        getattr(asc, name)(dst, src, times, mask, *steps)


@pytest.mark.parametrize(
    "name",
    [
        "whole_reduce_sum",
        "repeat_reduce_sum",
        "pair_reduce_sum",
        "block_reduce_sum",
        "block_reduce_max",
        "block_reduce_min",
    ],
)
@settings(max_examples=20)
@given(dtypes, masks, st.integers(0, 3), strides)
def test_values_against_a_loop(name, dtype, mask, times, steps):
    if name == "repeat_reduce_sum" and isinstance(mask, list):
        mask = mask[0] % 64
    src, dst = noise(1024, dtype), np.full(512, 99, dtype)
    width = 256 // dtype.itemsize
    group = {"pair": 2, "block": width // 8}.get(name.split("_")[0], width)
    expected = dst.copy()
    for repeat in range(times):
        lanes = values_at(src, lane_places(dtype, mask, repeat, *steps[1:]))
        for g in range(width // group):
            members = lanes[g * group : (g + 1) * group]
            if present := [value for value in members if value is not None]:
                result = {"sum": pairwise(members), "max": max(present), "min": min(present)}
                expected[repeat * steps[0] * width // group + g] = result[name[-3:]]
    found = in_ub(lambda d, s: call(name, d, s, mask, times, steps), dst, src)
    assert kinds(found) == warnings_for(mask, dtype)
    assert dst.tolist() == expected.tolist()


@pytest.mark.parametrize("order", list(Order))
@settings(max_examples=20)
@given(st.sampled_from([max, min]), dtypes, masks, st.integers(1, 3), strides)
def test_extremes_and_their_first_lanes(order, best, dtype, mask, times, steps):
    src, dst = noise(1024, int, -9, 9).astype(dtype), np.full(64, 99, dtype)
    expected = bytearray(dst.tobytes())
    for repeat in range(times):
        lanes = values_at(src, lane_places(dtype, mask, repeat, *steps[1:]))
        value = best(value for value in lanes if value is not None)
        lane = next(i for i, held in enumerate(lanes) if held is not None and held == value)
        record = {
            Order.ORDER_VALUE_INDEX: value.tobytes() + lane.to_bytes(dtype.itemsize, "little"),
            Order.ORDER_INDEX_VALUE: lane.to_bytes(dtype.itemsize, "little") + value.tobytes(),
            Order.ORDER_ONLY_VALUE: value.tobytes(),
            Order.ORDER_ONLY_INDEX: lane.to_bytes(4, "little"),
        }[order]
        at = repeat * steps[0] * len(record)
        expected[at : at + len(record)] = record
    reduce = getattr(asc, f"whole_reduce_{best.__name__}")
    found = in_ub(lambda d, s: reduce(d, s, mask, times, *steps, order), dst, src)
    assert kinds(found) == warnings_for(mask, dtype)
    assert dst.tobytes() == expected


def test_an_idle_lane_never_wins():
    src, dst = np.full(64, -np.inf, np.float32), np.zeros(8, np.float32)
    in_ub(lambda d, s: asc.whole_reduce_max(d, s, [0b11000, 0], 1, 1, 1, 8), dst, src)
    assert (dst[0], dst.view(np.uint32)[1]) == (-np.inf, 3)


@pytest.mark.parametrize(("soc", "total"), [(V200, np.float16(65504 - 29904)), (V220, np.inf)])
def test_each_level_saturates(soc, total):
    src, dst = np.zeros(128, np.float16), np.zeros(16, np.float16)
    src[:4] = 60000, 60000, -30000, 100
    in_ub(lambda d, s: asc.block_reduce_sum(d, s, 1, 128, 1, 1, 8), dst, src, soc=soc)
    assert dst[0] == total


@pytest.mark.parametrize(
    ("soc", "dtype", "body", "expected"),
    [
        (V100, "f4", lambda d, s: asc.whole_reduce_sum(d, s, 8, 1, 1, 1, 8), ["unsupported"]),
        (V100, "f2", lambda d, s: asc.whole_reduce_sum(d, s, 8, 1, 0, 1, 8), ["unsupported"]),
        (V220, "i4", lambda d, s: asc.whole_reduce_sum(d, s, 8, 1, 1, 1, 8), ["unsupported"]),
        (
            V200,
            "f2",
            lambda d, s: asc.whole_reduce_min(d, s, 8, 1, 1, 1, 8, Order.ORDER_ONLY_VALUE),
            ["unsupported"],
        ),
        (V200, "f2", lambda d, s: asc.block_reduce_max(d, s, 1, 8, 1, 1, 8), ["not-portable"]),
        (V220, "f2", lambda d, s: asc.whole_reduce_sum(d[1:], s, 8, 1, 1, 1, 8), []),
        (V220, "f2", lambda d, s: asc.whole_reduce_max(d[1:], s, 8, 1, 1, 1, 8), ["misaligned"]),
        (V220, "f2", lambda d, s: asc.block_reduce_max(d[8:], s, 1, 8, 1, 1, 8), []),
        (V220, "f4", lambda d, s: asc.block_reduce_max(d[4:], s, 1, 8, 1, 1, 8), ["misaligned"]),
        (V220, "f4", lambda d, s: asc.pair_reduce_sum(d, s, 256, 8, 1, 1, 8), ["bad-parameter"]),
    ],
)
def test_rules(soc, dtype, body, expected):
    assert kinds(in_ub(body, np.zeros(64, dtype), np.ones(128, dtype), soc=soc)) == expected


def test_wrong_arguments_name_the_call():
    with pytest.raises(TypeError, match="block_reduce_min"):
        asc.block_reduce_min(None, None, 1, 8, 1, 1, 8)
    with pytest.raises(TypeError, match="whole_reduce_max"):
        asc.whole_reduce_max(None, None)


@pytest.mark.parametrize(
    ("last", "highest", "total"), [(np.inf, 65504, 65504), (-np.inf, 1, -65376), (np.nan, 0, 126)]
)
def test_the_vendors_table_of_saturated_results(last, highest, total):
    def body(dst, src):
        asc.whole_reduce_max(dst, src, 128, 1, 1, 1, 8)
        asc.whole_reduce_sum(dst[2:], src, 128, 1, 1, 1, 8)

    dst = np.zeros(16, np.float16)
    in_ub(body, dst, np.array([1] * 127 + [last], np.float16), soc=V200)
    assert (dst[0], dst[2]) == (highest, total)


@pytest.mark.parametrize("mask", [1, 2, 8, 32, 64])
def test_an_idle_lane_adds_a_positive_zero(mask):
    dst, src = np.ones(8, "float32"), np.full(64, -0.0, "float32")
    assert in_ub(lambda d, s: asc.whole_reduce_sum(d, s, mask, 1, 1, 1, 8), dst, src) == []
    assert dst[0] == 0
    assert np.signbit(dst[0]) == (mask == 64)
