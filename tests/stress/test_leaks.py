"""Repeated work leaves memory, threads and file handles flat."""

import gc
import os
import sys
import threading
import weakref
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import stress_kit as kit

from npucore.contract.errors import KernelError
from npucore.device import Device
from npucore.graph import GraphBuilder, Session, plugin_init

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PROCESS = Path("/proc/self")
PARTS = 5


def sizes(quick, full):
    return pytest.mark.parametrize("times", [quick, pytest.param(full, marks=pytest.mark.slow)])


def holdings():
    gc.collect()
    return {
        "objects": len(gc.get_objects()),
        "blocks": sys.getallocatedblocks(),
        "resident": int((PROCESS / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"),
        "threads": threading.active_count(),
        "native threads": len(list((PROCESS / "task").iterdir())),
        "files": len(list((PROCESS / "fd").iterdir())),
    }


def assert_flat(step, times):
    """Fails if each step keeps as much as one object, or, at full size, 2 KB of native memory."""
    for _ in range(20):
        step()
    marks = [holdings()]
    for _ in range(PARTS):
        for _ in range(times // PARTS):
            step()
        marks.append(holdings())
    growth = {name: now - marks[0][name] for name, now in marks[-1].items()}
    assert max(growth["threads"], growth["native threads"], growth["files"]) <= 0, growth
    assert growth["objects"] < times / 2, growth
    # The interpreter's own caches fill up by this much.
    assert growth["blocks"] < times / 2 + 1000, growth
    # The allocator's heap grows in a few steps and then stays, whereas a leak shows in every part.
    rises = [after["resident"] - before["resident"] for before, after in pairwise(marks)]
    assert sum(rises) < 32 << 20, rises
    assert times < 1000 or min(rises) < 256 << 10, rises


def doubling():
    builder = GraphBuilder("doubling")
    x = builder.input("x", np.float32, [4])
    builder.output("y", builder.op("Add", x, x))
    return builder.build()


def cycle(session):
    session.add_graph(1, doubling())
    assert session.run_graph(1, [np.ones(4, np.float32)])["y"].tolist() == [2] * 4
    session.run_graph_async(1, [np.ones(4, np.float32)]).result()
    session.remove_graph(1)


@sizes(100, 10_000)
def test_launches(device, times):
    assert_flat(kit.check_add, times)
    assert (device.findings, device.memory.used) == ([], 0)


@sizes(30, 1000)
def test_launches_that_fail_each_on_a_new_device(times):
    def step():
        for kernel in (kit.overruns, kit.deadlocks, kit.raises):
            with Device("Ascend910B1"), suppress(KernelError, ZeroDivisionError):
                kernel[2](np.zeros(8, np.int32))

    assert_flat(step, times)


@pytest.mark.parametrize(
    "launch",
    [
        kit.relay[3],
        lambda words: kit.add[1](*words.view(np.float32).reshape(3, -1)),
        kit.overruns[2],
        kit.deadlocks[2],
        kit.raises[2],
    ],
    ids=["relay", "add", "overruns", "deadlocks", "raises"],
)
def test_an_array_is_let_go_without_the_cycle_collector(device, launch):
    words = np.zeros(3 * kit.TILE, np.int32)
    alive = weakref.ref(words)
    gc.disable()
    try:
        with suppress(KernelError, ZeroDivisionError):
            launch(words)
        del words
        assert alive() is None
    finally:
        gc.enable()


@sizes(30, 1000)
def test_graphs_added_run_and_removed(device, times):
    with plugin_init(), Session() as session:
        assert_flat(lambda: cycle(session), times)


@sizes(30, 1000)
def test_sessions_opened_and_closed(device, times):
    def step():
        with Session() as session:
            cycle(session)

    with plugin_init():
        assert_flat(step, times)
