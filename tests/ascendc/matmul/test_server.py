"""What a mixed kernel's Matmul uses unasked: workspace, flags, an event id and the end of UB."""

import numpy as np
import pytest
from kernel_kit import V200, V220, findings_of, run_plain
from matmul_kit import CUBE, MIXED, RESERVED, P, local, operands, settle, tiling, verdicts

from npucore import asc
from npucore.asc.runtime.config import KernelType
from npucore.contract.hardware import KernelMode
from npucore.support.errors import NotModelledError

BOTH = KernelMode.MIX_AIC_1_2
MTE3 = asc.PipeID.PIPE_MTE3
# From SysWorkspaceDesc: 50 x 2 x 64 messages of 128 bytes, then 400 + 50 records of 64 bytes.
QUEUE, STAGING = 2 * 64 * 128, 50 * 2 * 64 * 128 + 450 * 64
CLEAN, WARNED = [], ["warning not-portable"]


def new_matmul(c_position=P.GM):
    half = asc.adv.MatmulType(P.GM, asc.CubeFormat.ND, asc.float16)
    return asc.adv.Matmul(
        half, half, asc.adv.MatmulType(c_position, asc.CubeFormat.ND, asc.float32)
    )


class Kernel:
    """One core's view of a launch that multiplies 16 x 16 matrices."""

    def __init__(self, workspace, a, b, c, c_position):
        self.workspace, self.a, self.b = workspace, a, b
        self.c = c[asc.get_block_idx() * 256 :]
        self.pipe, self.matmul = asc.TPipe(), new_matmul(c_position)

    def register(self, matmul=None, offset=0):
        address = asc.GlobalAddress(self.workspace.region, self.workspace.offset, asc.uint8.element)
        asc.adv.register_matmul(
            self.pipe, address + offset, matmul or self.matmul, tiling(16, 16, 16)
        )

    def feed(self):
        self.matmul.set_tensor_a(self.a)
        self.matmul.set_tensor_b(self.b)

    def multiply(self, into=None, **options):
        self.feed()
        self.matmul.iterate_all(self.c if into is None else into, **options)


def launch(body, size=RESERVED, fill=0, mode=MIXED, blocks=1, c_position=P.GM, soc=V220):
    a, b, _, _ = operands(16, 16, 16)
    arrays = np.full(size, fill, np.uint8) if fill else np.zeros(size, np.uint8), a, b
    c = np.zeros((2 * blocks, 256), np.float32)
    return run_plain(
        lambda *tensors: body(Kernel(*tensors, c_position)),
        *arrays,
        c,
        mode=mode,
        blocks=blocks,
        soc=soc,
    )


def plain(kernel):
    kernel.register()
    kernel.multiply()


def into_ub(kernel):
    kernel.register()
    kernel.multiply(local(asc.float32, 256))


def meet(flag):
    asc.cross_core_set_flag(flag, 1, MTE3)
    asc.cross_core_wait_flag(flag, 1, MTE3)


# One request, the message that says goodbye, and the slot that the server polls after them.
@pytest.mark.parametrize(
    ("size", "mode", "expected"),
    [
        (RESERVED, BOTH, CLEAN),
        (RESERVED - 1, BOTH, WARNED),
        (QUEUE + 3 * 128, BOTH, WARNED),
        (QUEUE + 3 * 128 - 1, BOTH, ["error out-of-bounds"]),
        (3 * 128, MIXED, WARNED),
        (32, MIXED, ["error out-of-bounds"]),
        (32, CUBE, CLEAN),
    ],
)
def test_a_workspace_must_hold_the_messages(size, mode, expected):
    assert verdicts(launch(plain, size, mode=mode)) == expected


def test_a_unified_core_needs_no_workspace():
    assert launch(plain, 32, mode=CUBE, soc=V200) == []


@pytest.mark.parametrize(("spare", "expected"), [(0, WARNED), (-1, ["error out-of-bounds"])])
def test_a_result_in_ub_passes_through_the_workspace(spare, expected):
    assert verdicts(launch(into_ub, STAGING + 1024 + spare, c_position=P.VECCALC)) == expected


@pytest.mark.parametrize(
    ("declared", "expected"), [(True, CLEAN), (False, ["error out-of-bounds"])]
)
def test_the_system_workspace_is_null_until_it_is_set(declared, expected):
    @asc.jit
    def kernel(workspace: asc.GlobalAddress, plan: asc.adv.TCubeTiling, give: asc.ConstExpr[bool]):
        if give:
            asc.set_sys_workspace(workspace)
        half = asc.adv.MatmulType(P.GM, asc.CubeFormat.ND, asc.float16)
        matmul = asc.adv.Matmul(half, half, half)
        asc.adv.register_matmul(asc.TPipe(), asc.get_sys_workspace(), matmul, plan)

    arguments = np.zeros(RESERVED, np.uint8), tiling(16, 16, 16), declared
    assert verdicts(findings_of(lambda: kernel[1](*arguments))) == expected


