"""Each rule that the machine enforces: its kind, its lines, and that its hint mends the kernel.

A kernel here takes `mended` and its opposite, since pyasc has no `not` for a constant.
It marks with `# here` every line that the finding must name.
"""

from dataclasses import replace

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds, lines, marked

from npucore import asc, platform
from npucore.machine.chip import Chip
from npucore.plugins import registry

E, P, F32 = asc.HardEvent, asc.TPosition, asc.float32
ALL, Flag = asc.PipeID.PIPE_ALL, asc.ConstExpr[bool]
BY_CODE, UNCODED = {}, []


def rule(kind, *codes):
    def register(body):
        case = (asc.jit(body), kind)
        BY_CODE.update(dict.fromkeys(codes, case))
        if not codes:
            UNCODED.append(pytest.param(*case, id=body.__name__))
        return case[0]

    return register


@asc.jit
def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def ones(address):
    tensor = asc.LocalTensor(F32, P.VECCALC, address, 128)
    asc.duplicate(tensor, 1.0, 128)
    asc.pipe_barrier(ALL)
    return tensor


@asc.jit
def queue_at(pipe, position: asc.ConstExpr):
    queue = asc.TQue(position, 2)
    pipe.init_buffer(queue, 2, 256)
    return queue


def run(kernel, mended, soc=V220):
    return findings_of(lambda: kernel[1](np.zeros(128, np.float32), mended, not mended), soc)


