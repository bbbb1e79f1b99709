from npucore_v200 import backend

from npucore.backend import KernelMode, Pipe, Position, Space

SOCS = {soc.name: soc for soc in backend.npucore_socs()}


def test_the_vector_only_cores_take_no_blocks():
    for name, cores in {"Ascend310P1": 10, "Ascend310P3": 8}.items():
        assert (
            backend.npucore_plan_cores(SOCS[name], KernelMode.AIV_ONLY, 1).resident_blocks == cores
        )


def test_cube_results_leave_through_the_vector_pipe():
    memory = backend.npucore_memory_map(SOCS["Ascend310P3"])
    assert memory.positions[Position.CO2] is Space.UB
    assert memory.paths[Space.L0C, Space.UB] is Pipe.V
    assert memory.queue_events[Position.CO1] == (Pipe.M, Pipe.V)
    assert (Space.L0C, Space.GM) not in memory.paths
