"""The order that a Matmul gives its caller, and the mistakes that it names."""

import numpy as np
import pytest
from kernel_kit import V200, kinds
from matmul_kit import (
    CUBE,
    MIXED,
    P,
    all_at_once,
    local,
    operands,
    run,
    settle,
    store,
    tile_by_tile,
    tiling,
)

from npucore import asc
from npucore.contract.hardware import KernelMode

IN_UB = {"position": P.VECCALC}


def found(body, plan=None, **options):
    a, b, c, _ = operands(16, 16, 16)
    return sorted(set(kinds(run(body, plan or tiling(16, 16, 16), a, b, c, **options))))


@pytest.mark.parametrize(
    ("sync", "wait", "expected"), [(True, False, []), (False, True, []), (False, False, ["race"])]
)
def test_c_is_ready_only_after_the_reply(sync, wait, expected):
    def body(matmul, a, b, c):
        matmul.iterate_all(c, sync=sync, wait_iterate_all=not sync)
        if wait:
            matmul.wait_iterate_all()
        asc.data_copy(local(asc.float32, 256), c, 256)

    assert found(body) == expected


def test_a_barrier_does_not_wait_for_the_cube_core():
    def body(matmul, a, b, c):
        matmul.iterate_all(c, sync=False)
        settle()
        asc.data_copy(local(asc.float32, 256), c, 256)

    assert found(body) == ["race"]


@pytest.mark.parametrize(("sync", "expected"), [(True, []), (False, ["race"])])
def test_a_is_in_use_until_the_reply(sync, expected):
    def body(matmul, a, b, c):
        fresh = local(asc.float16, 256)
        asc.duplicate(fresh, 9.0, 256)
        settle()
        matmul.iterate_all(c, sync=sync)
        asc.data_copy(a, fresh, 256)

    assert found(body) == expected


def test_a_request_follows_the_callers_stores():
    def body(matmul, a, b, c):
        fresh = local(asc.float16, 256)
        asc.duplicate(fresh, 9.0, 256)
        settle()
        asc.data_copy(a, fresh, 256)
        matmul.iterate_all(c)

    assert found(body) == []


@pytest.mark.parametrize(("guarded", "expected"), [(True, []), (False, ["race"])])
def test_a_tile_may_not_land_on_one_that_the_vector_unit_still_reads(guarded, expected):
    def body(matmul, a, b, c):
        tile, other = local(asc.float32, 256), local(asc.float32, 256, 1024)
        for _ in range(2):
            matmul.set_tensor_a(a)
            matmul.iterate_all(tile)
            asc.adds(other, tile, 1.0, 256)
            if guarded:
                settle()

    assert found(body, c=IN_UB) == expected


@pytest.mark.parametrize(("guarded", "expected"), [(True, []), (False, ["race"])])
def test_a_local_matmul_does_not_hold_up_the_callers_loads(guarded, expected):
    def body(matmul, a, b, c):
        matmul.iterate_all(c)
        if guarded:
            settle()
        asc.data_copy(asc.LocalTensor(asc.float32, P.A1, 0, 256), c, 256)

    assert found(body, mode=CUBE) == expected


@pytest.mark.parametrize("mode", [MIXED, CUBE])
def test_cores_that_split_k_add_atomically(mode):
    a, b, c, product = operands(16, 16, 16)

    def body(matmul, a, b, c):
        matmul.set_tensor_a(a[asc.get_block_idx() * 8 :])
        matmul.set_tensor_b(b[asc.get_block_idx() * 8 * 16 :])
        matmul.set_tail(tail_k=8)
        matmul.iterate_all(c, en_atomic=1)

    assert run(body, tiling(16, 16, 16), a, b, c, mode=mode, blocks=2) == []
    np.testing.assert_array_equal(c, product + 77)


