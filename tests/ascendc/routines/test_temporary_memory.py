"""What the routines of `asc.adv` need of a temp_buffer, or of the stack buffer."""

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, in_ub, kinds, lines, marked, run_plain

from npucore import asc
from npucore.asc import adv

F16, F32, U8, UB = asc.float16, asc.float32, asc.uint8, asc.TPosition.VECCALC
ERROR, WARNING = ["bad-parameter"], ["not-portable"]


def filled(address, dtype=F32, count=64):
    tensor = asc.LocalTensor(dtype, UB, address, count)
    asc.duplicate(tensor, 0.5, count)
    return tensor


def temp(size, address=65536):
    return asc.LocalTensor(U8, UB, address, size)


def store(out, tensor):
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(out, tensor, 8)


def softmax(dtype, buffer=None, width=64, tiling=None):
    x = filled(0, dtype, 4 * width)
    x.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (4, width))))
    sums, maxima = (filled(address, dtype) for address in (8192, 9216))
    adv.softmax(x, sums, maxima, x, tiling or adv.SoftmaxTiling(), buffer)


def rmsnorm(dtype, buffer=None, align=8):
    x, gamma = filled(0, dtype, 128), filled(8192, dtype)
    tiling = adv.RmsNormTiling(
        h_length=64, original_h_length=64, reciprocal_of_h_length=1 / 64,
        main_bs_length=2, main_bsh_length=128, main_bs_length_align=align, loop_round=1,
    )  # fmt: skip
    adv.rmsnorm(x, x, gamma, 0.25, tiling, buffer)


def unary(name, dtype, reuse=False):
    return lambda buffer: getattr(adv, name)(
        filled(0, dtype), filled(1024, dtype), 64, buffer, reuse
    )


def quant(buffer, count=64, config=None):
    dst = asc.LocalTensor(asc.int8, UB, 0, 512)
    adv.quant(dst, filled(1024, F16, 512), 1.0, 0.0, count, buffer, config=config)


# The first size is where the library's code divides by zero or overruns; the second its tiling's.
@pytest.mark.parametrize(
    ("call", "soc", "least", "advised"),
    [
        (unary("tanh", F32), V220, 128, 256),
        (unary("tanh", F16), V200, 256, 1024),
        (unary("sin", F32), V220, 384, 768),
        (unary("sin", F32, reuse=True), V220, 256, 512),
        (unary("lgamma", F16), V220, 1664, 6656),
        (unary("round", F32), V200, 128, 256),
        (quant, V100, 64, 512),
        (lambda buffer: softmax(F32, buffer), V220, 288, 544),
    ],
)
def test_the_least_size_of_a_temp_buffer(call, soc, least, advised):
    def found(size):
        return kinds(run_plain(lambda: call(temp(size)), soc=soc))

    assert [found(size) for size in (least - 32, least, advised - 32, advised)] == [
        ERROR, WARNING, WARNING, [],
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("call", "needed"),
    [
        (lambda buffer: rmsnorm(F32, buffer), 4 * (8 + 128)),
        (lambda buffer: rmsnorm(F16, buffer), 4 * (8 + 2 * 128)),
        (lambda buffer: softmax(F16, buffer), 4 * (64 + 16 + 64)),
    ],
)
def test_the_size_that_rows_need(call, needed):
    assert kinds(run_plain(lambda: call(temp(needed)))) == []
    assert kinds(run_plain(lambda: call(temp(needed - 32)))) == ERROR


def test_a_softmax_tiling_that_takes_more_rows_than_fit():
    tiling = adv.SoftmaxTiling(
        src_m=4, src_k=64, split_m=4, split_k=64, split_size=256, reduce_k=8, reduce_size=32,
        range_m=1,
    )  # fmt: skip
    assert kinds(run_plain(lambda: softmax(F32, temp(1024), tiling=tiling))) == []
    assert kinds(run_plain(lambda: softmax(F32, temp(992), tiling=tiling))) == ERROR


def test_rmsnorm_needs_room_for_its_factors():
    assert [kinds(run_plain(lambda a=a: rmsnorm(F32, align=a))) for a in (0, 2, 8)] == [
        ERROR, ERROR, [],
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["floor", "round", "log"])
def test_a_routine_that_is_one_instruction_ignores_its_buffer(name):
    def body(out):
        kept = filled(4096, count=8)
        unary(name, F32)(kept.reinterpret_cast(U8))
        store(out, kept)

    assert run_plain(body, np.zeros(8, np.float32)) == []


@pytest.mark.parametrize(
    ("name", "offset", "lost"),
    [
        *(("sin", offset, True) for offset in (0, 224, 1024, 2272)),
        *(("sin", offset, False) for offset in (256, 992, 2304)),
        ("asinh", 736, True),
        ("asinh", 768, False),
        ("sign", 3040, True),
    ],
)
def test_the_start_of_each_part_is_overwritten(name, offset, lost):
    def body(out):
        kept = filled(65536 + offset, count=8)
        unary(name, F32)(temp(3072))
        store(out, kept)

    assert kinds(run_plain(body, np.zeros(8, np.float32))) == ["uninitialized"] * lost


@pytest.mark.parametrize(("address", "expected"), [(1024, ERROR), (512, WARNING), (3072, [])])
def test_a_temp_buffer_that_reaches_over_an_operand(address, expected):
    def body():
        adv.sin(filled(8192), filled(address), 64, temp(3072, address=0))

    assert kinds(run_plain(body)) == expected


