import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220, in_ub, kinds, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode

P = asc.TPosition
TYPES = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"


def drain():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def through(count, *positions):
    def body(x, y):
        stops = [asc.LocalTensor(x.dtype, pos, 0, 256) for pos in positions]
        for source, target in zip([x, *stops], [*stops, y], strict=True):
            asc.data_copy(target, source, count)
            drain()

    return body


@pytest.mark.parametrize("dtype", [*TYPES.split(), ml_dtypes.bfloat16])
def test_every_bit_pattern_survives(dtype):
    x = np.random.default_rng(0).integers(0, 256, 256, np.uint8).view(dtype)
    y = np.zeros_like(x)
    assert run_plain(through(x.size, P.VECIN), x, y) == []
    assert y.tobytes() == x.tobytes()


@pytest.mark.parametrize(
    ("soc", "mode", "positions"),
    [
        (V220, KernelMode.AIC_ONLY, [P.A1]),
        (V100, KernelMode.AIV_ONLY, [P.A1, P.VECOUT]),
        (V200, KernelMode.AIV_ONLY, [P.VECIN, P.B1, P.VECOUT]),
    ],
)
def test_paths_through_l1(soc, mode, positions):
    x, y = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    assert run_plain(through(64, *positions), x, y, soc=soc, mode=mode) == []
    assert y.tolist() == x.tolist()


@pytest.mark.parametrize(
    ("soc", "dtype", "position", "kind"),
    [
        (V200, ml_dtypes.bfloat16, P.VECIN, "unsupported"),
        (V100, np.float16, P.A1, "unsupported"),
        (V100, np.float16, P.A2, "bad-parameter"),
    ],
)
def test_what_a_soc_cannot_copy(soc, dtype, position, kind):
    x = np.zeros(64, dtype)
    assert kinds(run_plain(through(64, position), x, x.copy(), soc=soc)) == [kind]


@pytest.mark.parametrize(
    ("count", "moved", "expected"),
    [
        (0, 0, set()),
        (7, 0, {"misaligned"}),
        (20, 16, {"misaligned"}),
        (-8, 0, {"bad-parameter"}),
        (65536 * 8, 0, {"bad-parameter"}),
    ],
)
def test_counts_that_are_no_whole_blocks(count, moved, expected):
    x, y = np.ones(32, np.float32), np.zeros(32, np.float32)
    assert set(kinds(run_plain(through(count, P.VECIN), x, y))) == expected
    assert y.tolist() == [1] * moved + [0] * (32 - moved)


@given(st.tuples(*[st.integers(0, 4)] * 4), st.sampled_from(["in", "out", "within"]))
def test_bursts_against_a_loop(fields, direction):
    count, length, src_gap, dst_gap = fields
    x, y = np.arange(512, dtype=np.int16), np.full(512, -1, np.int16)
    expected = y.copy()
    for burst in range(count):
        for i in range(length * 16):
            expected[burst * (length + dst_gap) * 16 + i] = x[burst * (length + src_gap) * 16 + i]

    def body(x_gm, y_gm):
        x_ub, y_ub = (asc.LocalTensor(asc.int16, P.VECIN, at, 512) for at in (0, 1024))
        asc.data_copy(x_ub, x_gm, 512)
        asc.data_copy(y_ub, y_gm, 512)
        drain()
        ends = {"in": (y_ub, x_gm), "out": (y_gm, x_ub), "within": (y_ub, x_ub)}[direction]
        asc.data_copy(*ends, repeat_params=asc.DataCopyParams(*fields))
        drain()
        if direction != "out":
            asc.data_copy(y_gm, y_ub, count=512)

    assert run_plain(body, x, y) == []
    assert y.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "fields", [(4096, 1, 0, 0), (1, 65536, 0, 0), (2, 1, -1, 0), (2, 1, 0, 65536)]
)
def test_fields_beyond_their_width(fields):
    x, y = np.ones(64, np.float32), np.zeros(64, np.float32)
    found = in_ub(lambda a, b: asc.data_copy(b, a, asc.DataCopyParams(*fields)), x, y)
    assert kinds(found) == ["bad-parameter"]
    assert not y.any()


def test_two_dtypes_are_refused():
    found = in_ub(lambda a, b: asc.data_copy(b, a, 16), np.ones(16, "f2"), np.ones(16, "f4"))
    assert kinds(found) == ["bad-parameter"]


def test_wrong_arguments_name_the_call():
    with pytest.raises(TypeError, match="data_copy"):
        asc.data_copy(np.zeros(8), np.zeros(8), 8)