@pytest.mark.parametrize(("fill", "expected"), [(0x7F, CLEAN), (0xFF, ["error uninitialized"])])
def test_old_bytes_in_a_queue_pass_for_messages(fill, expected):
    assert verdicts(launch(plain, fill=fill)) == expected


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        (0, ["error capacity"]),
        (STAGING + 992, ["error capacity"]),
        (STAGING + 1024, WARNED),
        (RESERVED - 32, WARNED),
        (RESERVED, CLEAN),
    ],
)
@pytest.mark.parametrize("writes", [True, False])
def test_own_data_in_the_workspace(offset, writes, expected):
    def body(kernel):
        kernel.register()
        block, there = local(asc.uint8, 32, 4096), kernel.workspace[offset:]
        asc.duplicate(block.reinterpret_cast(asc.int16), -1, 16)
        settle()
        asc.data_copy(*((there, block) if writes else (block, there)), 32)
        kernel.multiply(local(asc.float32, 256))

    assert verdicts(launch(body, RESERVED + 32, c_position=P.VECCALC)) == expected


@pytest.mark.parametrize(("offset", "expected"), [(0, ["error capacity"]), (RESERVED, CLEAN)])
def test_asynchronous_results_need_a_workspace_of_their_own(offset, expected):
    def body(kernel):
        kernel.register()
        kernel.matmul.set_workspace(kernel.workspace[offset:])
        kernel.feed()
        for _ in kernel.matmul.iterate(sync=False):
            kernel.matmul.get_tensor_c(local(asc.float32, 256), sync=False)

    assert verdicts(launch(body, RESERVED + 1024, c_position=P.VECCALC)) == expected


def test_the_workspace_has_room_for_25_blocks():
    assert launch(into_ub, blocks=25, c_position=P.VECCALC) == []
    assert verdicts(launch(plain, blocks=26)) == WARNED
    # The mark of the 51st client is the start of the first staging area.
    assert verdicts(launch(into_ub, blocks=26, c_position=P.VECCALC)) == ["error capacity"]


@pytest.mark.parametrize(
    ("flag", "after", "expected"),
    [
        (0, True, ["error flag-misuse"]),
        (1, True, ["error flag-misuse"]),
        (0, False, ["warning flag-misuse"]),
        (15, True, ["warning flag-misuse"]),
        (2, True, CLEAN),
    ],
)
def test_a_flag_that_matmul_keeps(flag, after, expected):
    def body(kernel):
        kernel.register()
        if not after:
            meet(flag)
        kernel.multiply()
        if after:
            meet(flag)

    assert verdicts(launch(body, mode=BOTH)) == expected


@pytest.mark.parametrize(("flag", "expected"), [(0, ["warning flag-misuse"]), (2, CLEAN)])
@pytest.mark.parametrize("to_cube", [True, False])
def test_a_hand_over_before_the_product(to_cube, flag, expected):
    def body(kernel):
        if bool(asc.ascend_is_aiv()) == to_cube:
            asc.cross_core_set_flag(flag, 2, MTE3)
        else:
            asc.cross_core_wait_flag(flag, 2, MTE3)
        plain(kernel)

    assert verdicts(launch(body, mode=BOTH)) == expected


@asc.jit
def square(a, c, plan, workspace):
    a_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    c_gm.set_global_buffer(c + asc.get_block_idx() * 256)
    half = asc.adv.MatmulType(P.GM, asc.CubeFormat.ND, asc.float16)
    matmul = asc.adv.Matmul(half, half, asc.adv.MatmulType(P.GM, asc.CubeFormat.ND, asc.float32))
    asc.adv.register_matmul(asc.TPipe(), workspace, matmul, plan)
    matmul.set_tensor_a(a_gm)
    matmul.set_tensor_b(a_gm)
    matmul.iterate_all(c_gm)


@pytest.mark.parametrize(
    ("cores", "cube_only", "products", "expected"),
    [
        ("AIC_ONLY", True, 1, CLEAN),
        ("AIC_ONLY", False, 0, ["error deadlock"]),
        ("MIX_AIC_1_2", True, 1, CLEAN),
        ("MIX_AIC_1_2", False, 2, CLEAN),
        ("AIV_ONLY", True, 0, ["error bad-parameter"]),
    ],
)
def test_the_option_and_not_the_kernel_type_makes_matmul_cube_only(
    cores, cube_only, products, expected
):
    a, c = np.ones((16, 16), np.float16), np.zeros((2, 256), np.float32)
    arguments = a, c, tiling(16, 16, 16), np.zeros(RESERVED, np.uint8)
    options = {"kernel_type": KernelType[cores], "matmul_cube_only": cube_only}
    assert verdicts(findings_of(lambda: square[1](*arguments, **options))) == expected
    assert (c == 16).sum() == 256 * products


