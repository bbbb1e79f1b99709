import numpy as np
import pytest
from kernel_kit import V100, V200, V220, kinds, run_plain

from npucore import asc
from npucore.backend import CoreObserver, KernelMode, Observer, Pipe, hookimpl
from npucore.machine.core import current_core
from npucore.machine.ffts import Ffts
from npucore.plugins import registry

MIXED, VECTORS = KernelMode.MIX_AIC_1_2, KernelMode.MIX_AIV_1_0
MTE2, MTE3 = asc.PipeID.PIPE_MTE2, asc.PipeID.PIPE_MTE3
EVERY_SOC = pytest.mark.parametrize("soc", [V100, V200, V220])


def send(flag, mode=2, pipe=MTE3):
    asc.cross_core_set_flag(flag, mode, pipe)


def wait(flag):
    asc.cross_core_wait_flag(flag, 2, MTE2)


def scratch(address=0):
    return asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, address, 128)


def slots(count):
    return np.zeros(count * 8, np.int32)


class Edges(Observer):
    """By core: the (sender, pipe, number of the send) of all that it has received."""

    def __init__(self):
        self.heard = {}

    @hookimpl
    def npucore_observer(self, launch):
        return self

    def watch(self, core):
        heard, sends = self.heard.setdefault(core.name, []), iter(range(1000))

        class Ends(CoreObserver):
            def send(self, pipe):
                return core.name, pipe, next(sends)

            def receive(self, token):
                heard.append(token)

        return Ends()


@pytest.fixture
def heard():
    edges = Edges()
    with registry().registered(edges):
        yield edges.heard


def senders(tokens):
    return {name for name, _, _ in tokens}


def test_the_message_has_the_documented_bits():
    words = []
    run_plain(lambda: words.append(current_core().launch.state(Ffts).message(2, 15)))
    assert words == [0xF21]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (0, {"AIC_1": {"AIC_0", "AIC_1"}, "AIV_2": {"AIV_0", "AIV_1", "AIV_2", "AIV_3"}}),
        (1, {"AIC_1": set(), "AIV_2": {"AIV_2", "AIV_3"}}),
        (2, {"AIC_1": {"AIV_2", "AIV_3"}, "AIV_2": {"AIC_1"}}),
    ],
)
def test_each_mode_orders_its_own_cores(heard, mode, expected):
    def body():
        if mode != 1 or asc.ascend_is_aiv():
            send(5, mode)
            wait(5)

    assert run_plain(body, mode=MIXED, blocks=2) == []
    assert {name: senders(heard[name]) for name in expected} == expected


def test_a_wait_follows_only_the_set_that_it_takes(heard):
    def body():
        if asc.ascend_is_aic():
            send(1, pipe=asc.PipeID.PIPE_FIX)
            send(1, pipe=MTE2)
        else:
            wait(1)
            assert heard["AIV_0"] == [("AIC_0", Pipe.FIX, 0)]
            wait(1)

    assert run_plain(body, mode=KernelMode.MIX_AIC_1_1) == []


def test_a_set_behind_a_stalled_pipe_leaves_only_when_that_moves(heard):
    def body():
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
        send(1, 0)
        if asc.get_block_idx():
            wait(1)
        asc.set_flag(asc.HardEvent.V_MTE3, 0)

    assert kinds(run_plain(body, mode=VECTORS, blocks=2)) == ["deadlock"]


@pytest.mark.parametrize(("sets", "found"), [(15, []), (16, ["flag-misuse"])])
def test_a_counter_holds_fifteen(sets, found):
    def body():
        for _ in range(sets):
            send(0) if asc.ascend_is_aic() else wait(0)

    assert kinds(run_plain(body, mode=MIXED)) == found


@pytest.mark.parametrize(("answered", "found"), [(True, []), (False, ["flag-misuse"])])
def test_overflow_is_found_though_this_schedule_avoids_it(answered, found):
    def body():
        for _ in range(40):
            if asc.ascend_is_aic():
                send(0)
                # Pauses the sender, but says nothing of how far the receivers are.
                send(1, 0)
                wait(1)
                if answered:
                    wait(2)
            else:
                wait(0)
                if answered:
                    send(2)

    assert kinds(run_plain(body, mode=MIXED, blocks=2)) == found


def test_a_deadlock_names_the_silent_sibling():
    def body():
        if asc.ascend_is_aic():
            wait(3)
        elif asc.get_sub_block_idx() == 0:
            send(3)

    (found,) = run_plain(body, mode=MIXED)
    assert found.kind == "deadlock"
    assert "AIV_1: already finished" in found.message


def test_a_circular_wait_shows_every_core():
    (found,) = run_plain(lambda: wait(int(asc.ascend_is_aic())), mode=MIXED)
    assert [place.core for place in found.locations] == ["AIC_0", "AIV_0", "AIV_1"]
    assert "AIV_0, AIV_1 in mode 2" in found.message


def test_surplus_blocks_name_the_limit():
    assert run_plain(asc.sync_all, mode=VECTORS, blocks=40, soc="Ascend910B4") == []
    (found,) = run_plain(asc.sync_all, mode=VECTORS, blocks=41, soc="Ascend910B4")
    assert "at most 40 blocks" in found.message
    assert "AIV_40: not started" in found.message


