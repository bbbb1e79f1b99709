"""The reference's constraints on a Matmul's tiling, types and order of calls."""

import numpy as np
import pytest
from kernel_kit import V200, findings_of
from matmul_kit import (
    CUBE,
    P,
    all_at_once,
    local,
    operands,
    run,
    store,
    tiling,
    verdicts,
)
from numpy.testing import assert_array_equal

from npucore import asc

CLEAN, WARNED = [], ["warning not-portable"]
WRONG, TOO_BIG = ["error bad-parameter"], ["error capacity"]
Config = asc.adv.MatmulConfig
MDL = {"config": Config(do_norm=False, do_multi_data_load=True)}
BASIC = {"config": Config(do_norm=False, do_basic_block=True)}
NZ = {"format": asc.CubeFormat.NZ}
IN_UB = {"position": P.VECCALC}
STEPS = {"step_k_a": 1, "step_k_b": 1}
WIDE = {"base_m": 256, "base_k": 128}


def layouts(a, b=None):
    names = {"a": a, "b": b or a, "c": "BNGS1S2" if a != "NORMAL" else a}
    return {name: {"layout": asc.LayoutMode[layout]} for name, layout in names.items()}


def judged(body=all_at_once, shape=(16, 16, 16), fields=None, dtypes=(), **options):
    a, b, c, _ = operands(*shape, *dtypes)
    return verdicts(run(body, tiling(*shape, **fields or {}), a, b, c, **options))


@pytest.mark.parametrize(
    ("shape", "fields", "options", "expected"),
    [
        ((16, 16, 16), {"depth_a1": 0}, {}, WRONG),
        ((16, 16, 16), {"step_n": 0}, {}, WRONG),
        ((16, 16, 16), {"is_bias": 2}, {}, WARNED),
        ((16, 16, 16), {"iterate_order": 2}, {}, WARNED),
        ((16, 16, 16), {"db_l0c": 3}, {}, WARNED),
        ((16, 16, 16), {"base_k": 24}, {}, WARNED),
        ((16, 16, 16), {"depth_a1": 2} | STEPS, {}, CLEAN),
        ((16, 16, 16), {"depth_a1": 3} | STEPS, {}, WARNED),
        # A block of 64 KiB fills L0A, and unset db fields make the library use two.
        ((16, 16, 256), WIDE | {"db_l0a": 1, "db_l0b": 1}, {}, CLEAN),
        ((16, 16, 256), WIDE | {"db_l0a": 2, "db_l0b": 1}, {}, WARNED),
        ((16, 16, 256), WIDE | {"db_l0a": 2, "db_l0b": 2}, {}, TOO_BIG),
        ((16, 16, 256), WIDE, {}, TOO_BIG),
        ((16, 16, 128), WIDE, {}, WARNED),
        # 1024 blocks of 512 bytes fill L1.
        ((16, 16, 16), {"depth_a1": 1023}, {}, CLEAN),
        ((16, 16, 16), {"depth_a1": 1024}, {}, TOO_BIG),
        ((16, 16, 16), {"depth_a1": 1023, "is_bias": 1}, {}, TOO_BIG),
        ((16, 16, 16), {"depth_b1": 1024}, {}, WARNED),
        ((16, 272, 16), {"base_n": 256, "is_bias": 1}, {}, CLEAN),
        ((16, 272, 16), {"base_n": 272, "is_bias": 1}, {}, TOO_BIG),
        ((16, 16, 16), {"k_a": 8}, {}, WARNED),
        ((16, 16, 16), STEPS, MDL, CLEAN),
        ((16, 16, 16), {}, MDL, WRONG),
        ((32, 16, 16), STEPS | {"step_m": 2, "depth_a1": 2}, MDL, CLEAN),
        ((32, 16, 32), STEPS | {"step_m": 2, "depth_a1": 2}, MDL, WRONG),
        ((16, 16, 96), {"step_k_a": 2, "depth_a1": 2, "step_k_b": 6, "depth_b1": 6}, MDL, CLEAN),
        ((16, 16, 96), {"step_k_a": 2, "depth_a1": 2, "step_k_b": 3, "depth_b1": 3}, MDL, WRONG),
        ((32, 16, 16), {}, BASIC, CLEAN),
        ((24, 16, 16), {}, BASIC, WRONG),
        ((16, 16, 16), {}, {"c": NZ}, CLEAN),
        ((8, 16, 16), {}, {"c": NZ}, WARNED),
        ((16, 16, 16), {}, {"config": Config(is_enable_channel_split=True)}, WARNED),
        (
            (16, 16, 16),
            {},
            {"config": Config(batch_mode=asc.BatchMode.BATCH_LARGE_THAN_L1)},
            WARNED,
        ),
        ((16, 16, 16), {}, layouts("NORMAL"), WRONG),
    ],
)
def test_a_tiling_made_by_hand(shape, fields, options, expected):
    assert judged(all_at_once, shape, fields, **options) == expected


