import pytest
from npucore_v220 import backend

from npucore.backend import KernelMode, Pipe, Position, SaturationMode, Space

SOC = next(soc for soc in backend.npucore_socs() if soc.name == "Ascend910B3")


@pytest.mark.parametrize(
    ("mode", "slots", "resident"),
    [
        (KernelMode.AIV_ONLY, [("AIV", 0, 1)], 40),
        (KernelMode.MIX_AIV_1_0, [("AIV", 0, 1)], 40),
        (KernelMode.AIC_ONLY, [("AIC", 0, 1)], 20),
        (KernelMode.MIX_AIC_1_0, [("AIC", 0, 1)], 20),
        (KernelMode.MIX_AIC_1_1, [("AIC", 0, 1), ("AIV", 0, 1)], 20),
        (KernelMode.MIX_AIC_1_2, [("AIC", 0, 1), ("AIV", 0, 2), ("AIV", 1, 2)], 20),
    ],
)
def test_the_cores_of_each_mode(mode, slots, resident):
    plan = backend.npucore_plan_cores(SOC, mode, 1)
    assert [(slot.kind.name, slot.sub_block, slot.task_ratio) for slot in plan.slots] == slots
    assert plan.resident_blocks == resident


def test_cube_results_leave_through_the_fixpipe():
    memory = backend.npucore_memory_map(SOC)
    assert memory.positions[Position.CO2] is Space.GM
    assert memory.paths[Space.L0C, Space.GM] is Pipe.FIX
    assert memory.queue_events[Position.CO1] == (Pipe.M, Pipe.FIX)
    assert (Space.L0C, Space.UB) not in memory.paths


def test_saturation_is_off_at_first_and_spares_float32():
    saturation = backend.npucore_core_rules(SOC).saturation
    assert next(iter(saturation)) is SaturationMode.INF_NAN
    assert saturation[SaturationMode.SATURATE] == {"float16", "bfloat16", "int16", "int32"}
