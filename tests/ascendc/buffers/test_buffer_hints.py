"""Hints for a queue in the wrong position, and for a tensor that is taken for a pointer."""

import numpy as np
import pytest
from kernel_kit import V100, V220, findings_of, kinds

from npucore import asc

P, F32 = asc.TPosition, asc.float32


@asc.jit
def double(x, y, inward: asc.ConstExpr, outward: asc.ConstExpr):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe, in_q, out_q = asc.TPipe(), asc.TQue(inward, 1), asc.TQue(outward, 1)
    pipe.init_buffer(in_q, 1, 32)
    pipe.init_buffer(out_q, 1, 32)
    for i in range(3):
        src = in_q.alloc_tensor(F32)
        asc.data_copy(src, x_gm[i * 8 :], 8)
        in_q.enque(src)
        src, dst = in_q.deque(F32), out_q.alloc_tensor(F32)
        asc.add(dst, src, src, 8)
        out_q.enque(dst)
        in_q.free_tensor(src)
        dst = out_q.deque(F32)
        asc.data_copy(y_gm[i * 8 :], dst, 8)
        out_q.free_tensor(dst)


@asc.jit
def forward(x, y, in_place: asc.ConstExpr):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    queue = asc.TQue(P.VECIN, 1)
    asc.TPipe().init_buffer(queue, 1, 32)
    tile = queue.alloc_tensor(F32)
    asc.data_copy(tile, x_gm, 8)
    queue.enque(tile)
    tile = queue.deque(F32)
    if in_place:
        asc.abs(tile, tile, 8)
    asc.data_copy(y_gm, tile, 8)
    queue.free_tensor(tile)


def run(kernel, *constants, soc=V220):
    x, y = np.arange(24, dtype=np.float32), np.zeros(24, np.float32)
    return findings_of(lambda: kernel[1](x, y, *constants), soc)


@pytest.mark.parametrize("soc", [V100, V220])
@pytest.mark.parametrize(
    ("inward", "outward", "queue", "fits"),
    [
        (P.VECIN, P.VECIN, "out_q", "VECOUT"),
        (P.VECIN, P.VECCALC, "out_q", "VECOUT"),
        (P.VECOUT, P.VECOUT, "in_q", "VECIN"),
        (P.VECCALC, P.VECOUT, "in_q", "VECIN"),
    ],
)
def test_a_queue_in_the_wrong_position_is_told_the_right_one(inward, outward, queue, fits, soc):
    found = run(double, inward, outward, soc=soc)
    assert set(kinds(found)) == {"race"}
    for finding in found:
        assert finding.hint.startswith(f"{queue} is in the wrong position")
        assert finding.hint.endswith(f"make it a TQue at {fits}")
    assert run(double, P.VECIN, P.VECOUT, soc=soc) == []


def test_a_queue_between_two_copies_is_told_to_bind():
    (finding,) = run(forward, False)
    assert "make it a TQueBind from VECIN to VECOUT" in finding.hint
    # pyasc cannot give a TQueBind its buffers, so the hint needs a way without one.
    assert "Or keep this queue, and have V pass the data on" in finding.hint


def test_work_in_place_does_not_make_the_position_wrong():
    hints = {finding.locations[0].pipe: finding.hint for finding in run(forward, True)}
    assert "wrong position" not in hints["V"]
    assert all("a TQue at VECOUT" in hint for hint in hints.values())


def shifted(tensor):
    tensor += 8


@pytest.mark.parametrize("local", [True, False])
@pytest.mark.parametrize(
    "habit",
    [
        lambda t: t + 8,
        lambda t: 8 + t,
        lambda t: t - 8,
        shifted,
        lambda t: t + asc.number(8, asc.int32),
        lambda t: asc.number(8, asc.int64) + t,
        lambda t: np.int64(8) + t,
    ],
)
def test_pointer_arithmetic_is_told_to_slice(habit, local):
    @asc.jit
    def kernel(x):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x)
        habit(asc.LocalTensor(F32, P.VECIN, 0, 64) if local else gm)

    with pytest.raises(TypeError, match=r"slice it .* tensor\[(8|offset):\]"):
        kernel[1](np.zeros(64, np.float32))


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (lambda x, t: t + t, "asc.add"),
        (lambda x, t: t + 1.5, "asc.adds"),
        (lambda x, t: 8 + x, "address first"),
        (lambda x, t: x - 8, "address first"),
    ],
)
def test_other_sums_keep_their_advice(habit, advice):
    @asc.jit
    def kernel(x):
        habit(x, asc.LocalTensor(F32, P.VECIN, 0, 64))

    with pytest.raises(TypeError, match=advice):
        kernel[1](np.zeros(64, np.float32))
