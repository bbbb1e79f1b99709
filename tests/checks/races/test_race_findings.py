"""What a race looks like to the author of a kernel, and which orderings count."""

import numpy as np
import pytest
from kernel_kit import findings_of, lines, marked

from npucore import asc
from npucore.device import Device

E, P, F32 = asc.HardEvent, asc.TPosition, asc.float32


@asc.jit
def order(event: asc.ConstExpr):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


@asc.jit
def fill(y: asc.GlobalAddress, ordered: asc.ConstExpr[bool]):
    y_gm = asc.GlobalTensor()
    y_gm.set_global_buffer(y + 64 * asc.get_block_idx())
    tile = asc.LocalTensor(F32, P.VECOUT, 0, 64)
    asc.duplicate(tile[16:], 1.0, 8)  # here
    asc.duplicate(tile, 2.0, 16)
    if ordered:
        order(E.V_MTE3)
    asc.data_copy(y_gm, tile[16:], 8)  # here


def test_a_race_names_both_lines_the_bytes_and_the_flag():
    (race,) = findings_of(lambda: fill[3](np.zeros(192, np.float32), False))
    first, second = sorted(marked(fill))
    assert (race.kind, race.vendor_code, race.count) == ("race", "ErrorSync2", 3)
    assert [(at.line, at.core, at.pipe) for at in race.locations] == [
        (first, "AIV_0", "V"),
        (second, "AIV_0", "MTE3"),
    ]
    assert all(text in race.message for text in ("+64 to ", "+96 ", "32 bytes of UB"))
    assert race.hint == f"add set_flag/wait_flag V_MTE3 between lines {first} and {second}"
    assert findings_of(lambda: fill[3](np.zeros(192, np.float32), True)) == []


def test_check_off_looks_for_no_race():
    with Device(check="off") as device:
        fill[1](np.zeros(64, np.float32), False)
    assert device.findings == []


@asc.jit
def refill(x: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    tile = asc.LocalTensor(F32, P.VECIN, 0, 8)
    for i in range(10):
        asc.data_copy(tile, x_gm[8 * i :], 8)  # here
        order(E.MTE2_MTE3)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
        asc.data_copy(y_gm[8 * i :], tile, 8)  # here


def test_a_race_between_iterations_is_one_finding_that_says_so():
    (race,) = findings_of(lambda: refill[1](*np.zeros((2, 80), np.float32)))
    assert (race.vendor_code, race.count, lines(race)) == ("ErrorSync1", 9, marked(refill))
    assert f"MTE3_MTE2 just before line {min(marked(refill))}" in race.hint
    assert "iteration" in race.hint


@asc.jit
def read_back(y: asc.GlobalAddress, peek_at: int):
    y_gm = asc.GlobalTensor()
    y_gm.set_global_buffer(y)
    out, back = asc.LocalTensor(F32, P.VECOUT, 0, 8), asc.LocalTensor(F32, P.VECIN, 32, 8)
    asc.duplicate(out, 1.0, 8)
    order(E.V_MTE3)
    asc.data_copy(y_gm[8:], out, 8)  # here
    y_gm.get_value(peek_at)
    asc.data_copy(back, y_gm[8:], 8)  # here


def test_a_race_in_global_memory_names_the_argument():
    (race,) = findings_of(lambda: read_back[1](np.zeros(16, np.float32), 7))
    assert lines(race) == marked(read_back)
    assert "y+32 to y+64" in race.message


def test_the_compilers_flag_before_a_scalar_read_orders_later_work_too():
    assert findings_of(lambda: read_back[1](np.zeros(16, np.float32), 8)) == []


@pytest.mark.parametrize("auto_sync", [True, False])
def test_vector_work_needs_a_barrier_only_without_auto_sync(auto_sync):
    @asc.jit(auto_sync=auto_sync)
    def twice():
        tile = asc.LocalTensor(F32, P.VECCALC, 0, 8)
        asc.duplicate(tile, 1.0, 8)
        asc.adds(tile, tile, 1.0, 8)

    hints = {race.hint.split()[1] for race in findings_of(twice[1])}
    assert hints == (set() if auto_sync else {"pipe_barrier(PIPE_V)"})
