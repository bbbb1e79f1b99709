"""Registers and flags that the library uses for its own ends, and its limits on operands."""

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, in_ub, kinds, lines, marked, run_plain

from npucore import asc
from npucore.asc import adv
from npucore.support.errors import NotModelledError

F16, F32, I32, U8, U32 = asc.float16, asc.float32, asc.int32, asc.uint8, asc.uint32
SCALAR, TENSOR = asc.SelMode.VSEL_TENSOR_SCALAR_MODE, asc.SelMode.VSEL_TENSOR_TENSOR_MODE
BINARY, ERROR = asc.BinaryRepeatParams, ["bad-parameter"]


class Memory:
    """Five tensors of 32 KiB, full of zeros."""

    def __init__(self):
        asc.init_soc_state()
        tensors = [asc.LocalTensor(F32, asc.TPosition.VECCALC, i << 15, 8192) for i in range(5)]
        for tensor in tensors:
            asc.duplicate(tensor, 0.0, 8192)
        asc.reset_mask()
        self.a, self.b, self.c, self.d, self.e = tensors
        self.bits, self.offsets = self.d.reinterpret_cast(U8), self.e.reinterpret_cast(U32)


def found(*steps, soc=V220):
    def body():
        memory = Memory()
        for step in steps:
            step(memory)
        asc.init_soc_state()

    return kinds(run_plain(body, soc=soc))


def as_type(tensor, dtype):
    return tensor.reinterpret_cast(dtype)


def ten_lanes(_):
    asc.set_vector_mask(10, dtype=F32, mode=asc.MaskMode.NORMAL)


def counter_mode(_):
    asc.set_mask_count()
    asc.set_vector_mask(200, dtype=F32, mode=asc.MaskMode.COUNTER)


def with_no_mask(m):
    asc.add(m.a, m.a, m.b, 0, 1, BINARY(), is_set_mask=False)


def gather_mask(m):
    asc.gather_mask(m.a, m.b, 1, False, 0, asc.GatherMaskParams())


def extract(m):
    adv.extract(m.a, m.offsets, m.b, 1)


RESET_THE_MASK = [lambda m: asc.abs(m.a, m.a, 8), lambda m: adv.tanh(m.a, m.b, 8)]
LEAVE_A_MASK = [
    lambda m: asc.reduce_max(m.a, m.b, m.c, 256),
    lambda m: asc.gather(m.a, m.b, m.offsets, 0, 8),
    gather_mask,
    extract,
]


@pytest.mark.parametrize("call", RESET_THE_MASK + LEAVE_A_MASK)
def test_a_mask_that_the_library_has_replaced(call):
    assert found(ten_lanes, call, with_no_mask) == ["leak"]
    assert found(call, ten_lanes, with_no_mask) == []
    assert found(ten_lanes, call, lambda _: asc.reset_mask(), with_no_mask) == []
    assert found(call, with_no_mask) == ["leak"] * (call in LEAVE_A_MASK)


@pytest.mark.parametrize("call", [*RESET_THE_MASK, gather_mask])
def test_counter_mode_that_the_library_has_ended(call):
    assert found(counter_mode, call, with_no_mask) == ["leak"]
    assert found(counter_mode, call, counter_mode, with_no_mask) == []


def test_a_count_that_stays_in_the_mask_after_counter_mode():
    def normal_mode(_):
        asc.set_mask_norm()

    assert found(counter_mode, normal_mode, with_no_mask) == ["leak"]
    for repair in (ten_lanes, lambda _: asc.reset_mask(), counter_mode, *RESET_THE_MASK):
        assert found(counter_mode, normal_mode, repair, with_no_mask) == []


def test_a_comparison_in_counter_mode_runs_if_the_count_is_its_own():
    def compare(m, count):
        asc.set_mask_count()
        asc.set_vector_mask(128, dtype=F32, mode=asc.MaskMode.COUNTER)
        asc.compare_scalar(m.bits, m.a, 0.0, asc.CMPMODE.EQ, count)
        assert m.bits.get_value(15) == 0xFF

    assert found(lambda m: compare(m, 128)) == []
    with pytest.raises(NotModelledError, match="counter mode"):
        found(lambda m: compare(m, 192))


