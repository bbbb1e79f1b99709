from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, kinds, noise, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode

P = asc.TPosition
LENGTH = 4096


def copied(source, *params, position=P.VECIN, outwards=False, soc=V220):
    """The destination, which starts as 101s, after one copy; and the kinds of the findings."""
    source, result = np.resize(source, LENGTH), np.full(LENGTH, 101, source.dtype)

    def body(source_gm, result_gm):
        local = asc.LocalTensor(source_gm.dtype, position, 0, LENGTH)
        asc.data_copy(local, source_gm if outwards else result_gm, LENGTH)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if outwards:
            asc.data_copy(result_gm, local, *params)
        else:
            asc.data_copy(local, source_gm, *params)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(result_gm, local, LENGTH)

    mode = KernelMode.AIC_ONLY if position is P.A1 else KernelMode.AIV_ONLY
    return result, kinds(run_plain(body, source, result, soc=soc, mode=mode))


@given(
    st.sampled_from([np.int8, np.float16, np.float32]),
    st.integers(0, 2),
    st.integers(0, 5),
    st.integers(0, 40),
    st.integers(1, 2),
)
def test_nd_to_nz_against_a_loop(dtype, matrices, rows, columns, row_stride):
    source = noise(LENGTH, dtype, -100, 100)
    c0 = 32 // source.itemsize
    expected = np.full(LENGTH, 101, dtype)
    for i, row, column in product(range(matrices), range(rows), range(columns + -columns % c0)):
        block = i * 60 + column // c0 * 11 + row * row_stride
        value = source[i * 301 + row * 43 + column] if column < columns else 0
        expected[block * c0 + column % c0] = value
    params = asc.Nd2NzParams(matrices, rows, columns, 301, 43, 11, row_stride, 60 * c0)
    actual, found = copied(source, params, position=P.A1)
    np.testing.assert_array_equal(actual, expected)
    assert found == []


