"""The forms that pyasc's Matmul and tilers accept, and what a wrong argument is told."""

import numpy as np
import pytest
from kernel_kit import kinds, run_plain
from matmul_kit import all_at_once, local, operands, run, tiling
from numpy.testing import assert_array_equal

from npucore import asc
from npucore.asc import adv
from npucore.asc.lib import host
from npucore.ascendc.matmul import config
from npucore.device import Device
from npucore.support.errors import NotModelledError, UsageError

HALF = adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.half)
HOST_HALF = (host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16)
HUGE = 2**31 - 1


def with_matmul(body, plan=None, **types):
    return run(body, plan or tiling(16, 16, 16), *operands(16, 16, 16)[:3], **types)


@pytest.fixture
def tiler():
    with Device("Ascend910B1"):
        return host.MultiCoreMatmulTiling(host.get_ascendc_platform())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mm, c: mm.set_tail("8"), "set_tail: tail_m must be an integer, not str"),
        (lambda mm, c: mm.set_tail(np.inf), "set_tail: tail_m must be an integer, not inf"),
        (lambda mm, c: mm.set_tail(1, 2**31), "set_tail: tail_n is 2147483648, which does not fit"),
        (lambda mm, c: mm.iterate_batch(c, 2, 2), "iterate_batch takes .*'en_sequential_write'"),
        (lambda mm, c: mm.set_workspace(0), "set_workspace: addr must be a GlobalTensor or"),
        (lambda mm, c: mm.set_tensor_a(2, True), "no form of set_tensor_a"),
        (lambda mm, c: adv.MatmulType(0, 5, asc.half), "format is 5, but a CubeFormat is ND, NZ"),
        # The order of pyasc's stub, which its implementation does not accept.
        (
            lambda mm, c: adv.get_matmul_api_tiling(adv.MatmulConfig(), 4096, *[HALF] * 4),
            "a_type must be a MatmulType, not 4096",
        ),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises((TypeError, UsageError), match=message):
        with_matmul(lambda mm, a, b, c: call(mm, c))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mm, c: mm.iterate_all(c, 4), "iterate_all has en_atomic 4"),
        (lambda mm, c: mm.iterate_all(c, wait_iterate_all=True), "only for asynchronous work"),
        (lambda mm, c: mm.iterate_all(local(asc.float32, 256), 0, False), "needs a GlobalTensor"),
        (lambda mm, c: mm.iterate_batch(c, 2, 2, True), "en_sequential_write for UB"),
        (lambda mm, c: mm.get_batch_tensor_c(local(asc.float32, 8), 1, 1), "only for asynchronous"),
        (lambda mm, c: mm.set_quant_vector(c), "a tensor of uint64, not of float32"),
    ],
)
def test_misuse_is_a_finding(call, message):
    (found,) = with_matmul(lambda mm, a, b, c: call(mm, c))
    assert found.kind == "bad-parameter"
    assert message in found.message


def test_a_ready_made_config_chooses_its_template_except_in_pyasc():
    assert config.get_mdl_config().template is config.Template.MDL
    assert config.get_basic_config(16, 16, 16).template is config.Template.BASIC_BLOCK
    assert config.get_normal_config().iterate_order is asc.IterateOrder.UNDEF
    made = adv.get_mdl_config(batch_loop=True, en_unit_flag=None)
    assert made == adv.MatmulConfig(is_n_batch=True, enable_ub_reuse=True)
    assert adv.get_normal_config().iterate_order is asc.IterateOrder.ORDER_M


def test_a_size_may_be_a_float_where_pyasc_casts_it():
    a, b, c, product = operands(16, 16, 16)
    untouched = c.copy()

    def body(mm, *tensors):
        mm.set_tail(17 / 2, 16 / 1)
        all_at_once(mm, *tensors)

    assert run(body, tiling(16, 16, 16), a, b, c) == []
    assert_array_equal(c, np.concatenate([product[:8], untouched[8:]]))


def test_a_config_is_checked_again_when_it_is_used():
    changed = adv.MatmulConfig()
    changed.basic_m = "16"
    with pytest.raises(TypeError, match="basic_m must be an integer, not str"):
        adv.Matmul(HALF, HALF, HALF, matmul_config=changed)


def test_a_result_that_pyasc_drops_is_not_portable():
    def body():
        fixed = adv.get_basic_config(16, 32, 48)
        assert adv.get_matmul_api_tiling(fixed, *[HALF] * 4, 4096).base_n == 32

    (found,) = run_plain(body)
    assert (found.kind, "returns None" in found.message) == ("not-portable", True)


def test_iterate_gives_a_matmul_iterator():
    def body(mm, a, b, c):
        tiles = mm.iterate()
        assert isinstance(tiles, adv.MatmulIterator)
        with tiles:
            pass

    with pytest.raises(NotModelledError, match=r"write `with matmul\.iterate\(\) as count:`"):
        with_matmul(body)


def test_sizes_far_beyond_the_arrays_end_the_launch():
    found = with_matmul(all_at_once, tiling(HUGE, 16, 16))
    assert kinds(found) == ["out-of-bounds"]
    assert f"iterate_all takes A as {HUGE} x 16 elements, but arg1 holds 256" in found[0].message


def test_a_tiler_takes_the_keywords_of_the_bindings(tiler):
    made = adv.TCubeTiling()
    assert tiler.set_sparse(is_sparce_in=True) == 0
    assert tiler.set_org_shape(org_m_in=16, org_n_in=32, org_k_in=np.int64(64)) == 0
    assert tiler.set_org_shape(16, 32, org_ka_in=48, org_kb_in=64) == 0
    tiler.set_matmul_config_params(
        schedule_type=host.ScheduleType.OUTER_PRODUCT, traverse=host.MatrixTraverse.FIRSTN
    )
    assert tiler.get_tiling(tiling=made) == 0
    assert (made.k_a, made.k_b, made.iterate_order) == (48, 64, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tiler: tiler.set_sparse(is_sparse_in=True), r"takes \(is_sparce_in="),
        (lambda tiler: tiler.set_matmul_config_params(mm_config_type_in=1), "no form"),
        (lambda tiler: tiler.set_org_shape(16, 16, org_ka_in=16), "no form"),
        (lambda tiler: tiler.set_traverse(1), "traverse must be a MatrixTraverse, not 1"),
        (lambda tiler: tiler.set_a_type(*HOST_HALF), "set_a_type takes .*missing .*is_trans"),
        (
            lambda tiler: tiler.set_c_type(asc.TPosition.GM, host.CubeFormat.ND, asc.half),
            "set_c_type: pos must be a TPosition, not another class of that name",
        ),
    ],
)
def test_a_tiler_refuses_what_the_bindings_refuse(tiler, call, message):
    with pytest.raises(TypeError, match=message):
        call(tiler)


def test_the_largest_request_is_tiled(tiler):
    made = adv.TCubeTiling()
    tiler.set_shape(HUGE, HUGE, HUGE)
    tiler.set_dim(HUGE)
    tiler.enable_multi_core_split_k(True)
    assert tiler.get_tiling(made) == 0
    assert 1 < made.used_core_num <= 4096