@asc.jit
def loses_its_mask():
    asc.init_soc_state()
    x = asc.LocalTensor(F32, asc.TPosition.VECCALC, 0, 512)
    asc.duplicate(x, 1.0, 512)
    asc.set_vector_mask(10, dtype=F32, mode=asc.MaskMode.NORMAL)  # here
    asc.reduce_min(x[256:], x, x[384:], count=256)  # here
    asc.abs(x, x, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)  # here


def test_the_finding_names_who_set_the_mask_and_who_changed_it():
    (finding,) = findings_of(loses_its_mask[1])
    assert lines(finding) == marked(loses_its_mask)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: asc.reduce_max(m.a, m.b, m.c, 256),
        lambda m: asc.gather(m.a, m.b, m.offsets, 0, 8),
        lambda m: asc.select(m.a, m.bits, m.b, 0.0, SCALAR, [64, 0], 1, BINARY()),
    ],
)
def test_routines_that_cannot_run_in_counter_mode(call):
    assert (found(counter_mode, call), found(call)) == (["leak"], [])


def test_calls_that_do_not_keep_the_mask_when_told_to():
    def select(mask):
        return lambda m: asc.select(m.a, m.bits, m.b, m.c, TENSOR, mask, 1, BINARY(), False)

    def add_deq_relu(m):
        asc.set_deq_scale(1.0)
        operands = as_type(m.a, F16), as_type(m.b, I32), as_type(m.c, I32)
        asc.add_deq_relu(*operands, 0, 1, BINARY(), is_set_mask=False)

    assert (found(select(0)), found(select(64))) == (ERROR, ["not-portable"])
    assert (found(add_deq_relu), found(add_deq_relu, soc=V200)) == (ERROR, [])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda m: asc.select(m.a, m.bits, m.b, 0.0, SCALAR, 64), ["uninitialized"]),
        (lambda m: adv.sign(m.a, m.b, 64), ["uninitialized"]),
        (lambda m: adv.tanh(m.a, m.b, 64), []),
    ],
)
def test_the_compare_register(call, expected):
    steps = (lambda m: asc.set_cmp_mask(m.bits), call, lambda m: asc.get_cmp_mask(m.bits))
    assert found(*steps) == expected


def test_counts_that_a_routine_overwrites():
    def remain(_):
        asc.get_gather_mask_remain_count()

    def merge(m):
        lists = asc.MrgSortSrcList(F32, m.b, m.c)
        asc.mrg_sort(m.a, lists, asc.MrgSort4Info([4, 4, 0, 0], True, 3))

    def sort(full):
        return lambda m: asc.sort(m.a, m.b, m.offsets, m.c, 2, full)

    assert found(gather_mask, extract, remain) == ["uninitialized"]
    assert found(extract, gather_mask, remain) == []
    assert found(merge, sort(True), lambda _: asc.get_mrg_sort_result()) == ERROR
    assert found(merge, sort(False), lambda _: asc.get_mrg_sort_result()) == []


def softmax_of_short_rows(m):
    m.a.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (4, 32))))
    adv.softmax(m.a, m.b, m.c, m.a, adv.SoftmaxTiling())


def spread_brcb(m):
    asc.brcb(m.a, m.b, 1, asc.BrcbRepeatParams(2, 16))


@pytest.mark.parametrize(
    ("call", "soc", "events"),
    [
        (lambda m: asc.reduce_sum(m.a, m.b, m.c, 64), V220, "V_S S_V S_MTE3"),
        (lambda m: adv.power(*(as_type(t, I32) for t in (m.a, m.b, m.c)), 8), V220, "V_S S_MTE3"),
        (spread_brcb, V200, "MTE2_S V_S MTE3_S S_V"),
        (softmax_of_short_rows, V200, "V_S"),
    ],
)
def test_flags_that_a_call_sets_for_itself(call, soc, events):
    def around_it(event, flag):
        steps = (lambda _: asc.set_flag(event, flag), call, lambda _: asc.wait_flag(event, flag))
        return found(*steps, soc=soc)

    for name in events.split():
        assert "flag-misuse" in around_it(asc.HardEvent[name], 0)
        assert around_it(asc.HardEvent[name], 1) == []