def test_discarded_operands_are_told_once():
    def body(kernel):
        kernel.register()
        kernel.feed()
        kernel.matmul.set_org_shape(16, 16, 16)
        kernel.matmul.set_tail(8)
        kernel.matmul.iterate_all(kernel.c)

    assert {"set_org_shape discards" in found.message for found in launch(body)} == {True}


@pytest.mark.parametrize(("flag", "expected"), [(15, ["error flag-misuse"]), (8, CLEAN)])
def test_an_early_wait_takes_the_signal_that_starts_matmul(flag, expected):
    def body(kernel):
        if asc.ascend_is_aiv():
            meet(flag)
        plain(kernel)

    assert verdicts(launch(body, mode=BOTH)) == expected


@pytest.mark.parametrize(
    ("count", "expected"), [(1, CLEAN), (2, WARNED), (9, ["error capacity", *WARNED])]
)
def test_the_number_of_objects(count, expected):
    def body(kernel):
        for _ in range(count):
            kernel.register(new_matmul())

    assert verdicts(launch(body)) == expected


@pytest.mark.parametrize("absent", ["cube", "vector"])
def test_every_core_of_a_block_must_register(absent):
    def body(kernel):
        if asc.ascend_is_aiv() if absent == "cube" else asc.get_sub_block_idx() == 0:
            plain(kernel)

    (found,) = launch(body, mode=BOTH)
    assert found.kind == "deadlock"
    assert "register_matmul" in found.message


def test_every_core_must_give_the_same_workspace():
    def body(kernel):
        kernel.register(offset=asc.get_sub_block_idx() * 512)

    assert verdicts(launch(body, RESERVED + 512, mode=BOTH)) == ["error deadlock"]


@pytest.mark.parametrize(("ends", "expected"), [(True, CLEAN), (False, ["error deadlock"])])
def test_an_iteration_holds_the_cube_core_until_end(ends, expected):
    def body(kernel):
        kernel.register()
        kernel.feed()
        for _ in kernel.matmul.iterate():
            kernel.matmul.get_tensor_c(kernel.c)
        if ends:
            kernel.matmul.end()
        meet(8)

    found = launch(body, mode=BOTH)
    assert verdicts(found) == expected
    assert all("calls end" in each.message for each in found)


@pytest.mark.parametrize(("waits", "expected"), [(True, CLEAN), (False, ["error race"])])
def test_a_reply_that_was_not_taken_ends_the_next_wait_early(waits, expected):
    def body(kernel):
        kernel.register()
        kernel.multiply(kernel.c[256:], sync=False, wait_iterate_all=True)
        if waits:
            kernel.matmul.wait_iterate_all()
        kernel.multiply()
        asc.data_copy(local(asc.float32, 256), kernel.c, 256)

    assert verdicts(launch(body)) == expected


@pytest.mark.parametrize(("fetches", "expected"), [(True, CLEAN), (False, ["error flag-misuse"])])
def test_matmul_holds_the_first_id_of_mte3_s(fetches, expected):
    def body(kernel):
        plain(kernel)
        event = asc.HardEvent.MTE3_S
        flag = kernel.pipe.fetch_event_id(event) if fetches else 0
        asc.set_flag(event, flag)
        asc.wait_flag(event, flag)

    assert verdicts(launch(body)) == expected


@pytest.mark.parametrize(("flag", "expected"), [(1, CLEAN), (0, ["error flag-misuse"])])
def test_a_result_in_ub_takes_a_free_id_of_mte2_v(flag, expected):
    def body(kernel):
        kernel.register()
        asc.set_flag(asc.HardEvent.MTE2_V, flag)
        kernel.multiply(local(asc.float32, 256))
        asc.wait_flag(asc.HardEvent.MTE2_V, flag)

    assert verdicts(launch(body, c_position=P.VECCALC)) == expected


@pytest.mark.parametrize(("below", "expected"), [(128, CLEAN), (96, ["error capacity"])])
def test_messages_are_built_in_the_last_bytes_of_ub(below, expected):
    def body(kernel):
        kernel.register()
        kept = local(asc.float32, 64, 192 * 1024 - below - 256)
        asc.duplicate(kept, 1.0, 64)
        settle()
        kernel.multiply()
        settle()
        asc.data_copy(kernel.c[256:], kept, 64)

    assert verdicts(launch(body)) == expected


def test_a_copy_into_l1_by_message_is_not_guessed():
    def body(kernel):
        kernel.register()
        asc.data_copy(asc.LocalTensor(asc.float16, P.A1, 0, 256), kernel.a, 256)

    with pytest.raises(NotModelledError, match="Matmul server"):
        launch(body)
