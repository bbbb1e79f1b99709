"""Sorts and merges against Python's own stable sort and a merge by hand."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, in_ub, kinds, noise

from npucore import asc

floats = pytest.mark.parametrize("dtype", [np.float16, np.float32])


def best_first(scores, group):
    return sorted(range(len(scores)), key=lambda i: (i // group, -scores[i]))


def pair_type(dtype):
    return np.dtype({"names": ["score", "index"], "formats": [dtype, "u4"], "offsets": [0, 4]})


@floats
def test_sort32(dtype):
    scores, pairs = noise(96, dtype).round(), np.zeros(96, pair_type(dtype))
    indices = np.arange(96, dtype=np.uint32) + 70000
    assert not in_ub(lambda *t: asc.sort32(*t, 3), pairs.view(dtype), scores, indices)
    np.testing.assert_array_equal(pairs["index"], indices[best_first(scores, 32)])
    np.testing.assert_array_equal(pairs["score"], scores[best_first(scores, 32)])


@floats
@pytest.mark.parametrize(("soc", "group"), [(V220, 32), (V200, 16)])
@pytest.mark.parametrize("full", [False, True])
def test_concat_sort_extract(dtype, soc, group, full):
    scores, indices = noise(160, dtype).round(), np.arange(160, dtype=np.uint32) * 1001
    values, places = np.zeros(160, dtype), np.zeros(320, np.uint32)

    def body(s, i, v, p):
        ready, records, spare, work = (
            asc.LocalTensor(s.dtype, asc.TPosition.VECCALC, 8192 * n, 1280) for n in (1, 2, 3, 4)
        )
        asc.adv.concat(ready, s, spare, 10)
        asc.sort(records, ready, i, work, 160 // group, full)
        asc.adv.extract(v, p, records, 160 // group)

    assert not in_ub(body, scores, indices, values, places, soc=soc)
    order = best_first(scores, 160 if full else group)
    np.testing.assert_array_equal(values, scores[order])
    np.testing.assert_array_equal(places[:160], indices[order])


def test_extract_of_halves_warns_of_the_librarys_longer_write():
    arrays = np.zeros(32, np.float16), np.zeros(32, np.uint32), np.zeros(128, np.float16)
    assert kinds(in_ub(lambda *t: asc.adv.extract(*t, 1), *arrays)) == ["not-portable"]


@pytest.mark.parametrize(("soc", "dtype"), [(V100, np.float16), (V200, np.float32)])
def test_proposals_keep_their_fields(soc, dtype):
    scores, boxes, labels = noise(32, dtype).round(), noise(256, dtype), np.zeros(32, dtype)
    expected = boxes.reshape(32, 8).copy()
    expected[:, 4] = scores
    expected = expected[best_first(scores, 16)]

    def body(s, b, out):
        asc.proposal_concat(b, s, 2, 4)
        asc.rp_sort16(b, b, 2)
        asc.proposal_extract(out, b, 2, 5)

    assert not in_ub(body, scores, boxes, labels, soc=soc)
    np.testing.assert_array_equal(boxes.reshape(32, 8), expected)
    np.testing.assert_array_equal(labels, expected[:, 5])


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.integers(-3, 3), min_size=1, max_size=8), min_size=2, max_size=4),
    st.booleans(),
    st.sampled_from(["basic", "library", "mrg_sort4", "library on proposals"]),
)
def test_merges(lists, suspends, form):
    soc, fields, score = (V220, 2, 0) if form in ("basic", "library") else (V200, 8, 4)
    src, dst = noise((4, 8, fields), np.float32), np.zeros((32, fields), np.float32)
    lengths = [*map(len, lists), 0, 0][:4]
    for records, scores in zip(src, lists, strict=False):
        records[: len(scores), score] = sorted(scores, reverse=True)
    taken, expected, counts = [0] * 4, dst.copy(), []
    while live := [n for n in range(4) if taken[n] < lengths[n]]:
        if suspends and len(live) < len(lists):
            break
        n = max(live, key=lambda n: src[n, taken[n], score])
        expected[sum(taken)] = src[n, taken[n]]
        taken[n] += 1

    def body(d, s):
        sources = asc.MrgSortSrcList(s.dtype, *(s[n * 8 * fields] for n in range(len(lists))))
        valid = 2 ** len(lists) - 1
        if form.startswith("library"):
            asc.mrg_sort(d, sources, lengths, [0] * 4, valid, 1, suspends)
        else:
            call = asc.mrg_sort if form == "basic" else asc.mrg_sort4
            call(d, sources, asc.MrgSort4Info(lengths, suspends, valid))
        if suspends:
            counts.extend(map(int, asc.get_mrg_sort_result()))

    assert not in_ub(body, dst.ravel(), src.ravel(), soc=soc)
    np.testing.assert_array_equal(dst, expected)
    assert counts == taken * suspends


@pytest.mark.parametrize(
    ("lengths", "valid", "found"),
    [
        ([4] * 4, 15, []),
        ([4, 4, 4, 3], 15, ["not-portable"]),
        ([4] * 4, 5, ["bad-parameter"]),
    ],
)
def test_a_merge_repeats_only_over_regular_lists(lengths, valid, found):
    src, dst = np.zeros((2, 32), pair_type(np.float16))
    src["score"], src["index"] = np.sort(noise((8, 4), np.float16))[:, ::-1].ravel(), range(32)

    def body(d, s):
        sources = asc.MrgSortSrcList(s.dtype, s, s[16], s[32], s[48])
        asc.mrg_sort(d, sources, asc.MrgSort4Info(lengths, False, valid, 2))

    assert kinds(in_ub(body, dst.view(np.float16), src.view(np.float16))) == found
    assert found or list(dst["index"]) == best_first(src["score"], 16)


@pytest.mark.parametrize("second", [2, np.nan])
def test_lists_out_of_order_are_warned_of(second):
    def body(d, s):
        asc.mrg_sort(
            d, asc.MrgSortSrcList(s.dtype, s, s[4]), asc.MrgSort4Info([2, 2, 0, 0], False, 3)
        )

    src = np.array([1, 0, second, 0, 5, 0, 4, 0], np.float32)
    assert set(kinds(in_ub(body, np.zeros(8, np.float32), src))) == {"not-portable"}


@pytest.mark.parametrize(("soc", "each"), [(V220, 2), (V200, 8)])
def test_record_lengths(soc, each):
    got = []
    assert not in_ub(lambda: got.extend([asc.get_sort_len(100), asc.get_sort_offset(10)]), soc=soc)
    assert list(map(int, got)) == [100 * each, 10 * each]


def test_the_top_k_example_is_right_and_clean():
    script = Path(__file__).parents[3] / "examples" / "top_k.py"
    command = [sys.executable, "-m", "npucore", "run", str(script)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "match NumPy" in done.stdout
    assert "warning" not in done.stderr
