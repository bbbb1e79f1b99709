import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds, lines, marked, run_plain

from npucore import asc
from npucore.asc.runtime.config import KernelType
from npucore.contract.hardware import KernelMode

P, E, F16, ALL = asc.TPosition, asc.HardEvent, asc.float16, asc.PipeID.PIPE_ALL
MIXED = KernelType.MIX_AIC_1_2


@asc.jit
def vector_work(gm):
    tile = asc.LocalTensor(F16, P.VECOUT, 0, 16)
    asc.duplicate(tile, 7.0, 16)  # here
    asc.pipe_barrier(ALL)
    asc.data_copy(gm[asc.get_block_idx() * 16 :], tile, 16)  # here


@asc.jit
def cube_work(gm):
    tile = asc.LocalTensor(F16, P.A1, 0, 256)
    asc.load_data(tile, gm[256:], asc.LoadData2DParams(0, 1, 1))  # here
    asc.pipe_barrier(ALL)
    asc.load_data(asc.LocalTensor(F16, P.A2, 0, 256), tile, asc.LoadData2DParams(0, 1, 1))  # here


@asc.jit
def sent(address, on_cube: asc.ConstExpr, on_vector: asc.ConstExpr):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(address)
    if asc.ascend_is_aic():
        on_cube(gm)
    if asc.ascend_is_aiv():
        on_vector(gm)


@asc.jit
def unguarded(address, first: asc.ConstExpr, second: asc.ConstExpr):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(address)
    first(gm)
    second(gm)


@asc.jit
def nothing(gm):
    pass


def run(kernel, *work, kernel_type, soc=V220):
    data = np.zeros(512, np.float16)
    return findings_of(lambda: kernel[2](data, *work, kernel_type=kernel_type), soc)


def errors_at(found):
    assert {(f.kind, f.severity) for f in found} == {("bad-parameter", "error")}
    return {finding.locations[0].line for finding in found}


@pytest.mark.parametrize("other", [nothing, None], ids=["all", "some"])
@pytest.mark.parametrize(
    ("work", "done", "kernel_type"),
    [(vector_work, cube_work, KernelType.AIC_ONLY), (cube_work, vector_work, KernelType.AIV_ONLY)],
)
def test_work_that_the_only_kind_of_core_skips(work, done, kernel_type, other):
    assert errors_at(run(unguarded, work, other or done, kernel_type=kernel_type)) == marked(work)
    assert run(unguarded, done, nothing, kernel_type=kernel_type) == []


@pytest.mark.parametrize("kernel_type", [MIXED, KernelType.MIX_AIC_1_1])
def test_a_guard_that_sends_work_to_the_wrong_cores(kernel_type):
    found = run(sent, vector_work, cube_work, kernel_type=kernel_type)
    assert errors_at(found) == marked(vector_work) | marked(cube_work)
    assert errors_at(run(sent, vector_work, nothing, kernel_type=kernel_type)) == marked(
        vector_work
    )
    assert run(sent, cube_work, vector_work, kernel_type=kernel_type) == []
    assert run(sent, vector_work, vector_work, kernel_type=kernel_type) == []
    assert run(unguarded, cube_work, vector_work, kernel_type=kernel_type) == []


@asc.jit
def on_second_vector_core(gm):
    if asc.get_sub_block_idx() == 1:
        cube_work(gm)


def test_without_a_guard_it_is_an_error_only_if_nothing_else_is_done():
    found = run(unguarded, vector_work, on_second_vector_core, kernel_type=MIXED)
    assert kinds(found) == ["not-portable"] * 2
    found = run(unguarded, nothing, on_second_vector_core, kernel_type=MIXED)
    assert errors_at(found) == marked(cube_work)


@asc.jit
def if_ub_holds_zero(gm):
    tile = asc.LocalTensor(asc.int32, P.VECIN, 0, 8)
    tile.set_value(0, 1)
    if tile.get_value(0) == 0:
        vector_work(gm)


def test_a_cube_core_that_a_skipped_read_leads_astray_is_no_fault():
    assert run(sent, if_ub_holds_zero, if_ub_holds_zero, kernel_type=MIXED) == []