@pytest.mark.parametrize(
    ("pitch", "checked", "expected"),
    [(65535, False, CLEAN), (65536, False, WRONG), (65536, True, CLEAN)],
)
def test_long_rows_need_intrinsics_check(pitch, checked, expected):
    a, (_, b, c, _) = np.zeros((2, pitch), np.float16), operands(2, 16, 16)
    config = Config(intrinsics_check=checked)
    assert (
        verdicts(run(all_at_once, tiling(2, 16, 16, k_a=pitch), a, b, c, config=config)) == expected
    )


@pytest.mark.parametrize(("dtype", "expected"), [(np.float16, CLEAN), (np.float32, WARNED)])
def test_is_trans_must_be_used_for_types_of_another_width(dtype, expected):
    def body(matmul, a, b, c):
        matmul.set_tensor_b(b, False)
        matmul.iterate_all(c)

    assert judged(body, dtypes=[dtype], b={"is_trans": True}) == expected


@pytest.mark.parametrize(
    ("out", "options", "expected"),
    [
        (np.int32, {}, CLEAN),
        (np.int32, {"a": {"is_trans": True}}, WRONG),
        (np.int8, {}, WRONG),
        (np.int8, {"config": Config(en_vec_nd2nz=True)}, CLEAN),
    ],
)
def test_int8_on_v200(out, options, expected):
    def body(matmul, a, b, c):
        matmul.set_quant_scalar(0x3F800000 | 1 << 46)
        matmul.iterate_all(c)

    assert (
        judged(body, (32, 32, 32), {"base_k": 32}, [np.int8, out], soc=V200, mode=CUBE, **options)
        == expected
    )


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("shape tail a b all", CLEAN),
        ("tail shape a b all", WRONG),
        ("a b end a b all", CLEAN),
        ("a b end all", WRONG),
        ("all tail a all", CLEAN),
        ("a b step tail get step", WRONG),
    ],
)
def test_settings_travel_only_with_new_operands(calls, expected):
    def body(matmul, a, b, c):
        steps = matmul.iterate()
        actions = {
            "shape": lambda: matmul.set_org_shape(48, 16, 16),
            "tail": lambda: matmul.set_tail(40),
            "a": lambda: matmul.set_tensor_a(a),
            "b": lambda: matmul.set_tensor_b(b),
            "all": lambda: matmul.iterate_all(c),
            "step": lambda: next(steps),
            "get": lambda: matmul.get_tensor_c(c),
            "end": matmul.end,
        }
        for call in calls.split():
            actions[call]()

    assert judged(body, (48, 16, 16)) == expected


@pytest.mark.parametrize(
    ("call", "missing_in"),
    [
        (lambda matmul, c: matmul.set_batch_num(1, 1), "mixed"),
        (lambda matmul, c: matmul.set_hf32(True), "mixed"),
        (lambda matmul, c: matmul.wait_get_tensor_c(), "cube"),
    ],
)
@pytest.mark.parametrize("kernel", ["mixed", "cube"])
def test_a_call_of_the_other_kind_of_kernel(call, missing_in, kernel):
    options = {"mode": CUBE} if kernel == "cube" else {}
    assert judged(lambda mm, a, b, c: call(mm, c), **options) == WARNED * (kernel == missing_in)


def test_a_vector_cores_own_hf32_mode_does_not_reach_the_cube():
    a, b = np.full((16, 16), 1 + 2**-15, np.float32), np.eye(16, dtype=np.float32)
    c = np.zeros_like(a)

    def body(matmul, a, b, c):
        asc.set_hf32_mode(True)
        matmul.iterate_all(c)

    run(body, tiling(16, 16, 16), a, b, c)
    assert_array_equal(c, a)


def batch_of(count, shape=(16, 16, 16), fields=None, **options):
    m, n, k = shape
    a, b = np.zeros((count, m, k), np.float16), np.zeros((count, k, n), np.float16)
    c, plan = np.zeros((count, m, n), np.float32), tiling(*shape, **fields or {})
    return verdicts(
        run(lambda mm, a, b, c: mm.iterate_batch(c, count, count, False), plan, a, b, c, **options)
    )


@pytest.mark.parametrize(
    ("count", "mode", "expected"),
    [
        (8, "BATCH_LESS_THAN_L1", CLEAN),
        (9, "BATCH_LESS_THAN_L1", TOO_BIG),
        (9, "BATCH_LARGE_THAN_L1", CLEAN),
    ],
)
def test_a_batch_must_fit_l1(count, mode, expected):
    config = Config(batch_mode=asc.BatchMode[mode])
    assert batch_of(count, (128, 128, 128), config=config, **layouts("NORMAL")) == expected


