import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds, lines, marked, run_plain

from npucore import asc

E, P, F32 = asc.HardEvent, asc.TPosition, asc.float32


@asc.jit
def wait_before_set(x: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    tile = asc.LocalTensor(F32, P.VECIN, 0, 8)
    asc.wait_flag(E.MTE2_MTE3, 0)
    asc.data_copy(y_gm, tile, 8)
    asc.data_copy(tile, x_gm, 8)
    asc.set_flag(E.MTE2_MTE3, 0)


def test_a_wait_holds_only_its_pipe_so_the_store_runs_after_the_later_load():
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    assert findings_of(lambda: wait_before_set[1](x, y)) == []
    np.testing.assert_array_equal(y, x)


@asc.jit
def circular_wait():
    asc.wait_flag(E.MTE2_V, 0)  # here
    asc.set_flag(E.V_MTE2, 0)
    asc.wait_flag(E.V_MTE2, 0)
    asc.set_flag(E.MTE2_V, 0)  # here


def test_a_set_that_is_ordered_after_its_own_wait_is_a_deadlock():
    (finding,) = findings_of(circular_wait[1])
    assert finding.kind == "deadlock"
    assert lines(finding) == marked(circular_wait)


def test_a_wait_on_the_scalar_pipe_stops_the_kernel_at_once():
    reached = []

    def body():
        asc.wait_flag(E.V_S, 0)
        reached.append(True)

    assert kinds(run_plain(body)) == ["deadlock"]
    assert not reached


def test_a_scalar_read_behind_a_stalled_pipe_hangs_under_auto_sync():
    def body():
        tile = asc.LocalTensor(F32, P.VECIN, 0, 8)
        asc.wait_flag(E.MTE2_V, 0)
        asc.duplicate(tile, 1.0, 8)
        tile.get_value(0)
        asc.set_flag(E.MTE2_V, 0)

    assert kinds(run_plain(body)) == ["deadlock"]


def test_a_second_set_is_one_finding_with_no_follow_on_deadlock():
    def body():
        for call in (asc.set_flag, asc.set_flag, asc.wait_flag, asc.wait_flag):
            call(E.MTE2_V, 1)

    (finding,) = run_plain(body)
    assert (finding.kind, finding.vendor_code) == ("flag-misuse", "ErrorSync4")


def test_a_flag_left_set_counts_once_per_core():
    (finding,) = run_plain(lambda: asc.set_flag(E.V_MTE3, 0), blocks=5)
    assert (finding.kind, finding.count) == ("flag-misuse", 5)


@pytest.mark.parametrize(
    ("soc", "flag", "expected"),
    [
        (V100, 3, []),
        (V100, 4, ["flag-misuse"]),
        (V220, 5, []),
        (V200, 6, ["not-portable"]),
        (V220, 7, ["not-portable"]),
        (V220, 8, ["flag-misuse"]),
    ],
)
def test_the_range_of_ids_is_the_generations(soc, flag, expected):
    def body():
        asc.set_flag(E.MTE2_V, flag)
        asc.wait_flag(E.MTE2_V, flag)

    assert kinds(run_plain(body, soc=soc)) == expected


def test_a_vector_core_skips_the_cube_cores_flags():
    assert run_plain(lambda: asc.wait_flag(E.MTE1_M, 0)) == []


def test_an_event_that_the_soc_lacks_names_those_that_have_it():
    (finding,) = run_plain(lambda: asc.set_flag(E.M_FIX, 0), soc=V100)
    assert finding.kind == "unsupported"
    assert "Ascend910B1" in finding.message