@pytest.mark.parametrize(("column", "expected"), [(8, []), (7, ["race"])])
def test_only_the_tail_counts_as_written(column, expected):
    def body(matmul, a, b, c):
        matmul.set_tail(tail_n=8)
        matmul.iterate_all(c, sync=False)
        asc.data_copy(local(asc.float32, 8), c[column:], 8)

    assert found(body) == expected


def test_a_forgotten_tail_overruns():
    assert found(all_at_once, tiling(32, 16, 16)) == ["out-of-bounds"]


def test_a_tiling_too_big_for_l0():
    assert found(all_at_once, tiling(16, 16, 16, (256, 256, 16))) == ["capacity"]


def test_a_wait_for_no_reply_hangs():
    assert found(lambda matmul, *_: matmul.wait_iterate_all()) == ["deadlock"]


def test_a_kernel_with_no_cube_core_hangs():
    assert found(all_at_once, mode=KernelMode.AIV_ONLY) == ["deadlock"]


def test_a_type_that_the_generation_lacks():
    a, b, c, _ = operands(16, 16, 16, np.float32)
    findings = run(all_at_once, tiling(16, 16, 16), a, b, c, soc=V200, mode=CUBE)
    assert kinds(findings) == ["unsupported"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda mm, a, b, c: mm.set_tensor_a(a, True), "is_trans=false"),
        (lambda mm, a, b, c: mm.set_tensor_a(c), "is given float32"),
        (lambda mm, a, b, c: mm.get_tensor_c(c), "no tile"),
        (lambda mm, a, b, c: mm.set_bias(c), "is_bias=0"),
        (lambda mm, a, b, c: next(mm.iterate(sync=False)), "nowhere"),
        (lambda mm, a, b, c: mm.iterate_batch(c, 2, 3, False), "must divide"),
        (lambda mm, a, b, c: mm.init(asc.adv.TCubeTiling()), "must be positive"),
        (lambda mm, a, b, c: (mm.set_org_shape(16, 16, 16), mm.iterate_all(c)), "discards"),
        (lambda mm, a, b, c: (mm.set_hf32(False), mm.iterate_all(c)), "discards"),
    ],
)
def test_a_mistake_is_named(body, words):
    finding, *others = run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3])
    assert all("discards the set_tensor_b" in other.message for other in others)
    assert words in finding.message


@pytest.mark.parametrize(
    ("name", "value", "body"),
    [
        ("enable_set_tail", False, lambda mm, *_: mm.set_tail(8)),
        ("enable_set_org_shape", False, lambda mm, *_: mm.set_org_shape(16, 16, 16)),
        ("enable_quant_vector", False, lambda mm, *_: mm.set_quant_scalar(1)),
        ("enable_get_tensor_c", False, tile_by_tile),
        ("iterate_mode", asc.IterateMode.ITERATE_MODE_BATCH, all_at_once),
        ("iterate_mode", asc.IterateMode.ITERATE_MODE_BATCH, tile_by_tile),
    ],
)
def test_a_call_that_the_config_leaves_out(name, value, body):
    config = asc.adv.MatmulConfig(**{name: value})
    findings = run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3], config=config)
    assert [f.kind for f in findings if name in f.message] == ["bad-parameter"]


@pytest.mark.parametrize(("rows", "expected"), [(5, []), (6, ["uninitialized"])])
@pytest.mark.parametrize("where", [{}, {"soc": V200, "mode": CUBE}])
def test_unwritten_rows_of_a_matter_only_if_their_products_are_stored(rows, expected, where):
    def body(matmul, a, b, c):
        left, result = local(asc.float16, 256), local(asc.float32, 256, 1024)
        store(left, a, 5 * 16)
        matmul.set_tensor_a(left)
        tile_by_tile(matmul, a, b, result)
        store(c, result, rows * 16)

    in_ub = {"position": asc.TPosition.VECCALC}
    found = run(body, tiling(16, 16, 16), *operands(16, 16, 16)[:3], a=in_ub, c=in_ub, **where)
    assert kinds(found) == expected
    for finding in found:
        assert "+160, which nothing has written" in finding.message