@pytest.mark.parametrize(("dtype", "findings"), [(np.float16, []), (np.float32, ["not-portable"])])
def test_nd_to_nz_in_ub(dtype, findings):
    source = noise((4, 32), dtype)
    actual, found = copied(source, asc.Nd2NzParams(1, 4, 32, 0, 32, 4, 1, 0))
    expected = source.reshape(4, -1, 32 // source.itemsize).swapaxes(0, 1)
    np.testing.assert_array_equal(actual[:128], expected.ravel())
    assert found == findings


@given(
    st.sampled_from([np.float16, np.int32]),
    st.integers(0, 2),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from([V200, V220]),
)
def test_nz_to_nd_against_a_loop(dtype, matrices, rows, strips, soc):
    source, expected = noise(LENGTH, dtype, -100, 100), np.full(LENGTH, 101, dtype)
    for i, row, column in product(range(matrices), range(rows), range(16 * strips)):
        value = source[i * 768 + (column // 16 * 5 + row) * 16 + column % 16]
        expected[i * 48 + row * 160 + column] = value
    params = asc.Nz2NdParamsFull(matrices, rows, 16 * strips, 3, 5, 160, 48)
    actual, found = copied(source, params, outwards=True, soc=soc)
    np.testing.assert_array_equal(actual, expected)
    assert found == []


SPREAD = [asc.SliceInfo(16, 70, 7, 3, 87), asc.SliceInfo(0, 2, 1, 1, 3)]
PACKED = [asc.SliceInfo(0, 47, 0, 3, 48), asc.SliceInfo(0, 1, 0, 1, 2)]


def test_slices_of_the_reference_page_in_and_out():
    source = noise(LENGTH, np.float32)
    places = np.arange(3 * 87).reshape(3, 87)[::2, np.r_[16:40, 47:71]].ravel()
    actual, found = copied(source, PACKED, SPREAD, 2)
    np.testing.assert_array_equal(actual[:97], [*source[places], 101])
    expected = np.full(LENGTH, 101, np.float32)
    expected[places] = source[:96]
    actual, more = copied(source, SPREAD, PACKED, 2, outwards=True)
    np.testing.assert_array_equal(actual, expected)
    assert found + more == []


@pytest.mark.parametrize(
    ("params", "options", "kind"),
    [
        ((asc.Nd2NzParams(1, 4, 16, 0, 16, 4, 1, 0),), {"soc": V100}, "unsupported"),
        ((asc.Nd2NzParams(4096, 1, 16, 0, 16, 4, 1, 0),), {}, "bad-parameter"),
        ((asc.Nd2NzParams(1, 4, 32, 0, 32, 2, 1, 0),), {"position": P.A1}, "not-portable"),
        (
            (asc.Nz2NdParamsFull(1, 4, 24, 1, 4, 32, 1),),
            {"outwards": True, "soc": V200},
            "bad-parameter",
        ),
        ((asc.Nz2NdParamsFull(2, 4, 16, 0, 4, 16, 64),), {"outwards": True}, "not-portable"),
        ((asc.Nd2NzParams(1, 4, 16, 0, 0, 4, 1, 0),), {"position": P.A1}, "not-portable"),
        ((PACKED, SPREAD, 3), {}, "bad-parameter"),
        ((PACKED, SPREAD, 2), {}, "bad-parameter"),
    ],
)
def test_faulty_copies(params, options, kind):
    assert copied(noise(LENGTH, np.float16), *params, **options)[1] == [kind]


@pytest.mark.parametrize(
    "call",
    [
        lambda dst, src, nz: asc.data_copy(dst, src, 256),
        asc.data_copy,
        lambda dst, src, nz: asc.data_copy_pad(dst, src, asc.DataCopyExtParams(1, 512), nz),
    ],
)
def test_ub_to_l1_by_message_is_refused(call):
    def body():
        dst, src = (asc.LocalTensor(asc.float16, at, 0, 256) for at in (P.A1, P.VECIN))
        call(dst, src, asc.Nd2NzParams(1, 16, 16, 0, 16, 16, 1, 0))

    found = run_plain(body, mode=KernelMode.MIX_AIC_1_1)
    assert ["register_matmul" in each.message for each in found] == [True]


@pytest.mark.parametrize(("guarded", "expected"), [(True, []), (False, ["bad-parameter"])])
@pytest.mark.parametrize("extent", [256, asc.Nd2NzParams(1, 16, 16, 0, 16, 16, 1, 0)])
def test_a_vector_core_does_not_skip_a_copy_into_l1(extent, guarded, expected):
    def body(source):
        if asc.ascend_is_aic() or not guarded:
            asc.data_copy(asc.LocalTensor(asc.float16, P.A1, 0, 256), source, extent)

    assert (
        kinds(run_plain(body, np.zeros(256, np.float16), mode=KernelMode.MIX_AIC_1_2)) == expected
    )


def test_a_narrow_last_column_arrives_on_v220():
    source = noise(LENGTH, np.float16)
    actual, found = copied(source, asc.Nz2NdParamsFull(1, 4, 24, 1, 4, 32, 1), outwards=True)
    columns = source[:128].reshape(2, 4, 16)
    rows = np.hstack([columns[0], columns[1, :, :8], np.full((4, 8), 101)])
    np.testing.assert_array_equal(actual[:128], rows.ravel())
    assert found == ["not-portable"]


@pytest.mark.parametrize(("soc", "expected"), [(V220, []), (V200, ["not-portable"])])
@pytest.mark.parametrize("extent", [0, asc.DataCopyParams(0, 1, 0, 0)])
def test_only_v220_promises_to_skip_an_empty_copy(extent, soc, expected):
    assert copied(noise(LENGTH, np.float16), extent, soc=soc)[1] == expected


@pytest.mark.parametrize(
    ("soc", "pieces", "expected"), [(V220, 3, []), (V200, 2, []), (V200, 3, ["not-portable"])]
)
def test_slices_with_an_uneven_gap(soc, pieces, expected):
    packed, spread = (
        [asc.SliceInfo(0, pieces * (16 + gap) - gap - 1, gap, 1, 64)] for gap in (0, 3)
    )
    assert copied(noise(LENGTH, np.float16), packed, spread, 1, soc=soc)[1] == expected


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [(0, 1535, []), (0, 1536, ["bad-parameter"]), (1, 1, ["not-portable"])],
)
def test_how_many_rows_a_slice_may_have(first, last, expected):
    def body(source):
        axes = [asc.SliceInfo(0, 15, 0, 1, 16), asc.SliceInfo(first, last, 0, 1, 2048)]
        asc.data_copy(asc.LocalTensor(asc.float16, P.VECIN, 0, 2048 * 16), source, axes, axes, 2)

    assert kinds(run_plain(body, np.zeros(2048 * 16, np.float16))) == expected


def around_a_copy_to_nz(before, after, soc=V200, position=P.A1):
    def body(source, result):
        state = before()
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        params = asc.Nd2NzParams(1, 1, 16, 0, 16, 16, 1, 0)
        asc.data_copy(asc.LocalTensor(asc.float16, position, 0, 256), source, params)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        after(state, result)

    found = run_plain(body, *np.zeros((2, 256), np.float16), soc=soc)
    return [f"{each.severity} {each.kind}" for each in found]


@pytest.mark.parametrize(
    ("kib", "position", "expected"),
    [
        (247, P.A1, []),
        (248, P.A1, ["error capacity"]),
        (252, P.A1, ["error capacity"]),
        (254, P.A1, ["warning capacity"]),
        (248, P.VECIN, ["warning capacity"]),
    ],
)
def test_the_routine_for_nz_works_in_the_top_of_ub(kib, position, expected):
    def fill():
        asc.duplicate(kept := asc.LocalTensor(asc.float16, P.VECCALC, kib * 1024, 128), 1.0, 128)
        return kept

    def store(kept, result):
        asc.data_copy(result, kept, 128)

    assert around_a_copy_to_nz(fill, store, position=position) == expected


@pytest.mark.parametrize(("flag", "expected"), [(1, []), (0, ["error flag-misuse"])])
def test_the_routine_for_nz_takes_a_free_event_id(flag, expected):
    event = asc.HardEvent.V_MTE3
    steps = lambda: asc.set_flag(event, flag), lambda *_: asc.wait_flag(event, flag)
    assert around_a_copy_to_nz(*steps) == expected


@pytest.mark.parametrize("again", [True, False])
def test_the_routine_for_nz_replaces_the_mask(again):
    def narrow():
        asc.set_vector_mask(64, dtype=asc.float16, mode=asc.MaskMode.NORMAL)

    def fill(_, result):
        if again:
            narrow()
        tile = asc.LocalTensor(asc.float16, P.VECCALC, 0, 128)
        asc.duplicate(tile, 1.0, 64, 1, 1, 8, is_set_mask=False)
        asc.reset_mask()

    assert around_a_copy_to_nz(narrow, fill) == ["error leak"] * (not again)
