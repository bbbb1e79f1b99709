"""Arguments of an unusual class that pyasc 1.1.1 compiles. Each acts as the usual one does."""

from enum import IntEnum

import pytest
from call_kit import run


class Size(IntEnum):
    DEPTH = 2
    TILE = 64


def result_of(case, *, cube=False):
    """The bytes of the tensor `out` after a case, which must not raise."""
    kept = []
    names = {"Size": Size, "keep": lambda out: kept.append(out.dense(256).load().tobytes())}
    outcome = run(f"{case}; keep(out)", cube=cube, noisy=True, names=names)
    assert outcome.error is None
    return kept[0]


@pytest.mark.parametrize(
    ("case", "unusual", "usual"),
    [
        ("out = ub.f16; abs(out, ub.f16, {})", "Size.TILE", "64"),
        ("out = ub.f16; abs(out, ub.f16, [{}, 0], 1, UnaryRepeatParams())", "Size.TILE", "64"),
        ("out = ub.i16; adds(out, ub.i16, {}, 8)", "Size.TILE", "64"),
        ("out = ub.f16; data_copy(out, gm.f16, {})", "Size.TILE", "64"),
        ("out = ub.i32; cast(out, ub.f16, {}, 64)", "2", "RoundMode.CAST_FLOOR"),
        (
            "out = ub.i32; out.set_value(0, scalar_cast(1.5, int32, {}))",
            "2",
            "RoundMode.CAST_FLOOR",
        ),
    ],
)
def test_an_integer_and_an_enum_stand_for_each_other(case, unusual, usual):
    assert result_of(case.format(unusual)) == result_of(case.format(usual))


def test_a_queues_depth_may_be_an_enum():
    assert run("TQue(TPosition.VECIN, Size.DEPTH)", names={"Size": Size}).error is None


def test_one_of_pyascs_own_enums_is_no_count():
    error = run("abs(ub.f16, ub.f16, RoundMode.CAST_RINT)").error
    assert "count must be an integer, not RoundMode" in str(error)


@pytest.mark.parametrize("pads", ["array(uint8, [1, 0, 2, 0])", "np.array([1, 0, 2, 0])"])
def test_a_pad_list_may_be_an_array(pads):
    case = "out = a2.f16; load_data(out, a1.f16, LoadData3DParamsV2({}, 4, 4, 16, 16, 16))"
    listed, unpadded = (result_of(case.format(p), cube=True) for p in ([1, 0, 2, 0], [0] * 4))
    assert result_of(case.format(pads), cube=True) == listed != unpadded


def test_a_cross_core_flag_takes_the_number_of_a_pipe():
    case = "cross_core_set_flag(1, 0, PipeID.PIPE_MTE3.value); cross_core_wait_flag(1, 0, 0)"
    outcome = run(case)
    assert outcome.error is None
    assert {finding.kind for finding in outcome.findings} <= {"not-portable"}