@pytest.mark.parametrize(("heads", "expected"), [(4, CLEAN), (2, WRONG)])
def test_a_batch_of_bsngd_stays_within_one_sequence(heads, expected):
    sizes = dict(zip("bsngd", (4 // heads, 16, heads, 1, 16), strict=True))
    fields = {f"{side}_layout_info_{axis}": size for side in "ab" for axis, size in sizes.items()}
    assert batch_of(4, fields=fields, **layouts("BSNGD")) == expected


def test_batches_have_one_layout_and_the_norm_template():
    assert batch_of(2, **layouts("BNGS1S2")) == CLEAN
    assert batch_of(2, **layouts("BNGS1S2", "NORMAL")) == WARNED
    assert batch_of(2, **layouts("BNGS1S2"), **MDL) == WRONG


def test_an_operand_in_ub_holds_only_this_cores_part():
    a, b, c, product = operands(16, 16, 16)

    def body(matmul, a, b, c):
        left = local(asc.float16, 256)
        store(left, a, 256)
        matmul.set_tensor_a(left)
        matmul.iterate_all(c)

    assert run(body, tiling(16, 16, 16, k_a=64), a, b, c, a=IN_UB) == []
    assert_array_equal(c, product)


def five_rows(matmul, a):
    left = local(asc.float16, 256)
    store(left, a, 5 * 16)
    matmul.set_tensor_a(left)


def asynchronous(matmul, result, spare):
    matmul.set_workspace(spare)
    for _ in matmul.iterate(sync=False):
        matmul.get_tensor_c(result, sync=False)


def batched(matmul, result, spare):
    matmul.iterate_batch(result, 1, 1, True)


@pytest.mark.parametrize(("rows", "expected"), [(5, CLEAN), (6, ["error uninitialized"])])
@pytest.mark.parametrize("multiply", [asynchronous, batched])
def test_products_of_unwritten_rows_may_be_dropped(multiply, rows, expected):
    def body(matmul, a, b, c, spare):
        five_rows(matmul, a)
        multiply(matmul, result := local(asc.float32, 256, 1024), spare)
        store(c, result, rows * 16)

    types = layouts("NORMAL") if multiply is batched else {"a": {}, "c": {}}
    types |= {name: types[name] | IN_UB for name in "ac"}
    arrays = *operands(16, 16, 16)[:3], np.zeros(256, np.float32)
    assert verdicts(run(body, tiling(16, 16, 16), *arrays, **types)) == expected


@pytest.mark.parametrize(("rows", "expected"), [(5, CLEAN), (6, ["error uninitialized"])])
def test_products_of_unwritten_rows_may_not_be_added_atomically(rows, expected):
    def body(matmul, a, b, c):
        five_rows(matmul, a)
        matmul.set_tail(rows)
        for _ in matmul.iterate():
            matmul.get_tensor_c(c, en_atomic=1)

    assert judged(body, a=IN_UB, c=IN_UB) == expected


@pytest.mark.parametrize(("rows", "expected"), [(5, CLEAN), (6, ["error uninitialized"])])
def test_products_of_unwritten_rows_may_stay_in_l0c(rows, expected):
    @asc.jit(matmul_cube_only=True)
    def kernel(
        a: asc.GlobalAddress,
        b: asc.GlobalAddress,
        c: asc.GlobalAddress,
        plan: asc.adv.TCubeTiling,
        rows: int,
    ):
        a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
        a_gm.set_global_buffer(a)
        b_gm.set_global_buffer(b)
        c_gm.set_global_buffer(c)
        half = asc.adv.MatmulType(P.GM, asc.CubeFormat.ND, asc.float16)
        matmul = asc.adv.Matmul(
            half, half, asc.adv.MatmulType(P.CO1, asc.CubeFormat.NZ, asc.float32)
        )
        asc.adv.register_matmul(asc.TPipe(), asc.get_sys_workspace(), matmul, plan)
        start = asc.LocalTensor(asc.float16, P.A1, 4096, 80)
        asc.data_copy(start, b_gm, 80)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(a_gm, start, 80)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        matmul.set_tensor_a(a_gm)
        matmul.set_tensor_b(b_gm)
        sums = asc.LocalTensor(asc.float32, P.CO1, 0, 256)
        with matmul.iterate(local_c_matrix=sums):
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.fixpipe(c_gm, sums, asc.FixpipeParamsV220(16, rows, 16, 16))

    kernel.set_arg_info_list(a=("workspace", "output"))
    found = findings_of(lambda: kernel[1](*operands(16, 16, 16)[:3], tiling(16, 16, 16), rows))
    assert verdicts(found) == expected