@pytest.mark.parametrize(
    ("body", "mode", "found"),
    [
        (lambda: (send(19, 0), wait(3)), VECTORS, "flag-misuse"),
        (lambda: send(0, 2), VECTORS, "flag-misuse"),
        (lambda: send(0, 2), KernelMode.MIX_AIC_1_0, "flag-misuse"),
        (lambda: (send(0, 1), wait(0)), VECTORS, "not-portable"),
        (lambda: send(0, 3), VECTORS, "flag-misuse"),
        (lambda: send(0, 1), KernelMode.MIX_AIC_1_0, "flag-misuse"),
        (lambda: (send(0, 0, asc.PipeID.PIPE_S), wait(0)), VECTORS, "bad-parameter"),
        (lambda: (send(0, 0, asc.PipeID.PIPE_ALL), wait(0)), VECTORS, "bad-parameter"),
        (lambda: send(0, 0), VECTORS, "not-portable"),
        (asc.sync_all, KernelMode.AIV_ONLY, "not-portable"),
    ],
)
def test_misuse(body, mode, found):
    assert kinds(run_plain(body, mode=mode)) == [found]


@pytest.mark.parametrize("soc", [V100, V200])
@pytest.mark.parametrize("body", [asc.sync_all, lambda: send(0, 0), lambda: wait(0)])
def test_older_generations_have_no_ffts(soc, body):
    (found,) = run_plain(body, soc=soc)
    assert found.kind == "unsupported"
    assert V220 in found.message


@pytest.mark.parametrize("vector_only", [True, False])
def test_only_the_mixed_barrier_joins_cube_and_vector_cores(heard, vector_only):
    found = run_plain(lambda: asc.sync_all(vector_only), mode=MIXED, blocks=2)
    assert kinds(found) == ["not-portable"] * (not vector_only)
    assert ("AIC_0" in senders(heard["AIV_0"])) is not vector_only
    assert "AIC_1" in senders(heard["AIC_0"])


@EVERY_SOC
def test_the_soft_barrier_orders_round_by_round(heard, soc):
    log, workspace = [], slots(3)

    def body(gm):
        for turn in range(4):
            log.append(turn)
            asc.sync_all(gm, scratch())

    assert run_plain(body, workspace, blocks=3, soc=soc) == []
    assert log == sorted(log)
    assert workspace[::8].tolist() == [4, 4, 4]
    for tokens in heard.values():
        assert [number for _, _, number in tokens] == log
    assert run_plain(body, workspace, blocks=3, soc=soc) == []


def test_the_soft_barrier_survives_each_core_zeroing_it():
    log = []

    def body(gm):
        asc.duplicate(scratch(), 0, 24)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm, scratch(), 24)
        for turn in range(2):
            log.append(turn)
            asc.sync_all(gm, scratch())

    assert "deadlock" not in kinds(run_plain(body, slots(3) + 7, blocks=3))
    assert log == [0, 0, 0, 1, 1, 1]


def test_used_cores_leaves_the_others_out(heard):
    def body(gm):
        if asc.get_block_idx() < 2:
            asc.sync_all(gm, scratch(), used_cores=2)

    assert run_plain(body, slots(2), blocks=4) == []
    assert senders(heard["AIV_0"]) == {"AIV_0", "AIV_1"}


@pytest.mark.parametrize(
    ("workspace", "options", "found"),
    [
        (slots(1), {}, "out-of-bounds"),
        (np.arange(16, dtype=np.int32), {}, "flag-misuse"),
        (slots(2), {"mode": MIXED}, "flag-misuse"),
        (np.zeros(16, np.float32), {}, "unsupported"),
    ],
)
def test_soft_barrier_faults(workspace, options, found):
    result = run_plain(lambda gm: asc.sync_all(gm, scratch()), workspace, blocks=2, **options)
    assert kinds(result) == [found]


@EVERY_SOC
def test_ib_orders_one_pair_through_its_slot(heard, soc):
    workspace = slots(9)

    def body(gm):
        if asc.get_block_idx() == 0:
            asc.ib_wait(gm, scratch(), 2, 1)
        if asc.get_block_idx() == 2:
            asc.ib_set(gm, scratch(), 2, 1)
            assert np.flatnonzero(workspace).tolist() == [(3 * 1 + 2) * 8]

    assert run_plain(body, workspace, blocks=3, soc=soc) == []
    assert [len(senders(tokens)) for tokens in heard.values()] == [1, 0, 0]
    assert not workspace.any()


def test_a_second_ib_set_needs_a_wait():
    def body(gm):
        asc.ib_set(gm, scratch(), 0, 0)
        asc.ib_set(gm, scratch(), 0, 0)

    (found,) = run_plain(body, slots(1))
    assert found.kind == "deadlock"
    assert "no ib_wait" in found.message


@pytest.mark.parametrize("soc", [V200, V220])
def test_blocks_take_turns_in_order(heard, soc):
    log, workspace = [], slots(3)

    def body(gm):
        scratch().set_value(24, 1)
        for _ in range(3):
            asc.wait_pre_block(gm, scratch())
            log.append(int(asc.get_block_idx()))
            asc.notify_next_block(gm, scratch())

    assert run_plain(body, workspace, blocks=3, soc=soc) == []
    assert log == [0, 1, 2] * 3
    assert not workspace.any()
    first, _, last = heard
    assert senders(heard[first]) == {last}
    assert first in senders(heard[last])


def test_a_missing_notify_is_a_deadlock():
    def body(gm):
        scratch().set_value(16, 1)
        asc.wait_pre_block(gm, scratch())

    (found,) = run_plain(body, slots(2), blocks=2)
    assert "notify_next_block of AIV_0: already finished" in found.message