@pytest.mark.parametrize(("stored", "expected"), [(1e10, []), (0.0, ["overflow"])])
def test_only_a_core_that_has_read_the_value_warns_of_its_cast(stored, expected):
    @asc.jit
    def kernel(value):
        tile = asc.LocalTensor(asc.float32, P.VECIN, 0, 8)
        tile.set_value(0, value)
        asc.scalar_cast(1e10 - tile.get_value(0), asc.int32, asc.RoundMode.CAST_RINT)

    found = findings_of(lambda: kernel[1](stored, kernel_type=MIXED), V220)
    assert kinds(found) == expected


def test_a_skipped_setting_is_a_warning():
    assert kinds(run_plain(asc.reset_mask, mode=KernelMode.AIC_ONLY)) == ["not-portable"]


@asc.jit
def only_on_cube(address):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(address)
    if asc.ascend_is_aic():  # here
        cube_work(gm)


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_a_guard_that_no_core_passes(soc):
    found = run(only_on_cube, kernel_type=KernelType.AIV_ONLY, soc=soc)
    assert errors_at(found) == marked(only_on_cube)


@pytest.mark.parametrize("kernel_type", [KernelType.AIC_ONLY, MIXED])
def test_a_guard_that_some_core_passes(kernel_type):
    assert run(only_on_cube, kernel_type=kernel_type) == []
    assert run(sent, cube_work, nothing, kernel_type=KernelType.AIV_ONLY) == []


@asc.jit
def in_a_conjunction(gm):
    if asc.get_block_idx() == 0 and asc.ascend_is_aiv():  # here
        vector_work(gm)


@asc.jit
def in_a_variable(gm):
    cube = asc.ascend_is_aic()  # here
    if cube == 0:
        vector_work(gm)


@asc.jit
def after_reading_a_size(gm):
    asc.set_atomic_none()
    size = gm.get_value(511)
    if not (size > 1 or asc.ascend_is_aic()):  # here
        vector_work(gm)


@asc.jit
def by_a_return(gm):
    if asc.ascend_is_aic():  # here
        return
    vector_work(gm)


@pytest.mark.parametrize(
    "guarded", [in_a_conjunction, in_a_variable, after_reading_a_size, by_a_return]
)
def test_other_ways_to_write_a_guard(guarded):
    def errors(kernel_type):
        found = run(unguarded, guarded, nothing, kernel_type=kernel_type)
        return {f.locations[0].line for f in found if f.kind == "bad-parameter"}

    assert errors(KernelType.AIC_ONLY) == marked(guarded)
    assert errors(KernelType.AIV_ONLY) == set()


@asc.jit
def greets(gm):
    if asc.ascend_is_aic():
        asc.printf("a cube core\n")


def test_a_guarded_printf_is_no_work():
    assert run(unguarded, greets, nothing, kernel_type=KernelType.AIV_ONLY) == []


@asc.jit
def fence(pipe: asc.ConstExpr):
    asc.pipe_barrier(pipe)  # here


@pytest.mark.parametrize(
    ("pipe", "kernel_type", "soc", "expected"),
    [
        ("FIX", KernelType.AIV_ONLY, V220, ["not-portable"]),
        ("M", MIXED, V220, ["not-portable"]),
        ("MTE1", KernelType.AIV_ONLY, V220, ["not-portable"]),
        ("FIX", KernelType.AIC_ONLY, V220, []),
        ("V", KernelType.AIC_ONLY, V220, []),
        ("M", KernelType.AIV_ONLY, V200, []),
        ("FIX", KernelType.AIV_ONLY, V200, ["unsupported"]),
        ("FIX", KernelType.AIV_ONLY, V100, ["unsupported"]),
    ],
)
def test_a_barrier_on_a_pipe_that_the_core_lacks(pipe, kernel_type, soc, expected):
    found = findings_of(lambda: fence[1](asc.PipeID[f"PIPE_{pipe}"], kernel_type=kernel_type), soc)
    assert kinds(found) == expected
    assert all(lines(finding) == marked(fence) for finding in found)
