import pytest
from kernel_kit import V100, V220, kinds, run_plain

from npucore import asc
from npucore.contract.hardware import KernelMode
from npucore.machine.core import current_core
from npucore.machine.scheduler import Wait


def identities(**launch):
    seen = []

    def body():
        calls = (asc.get_block_idx, asc.get_sub_block_idx, asc.get_task_ratio, asc.get_block_num)
        seen.append((current_core().name, *(int(call()) for call in calls)))

    assert run_plain(body, **launch) == []
    return seen


def test_block_indices_with_two_vector_cores_to_a_cube():
    assert identities(mode=KernelMode.MIX_AIC_1_2, blocks=2) == [
        ("AIC_0", 0, 0, 1, 2),
        ("AIV_0", 0, 0, 2, 2),
        ("AIV_1", 1, 1, 2, 2),
        ("AIC_1", 1, 0, 1, 2),
        ("AIV_2", 2, 0, 2, 2),
        ("AIV_3", 3, 1, 2, 2),
    ]


def test_surplus_blocks_each_run_once():
    assert [index for _, index, *_ in identities(blocks=100)] == list(range(100))


@pytest.mark.parametrize(("soc", "cores"), [(V100, 32), (V220, 48)])
def test_cores_can_meet_only_if_all_are_on_the_chip(soc, cores):
    def meeting(blocks):
        arrived = []

        def body():
            core = current_core()
            arrived.append(core)
            everyone = Wait("the others", lambda: len(arrived) == blocks, lambda: ("", ""))
            core.launch.scheduler.block(core, everyone)

        return run_plain(body, soc=soc, blocks=blocks)

    assert meeting(cores) == []
    findings = meeting(cores + 1)
    assert kinds(findings) == ["deadlock"]
    assert f"at most {cores} blocks" in findings[0].message