@rule("use-after-free", "ErrorRead1")
def slice_read_after_free(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    tile = q.alloc_tensor(F32)
    tail = tile[32:]
    asc.duplicate(tile, 1.0, 64)
    if faulty:
        q.free_tensor(tile)  # here
    asc.abs(ones(1024), tail, 32)  # here
    if mended:
        q.free_tensor(tile)


@rule("uninitialized", "ErrorRead2")
def store_of_unwritten_data(x, mended: Flag, faulty: Flag):
    if mended:
        ones(0)
    asc.data_copy(in_gm(x), asc.LocalTensor(F32, P.VECOUT, 0, 64), 64)  # here


@rule("out-of-bounds", "ErrorRead3")
def load_past_the_array(x, mended: Flag, faulty: Flag):
    asc.data_copy(ones(0), in_gm(x)[96:], 32 if mended else 64)  # here


@rule("misaligned", "ErrorRead4")
def read_within_a_block(x, mended: Flag, faulty: Flag):
    asc.abs(ones(0), ones(512)[8 if mended else 4], 8)  # here


@rule("use-after-free", "ErrorWrite1")
def load_after_free(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    tile = q.alloc_tensor(F32)
    if faulty:
        q.free_tensor(tile)  # here
    asc.data_copy(tile, in_gm(x), 64)  # here
    if mended:
        q.free_tensor(tile)


@rule("out-of-bounds", "ErrorWrite2")
def write_past_the_buffer(x, mended: Flag, faulty: Flag):
    asc.duplicate(ones(0), 0.0, 128 if mended else 136)  # here


@rule("use-after-free", "ErrorWrite3")
def write_while_enqueued(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECOUT)
    tile = q.alloc_tensor(F32)
    asc.duplicate(tile, 1.0, 64)
    if faulty:
        q.enque(tile)  # here
    asc.duplicate(tile[8:], 2.0, 8)  # here
    if mended:
        q.enque(tile)
    asc.abs(ones(1024), tile, 64)  # the filling pipe may still read it
    q.free_tensor(q.deque(F32))


@rule("misaligned", "ErrorWrite4")
def write_within_a_block(x, mended: Flag, faulty: Flag):
    asc.duplicate(ones(0)[8 if mended else 3], 0.0, 8)  # here


@rule("race", "ErrorSync1")
def overwrite_during_a_store(x, mended: Flag, faulty: Flag):
    tile = ones(0)
    asc.data_copy(in_gm(x), tile, 64)  # here
    if mended:
        asc.set_flag(E.MTE3_V, 0)
        asc.wait_flag(E.MTE3_V, 0)
    asc.duplicate(tile, 2.0, 64)  # here


@rule("race", "ErrorSync2")
def read_during_a_load(x, mended: Flag, faulty: Flag):
    tile, result = ones(0), ones(512)
    asc.data_copy(tile, in_gm(x), 64)  # here
    if mended:
        asc.set_flag(E.MTE2_V, 0)
        asc.wait_flag(E.MTE2_V, 0)
    asc.abs(result, tile, 64)  # here


@rule("flag-misuse", "ErrorSync3")
def set_without_wait(x, mended: Flag, faulty: Flag):
    asc.set_flag(E.V_MTE3, 1)  # here
    if mended:
        asc.wait_flag(E.V_MTE3, 1)


@rule("flag-misuse", "ErrorSync4")
def set_twice(x, mended: Flag, faulty: Flag):
    asc.set_flag(E.V_MTE3, 0)  # here
    asc.set_flag(E.V_MTE3, 1 if mended else 0)  # here
    asc.wait_flag(E.V_MTE3, 0)
    asc.wait_flag(E.V_MTE3, 1 if mended else 0)


@rule("leak", "ErrorLeak")
def never_freed(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    q.free_tensor(q.alloc_tensor(F32))
    tile = q.alloc_tensor(F32)  # here
    if mended:
        q.free_tensor(tile)


@rule("use-after-free", "ErrorFree")
def freed_twice(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    tile = q.alloc_tensor(F32)
    q.free_tensor(tile)  # here
    if faulty:
        q.free_tensor(tile)  # here


@rule("bad-parameter", "ErrorBuffer0")
def queue_without_memory(x, mended: Flag, faulty: Flag):
    pipe, q = asc.TPipe(), asc.TQue(P.VECIN, 1)
    if mended:
        pipe.init_buffer(q, 1, 32)
    q.free_tensor(q.alloc_tensor(F32))  # here


@rule("bad-parameter", "ErrorBuffer1")
def freed_to_a_queue_of_another_type(x, mended: Flag, faulty: Flag):
    pipe = asc.TPipe()
    inputs, outputs = queue_at(pipe, P.VECIN), asc.TQue(P.VECOUT, 2)
    pipe.init_buffer(outputs, 2, 256)
    (outputs, inputs)[mended].free_tensor(inputs.alloc_tensor(F32))  # here


@rule("bad-parameter", "ErrorBuffer2")
def enqueued_twice(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    tile = q.alloc_tensor(F32)
    q.enque(tile)  # here
    if faulty:
        q.enque(tile)  # here
        q.deque(F32)
    q.free_tensor(q.deque(F32))


@rule("bad-parameter", "ErrorBuffer3")
def foreign_tensor_freed(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    if mended:
        q.free_tensor(q.alloc_tensor(F32))
    else:
        q.free_tensor(ones(1024))  # here


@rule("bad-parameter", "ErrorBuffer4")
def pool_without_memory(x, mended: Flag, faulty: Flag):
    pipe, pool = asc.TPipe(), asc.TBufPool(P.VECCALC)
    if mended:
        pipe.init_buf_pool(pool, 64)
    pool.init_buffer(asc.TBuf(P.VECCALC), 32)  # here


@rule("use-after-free")
def freed_while_enqueued(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    tile = q.alloc_tensor(F32)
    q.enque(tile)  # here
    if mended:
        q.deque(F32)
    q.free_tensor(tile)  # here
    if faulty:
        q.deque(F32)


@rule("use-after-free")
def freed_tensor_whose_buffer_has_a_new_owner(x, mended: Flag, faulty: Flag):
    pipe, q = asc.TPipe(), asc.TQue(P.VECIN, 1)
    pipe.init_buffer(q, 1, 256)
    old = q.alloc_tensor(F32)
    q.free_tensor(old)  # here
    new = q.alloc_tensor(F32)
    if mended:
        asc.duplicate(new, 1.0, 8)
    else:
        asc.duplicate(old, 1.0, 8)  # here
    q.free_tensor(new)


@rule("leak")
def leak_from_a_pool(x, mended: Flag, faulty: Flag):
    pipe, pool = asc.TPipe(), asc.TBufPool(P.VECCALC)
    pipe.init_buf_pool(pool, 512)
    q = queue_at(pool, P.VECOUT)
    tile = q.alloc_tensor(F32)  # here
    if mended:
        q.free_tensor(tile)
    pipe.destroy()


@rule("leak")
def atomic_left_on(x, mended: Flag, faulty: Flag):
    tile = ones(0)
    asc.set_atomic_max(F32)  # here
    asc.data_copy(in_gm(x), tile, 64)  # here
    if mended:
        asc.set_atomic_none()
    asc.data_copy(in_gm(x)[64:], tile, 64)  # here


@rule("leak")
def mask_left_set(x, mended: Flag, faulty: Flag):
    asc.set_vector_mask(64, dtype=asc.float16, mode=asc.MaskMode.NORMAL)  # here
    if mended:
        asc.set_vector_mask(64, dtype=F32, mode=asc.MaskMode.NORMAL)


@rule("leak")
def counter_mode_left_on(x, mended: Flag, faulty: Flag):
    asc.set_mask_count()  # here
    if mended:
        asc.set_mask_norm()


@rule("leak")
def counter_mode_cuts_a_later_call_short(x, mended: Flag, faulty: Flag):
    tile = ones(0)
    asc.set_mask_count()  # here
    if mended:
        asc.set_mask_norm()
    asc.abs(tile, tile, 64, 2, asc.UnaryRepeatParams())  # here
    asc.set_mask_norm()


@rule("deadlock")
def wait_for_the_wrong_id(x, mended: Flag, faulty: Flag):
    asc.set_flag(E.MTE2_V, 0)  # here
    asc.wait_flag(E.MTE2_V, 0 if mended else 1)  # here


@rule("deadlock")
def wait_for_the_reverse_event(x, mended: Flag, faulty: Flag):
    asc.set_flag(E.MTE2_V, 0)  # here
    asc.wait_flag((E.V_MTE2, E.MTE2_V)[mended], 0)  # here


@rule("not-portable")
def mask_wider_than_a_repeat(x, mended: Flag, faulty: Flag):
    tile = ones(0)
    asc.abs(tile, tile, 64 if mended else 128, 1, asc.UnaryRepeatParams())  # here


@rule("bad-parameter")
def operands_overlap_in_part(x, mended: Flag, faulty: Flag):
    tile = ones(0)
    asc.add(tile, tile, tile[64 if mended else 8], 64)  # here


@rule("not-portable")
def copy_over_its_own_source(x, mended: Flag, faulty: Flag):
    tile = ones(0)
    asc.data_copy(tile[64 if mended else 8], tile, 64)  # here


def check(kernel, kind):
    (finding,) = run(kernel, mended=False)
    assert finding.kind == kind
    assert lines(finding) == marked(kernel)
    assert finding.hint
    assert run(kernel, mended=True) == []
    return finding


VENDOR_CODES = [
    *(f"Error{group}{n}" for group in ("Read", "Write", "Sync") for n in range(1, 5)),
    "ErrorLeak",
    "ErrorFree",
    *(f"ErrorBuffer{n}" for n in range(5)),
]


@pytest.mark.parametrize("code", VENDOR_CODES)
def test_each_vendor_code_has_a_counterpart(code):
    assert check(*BY_CODE[code]).vendor_code == code


@pytest.mark.parametrize(("kernel", "kind"), UNCODED)
def test_rule(kernel, kind):
    check(kernel, kind)


@asc.jit
def never_dequeued(x, mended: Flag, faulty: Flag):
    q = queue_at(asc.TPipe(), P.VECIN)
    tile = q.alloc_tensor(F32)  # here
    q.enque(tile)  # here


def test_a_tensor_left_in_its_queue_is_mended_with_a_deque():
    leak, flag = run(never_dequeued, mended=False)
    assert (leak.kind, flag.kind) == ("leak", "flag-misuse")
    assert lines(leak) == marked(never_dequeued)
    assert "deque" in leak.hint
    assert "deque" in flag.hint


@asc.jit
def empty_mask(x, mended: Flag, faulty: Flag):
    tile = ones(0)
    asc.abs(tile, tile, 0, 1, asc.UnaryRepeatParams())


@pytest.mark.parametrize(
    ("soc", "expected"), [(V100, ["bad-parameter"]), (V200, ["bad-parameter"]), (V220, [])]
)
def test_only_some_socs_allow_an_empty_mask(soc, expected):
    assert kinds(run(empty_mask, False, soc)) == expected


def test_an_edited_soc_is_told_apart_from_the_stock_one_of_its_name():
    edited = replace(platform.find_soc(V220))
    lack = Chip(edited, registry()).lack("it", lambda chip: chip.soc is not edited)
    sentence = lack.message.partition(";")[2]
    assert f"the stock {V220} (not this edited one)" in sentence
    assert sentence.count(f"{V220} ") + sentence.count(f"{V220},") == 1