# Each call writes `shift` float32 elements into memory that it reads.
@pytest.mark.parametrize(
    ("call", "soc"),
    [
        (lambda m, shift: asc.whole_reduce_sum(m.a[shift:], m.a, 64, 2, 1, 1, 8), V220),
        (lambda m, shift: asc.block_reduce_max(m.a[shift:], m.a, 2, 64, 1, 1, 8), V220),
        (lambda m, shift: asc.reduce_max(m.b, m.a, m.a[shift:], 256), V220),
        (lambda m, shift: asc.reduce_max(m.a[shift:], m.a, m.b, 72), V220),
        (
            lambda m, shift: asc.compare(as_type(m.a[shift:], U8), m.a, m.b, asc.CMPMODE.LT, 128),
            V220,
        ),
        (lambda m, shift: asc.gather(m.e[shift:], m.a, m.offsets, 0, 128), V220),
        (lambda m, shift: asc.proposal_extract(m.a[2 * shift :], m.a, 2, 0), V200),
        (lambda m, shift: asc.select((m.d if shift else m.a), m.bits, m.b, m.c, TENSOR, 128), V220),
    ],
)
def test_a_result_may_trail_its_source_but_not_run_ahead(call, soc):
    assert found(lambda m: call(m, 0), soc=soc) == []
    assert found(lambda m: call(m, 64), soc=soc) == ERROR


@pytest.mark.parametrize(("repeats", "expected"), [(64, []), (65, ERROR)])
def test_reduce_sum_with_dst_at_the_start_of_its_work_buffer(repeats, expected):
    assert found(lambda m: asc.reduce_sum(m.a, m.b, m.a, 64, repeats, 8)) == expected


def test_a_total_under_an_empty_mask_does_nothing_on_v100():
    arrays = [np.ones(128, np.float16) for _ in range(3)]
    assert in_ub(lambda *tensors: asc.reduce_sum(*tensors, 0, 1, 8), *arrays, soc=V100) == []
    assert (arrays[0] == 1).all()


def test_operands_that_a_routine_needs_apart():
    def transpose(work):
        params = asc.TransposeParamsExt(1, 2, 4, 4, asc.TransposeType.TRANSPOSE_NCHW2NHWC)
        return lambda m: asc.transpose(m.a, m.b, as_type(getattr(m, work), U8), params)

    def sort_in_place(dtype):
        return lambda m: asc.sort(as_type(m.a, dtype), as_type(m.a, dtype), m.offsets, m.c, 1)

    assert (found(transpose("b")), found(transpose("c"))) == (ERROR, [])
    assert (found(lambda m: adv.extract(m.b, m.offsets, m.b, 1)), found(extract)) == (ERROR, [])
    assert (found(sort_in_place(F16), soc=V200), found(sort_in_place(F32), soc=V200)) == (ERROR, [])


@pytest.mark.parametrize(("address", "length", "expected"), [
    (65536, 8, []), (65536, 4, ERROR), (32768, 8, ["not-portable"]),
])  # fmt: skip
def test_the_weights_of_bilinear_interpolation(address, length, expected):
    def call(m):
        weights = asc.LocalTensor(F16, asc.TPosition.VECCALC, address, length)
        dst, src = as_type(m.a, F16), as_type(m.b, F16)
        asc.bilinear_interpolation(dst, src, m.offsets, weights, 128, 2, False, 1, 128, 2, m.bits)

    assert found(call) == expected


def test_the_operands_of_set_deq_scale():
    def table(start):
        info = asc.VdeqInfo([1.0] * 16, [0] * 16, [True] * 16)
        return lambda m: asc.set_deq_scale(as_type(m.a, asc.uint64)[start:], info)

    offsets = [
        found(lambda _, n=n: asc.set_deq_scale(1.0, n, True)) for n in (-257, -256, 255, 256)
    ]
    assert offsets == [ERROR, [], [], ERROR]
    assert (found(table(1)), found(table(4))) == (["misaligned"], [])


def test_brcb_with_block_stride_0():
    def call(m):
        asc.brcb(m.a, m.b, 1, asc.BrcbRepeatParams(0, 8))

    assert (found(call), found(call, soc=V200)) == (ERROR, ["not-portable"])