@pytest.mark.parametrize(("soc", "size"), [(V220, 192 * 1024 - 128), (V200, 256 * 1024)])
@pytest.mark.parametrize(
    ("call", "least"), [(unary("erf", F32), 384), (lambda _: rmsnorm(F32), 544)]
)
def test_the_stack_buffer_needs_room(soc, size, call, least):
    def errors(free):
        def body():
            asc.TPipe().init_buffer(asc.TBuf(UB), size - free)
            call(None)

        return [found.kind for found in run_plain(body, soc=soc) if found.severity == "error"]

    assert [errors(free) for free in (0, least - 32, least)] == [["capacity"], ["capacity"], []]


@asc.jit
def beside_the_pipe(out: asc.GlobalAddress, address: int, as_operand: asc.ConstExpr[bool]):
    out_gm = asc.GlobalTensor()
    out_gm.set_global_buffer(out)
    pipe, buffer = asc.TPipe(), asc.TBuf(UB)
    pipe.init_buffer(buffer, 4096)
    own = buffer.get(F32)
    kept = asc.LocalTensor(F32, UB, address, 64)  # here
    asc.duplicate(own, 1.0, 64)
    asc.duplicate(kept, 1.0, 64)
    dst = own[64:]
    if as_operand:
        dst = kept
    adv.tanh(dst, own, 64)  # here
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(out_gm, kept, 8)


@pytest.mark.parametrize("as_operand", [False, True])
def test_a_tensor_in_the_stack_buffer(as_operand):
    def found(address):
        return findings_of(lambda: beside_the_pipe[1](np.zeros(8, np.float32), address, as_operand))

    (finding,) = found(4096)
    assert (finding.kind, finding.severity) == ("capacity", "error")
    assert marked(beside_the_pipe) <= lines(finding)
    assert found(4096 + 256) == []


def test_routines_share_the_stack_buffer_without_a_barrier():
    def body():
        buffer = asc.TBuf(UB)
        asc.TPipe().init_buffer(buffer, 4096)
        x, y = buffer.get(asc.float32), buffer.get(asc.float32)[256:]
        asc.duplicate(x, 1.0, 512)
        asc.pipe_barrier(asc.PipeID.PIPE_V)
        adv.tanh(y, x, 64)
        adv.erf(x, y, 64)

    assert run_plain(body, auto_sync=False) == []


# The last step of acos reads its temporary memory for float16, and only dst for float32.
@pytest.mark.parametrize(
    ("dtype", "chained", "expected"),
    [(F32, False, []), (F32, True, ["race"]), (F16, False, ["race"])],
)
def test_a_routine_that_ends_without_a_barrier(dtype, chained, expected):
    def body():
        buffer = asc.TBuf(UB)
        asc.TPipe().init_buffer(buffer, 4096)
        x, y, z = (buffer.get(dtype)[start:] for start in (0, 256, 512))
        asc.duplicate(x, 0.9, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_V)
        adv.acos(y, x, 64)
        adv.acos(z, y if chained else x, 64)

    assert kinds(run_plain(body, auto_sync=False)) == expected


@pytest.mark.parametrize(
    ("name", "dtype", "reuse", "expected"),
    [
        ("tanh", np.float32, False, WARNING),
        ("sin", np.float32, False, WARNING),
        ("sin", np.float32, True, ERROR),
        ("frac", np.float16, False, WARNING),
        ("frac", np.float32, False, ERROR),
        ("sign", np.float16, False, ERROR),
        ("round", np.float32, False, []),
    ],
)
def test_work_in_place(name, dtype, reuse, expected):
    call, x, apart = getattr(adv, name), np.full(32, 1.25, dtype), np.zeros(32, dtype)
    assert in_ub(lambda y, x: call(y, x, 32), apart, x) == []
    assert kinds(in_ub(lambda x: call(x, x, 32, None, reuse), x)) == expected
    assert expected == ERROR or (x == apart).all()


def test_the_sizes_of_quant():
    def found(size, count=64, config=None):
        return kinds(run_plain(lambda: quant(temp(size), count, config)))

    assert found(512, count=48) == WARNING
    assert found(512, config=adv.QuantConfig(512, 0, 0, 512)) == []
    assert found(512, config=adv.QuantConfig(256, 0, 0, 1024)) == WARNING
    assert found(512, config=adv.QuantConfig(512, 0, 0, 1024)) == ERROR


def test_softmax_keeps_its_sums_apart_from_its_rows():
    def body():
        x = filled(0, count=256)
        x.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (4, 64))))
        adv.softmax(filled(4096, count=256), filled(8192), x[64:], x, adv.SoftmaxTiling())

    assert kinds(run_plain(body)) == ERROR


@pytest.mark.parametrize(
    ("soc", "exponent", "expected"), [(V200, 2**31, WARNING), (V200, 2**30, []), (V220, 2**31, [])]
)
def test_the_range_of_an_exponent(soc, exponent, expected):
    arrays = np.zeros(8, np.float32), np.ones(8, np.float32), np.full(8, exponent, np.float32)
    assert kinds(in_ub(adv.power, *arrays, soc=soc)) == expected


@pytest.mark.parametrize(
    ("name", "inside", "outside"), [("acos", -1, -1.5), ("asin", 1, 1.5), ("acosh", 1, 0.5)]
)
def test_the_domain_of_a_function(name, inside, outside):
    def found(value):
        arrays = np.zeros(8, np.float32), np.full(8, value, np.float32)
        return kinds(in_ub(getattr(adv, name), *arrays))

    assert (found(inside), found(outside)) == ([], WARNING)
