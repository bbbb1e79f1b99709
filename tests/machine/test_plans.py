"""Decoding a call once, and running its plan for every tile and core."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from kernel_kit import kinds, run_plain

from npucore import asc
from npucore.backend import Flow, Kind, Pipe
from npucore.errors import NotModelledError, UsageError
from npucore.machine.context import RegisterValue
from npucore.machine.ops import instruction

F32 = asc.float32


@dataclass(frozen=True)
class Bias(RegisterValue):
    amount: int = 0


@instruction(None)
def set_bias(core, amount):
    core.write(Bias(amount))


def _scaling(bias, core, factor):
    return lambda source, out: np.copyto(out, source * factor + bias)


@pytest.fixture
def scale():
    """dst = src * factor + the bias register. `scale.decodes` has an entry for each decoding."""

    @instruction(None, Pipe.V)
    def call(core, dst, src, factor, count):
        read, write = src.dense(count), dst.dense(count)
        call.decodes.append(distance := core.distance(read, write))
        if distance:
            core.report(Kind.BAD_PARAMETER, f"dst starts {distance} bytes into src")
        effect = partial(_scaling, core.read(Bias).amount)
        core.issue("scale", Pipe.V, Flow.LANES, effect, (read,), (write,), scalars=(factor,))

    call.decodes = []
    return call


def ones(count):
    tile = asc.LocalTensor(F32, asc.TPosition.VECCALC, 0, count)
    asc.duplicate(tile, 1.0, count)
    return tile


@pytest.mark.parametrize(("setting", "decodes"), [("", 1), ("on", 1), (" OFF ", 48)])
def test_one_plan_serves_all_offsets_scalars_and_cores(scale, monkeypatch, setting, decodes):
    monkeypatch.setenv("NPUCORE_CACHE", setting)
    results = []

    def body():
        tile = ones(256)
        for step in range(16):
            scale(tile[128 + 8 * step :], tile[8 * step :], np.float32(step), 8)
        results.append([tile.get_value(128 + 8 * step) for step in range(16)])

    assert run_plain(body, blocks=3) == []
    assert results == [list(range(16))] * 3
    assert len(scale.decodes) == decodes


def test_each_value_of_a_register_has_its_own_plan(scale):
    results = []

    def body():
        tile = ones(16)
        for bias in (0, 5, 0, 5, 7):
            set_bias(bias)
            scale(tile[8:], tile, np.float32(2), 8)
            results.append(tile.get_value(8))

    assert run_plain(body) == []
    assert results == [2, 7, 2, 7, 9]
    assert len(scale.decodes) == 3


def test_operands_that_overlap_have_their_own_plan_and_every_run_reports(scale):
    def body():
        tile = ones(128)
        for dst, src in [(32, 0), (0, 0), (8, 0), (64, 0), (72, 64), (16, 16)]:
            scale(tile[dst:], tile[src:], np.float32(1), 16)

    (finding,) = run_plain(body, blocks=2)
    assert (finding.message, finding.count) == ("dst starts 32 bytes into src", 4)
    assert scale.decodes == [None, 0, 32]


def test_a_plan_does_not_hide_a_faulty_address(scale):
    def body():
        tile = ones(32)
        for offset in (8, 17, 32):
            scale(tile[offset:], tile, np.float32(1), 8)

    assert kinds(run_plain(body)) == ["misaligned", "out-of-bounds"]
    assert len(scale.decodes) == 1


def test_a_plan_that_has_seen_data_is_used_once():
    seen = []

    @instruction(None)
    def look(core, src):
        seen.append(core.access(src.dense(1)).load()[0])

    def body():
        tile = ones(8)
        for value in (3.0, 4.0):
            tile.set_value(0, value)
            look(tile)

    assert run_plain(body) == []
    assert seen == [3, 4]


def test_plans_are_kept_until_they_list_eight_mi_offsets_in_all():
    decodes = []

    @instruction(None)
    def listing(core, src, number):
        decodes.append(number)
        core.then(lambda core, access: None, src.indexed(np.zeros(3 << 20, np.int64)))

    def body():
        tile = ones(8)
        for number in (0, 1, 2) * 2:
            listing(tile, number)

    assert run_plain(body) == []
    assert decodes == [0, 1, 2, 2]


def test_what_a_call_has_found_counts_though_it_then_raises():
    @instruction(None)
    def unmodelled(core):
        core.report(Kind.NOT_PORTABLE, "found first")
        raise NotModelledError("then this")

    def body():
        with pytest.raises(NotModelledError, match="then this"):
            unmodelled()

    assert [finding.message for finding in run_plain(body)] == ["found first"]


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("NPUCORE_CACHE", "maybe")
    with pytest.raises(UsageError, match="NPUCORE_CACHE must be on or off, not 'maybe'"):
        run_plain(lambda: None)
