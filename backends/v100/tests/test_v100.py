from npucore_v100 import backend

from npucore.backend import KernelMode, SaturationMode

SOCS = {soc.name: soc for soc in backend.npucore_socs()}


def test_a_block_takes_one_unified_core():
    for name, cores in {"Ascend910A": 32, "Ascend910B": 30}.items():
        plan = backend.npucore_plan_cores(SOCS[name], KernelMode.AIC_ONLY, 1)
        assert ([slot.kind.name for slot in plan.slots], plan.resident_blocks) == (["CORE"], cores)


def test_there_are_no_mixed_blocks():
    for mode in (KernelMode.MIX_AIC_1_1, KernelMode.MIX_AIC_1_2):
        assert backend.npucore_plan_cores(SOCS["Ascend910A"], mode, 1) is None


def test_four_event_ids_and_saturation_only():
    rules = backend.npucore_core_rules(SOCS["Ascend910A"])
    assert (rules.event_ids, list(rules.saturation)) == (4, [SaturationMode.SATURATE])
