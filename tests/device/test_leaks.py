"""Repeated work leaves memory, threads and file handles flat."""

import _thread
import gc
import os
import sys
import threading
import time
import weakref
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import stress_kit as kit
from slow_kit import slow_after

from npucore.contract.findings import KernelError
from npucore.device import Device
from npucore.graph import GraphBuilder, Session, plugin_init

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PROCESS = Path("/proc/self")
PARTS = 5
# The measurements themselves take about 30.
OWN_BLOCKS = 50


def sizes(quick, full):
    return pytest.mark.parametrize("times", [quick, pytest.param(full, marks=pytest.mark.slow)])


def native_threads():
    return len(list((PROCESS / "task").iterdir()))


def holdings():
    gc.collect()
    # The cache of attribute lookups keeps up to 4096 names alive, and fills at no steady pace.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return {
        "objects": len(gc.get_objects()),
        "blocks": sys.getallocatedblocks(),
        "resident": int((PROCESS / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"),
        "threads": threading.active_count(),
        "files": len(list((PROCESS / "fd").iterdir())),
    }


def assert_flat(step, times, patience=10):
    """Fails if each step keeps as much as one object, or, at full size, 2 KB of native memory."""
    for _ in range(20):
        step()
    marks, threads = [holdings()], native_threads()
    for _ in range(PARTS):
        for _ in range(times // PARTS):
            step()
        marks.append(holdings())
    growth = {name: now - marks[0][name] for name, now in marks[-1].items()}
    assert growth["threads"] <= 0, f"threads stay: {growth}"
    assert growth["files"] <= 0, f"files stay: {growth}"
    # `join` returns when a thread has left the interpreter. The system lists it a little longer.
    deadline = time.monotonic() + patience
    while native_threads() > threads:
        assert time.monotonic() < deadline, "native threads stay"
        time.sleep(0.001)
    assert growth["objects"] < times / 2, f"objects stay: {growth}"
    assert growth["blocks"] < times / 2 + OWN_BLOCKS, f"blocks stay: {growth}"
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


def leak_an_object(kept):
    kept.callback(len, [])


def leak_a_file(kept):
    kept.callback(os.close, os.open(os.devnull, os.O_RDONLY))


def leak_a_thread(kept):
    release = threading.Event()
    thread = threading.Thread(target=release.wait)
    thread.start()
    kept.callback(thread.join)
    kept.callback(release.set)


def leak_a_native_thread(kept):
    """`threading` does not know of it, as with one of onnxruntime's."""
    lock = _thread.allocate_lock()
    lock.acquire()
    _thread.start_new_thread(lock.acquire, ())
    kept.callback(lock.release)


@pytest.mark.parametrize(
    ("leak", "complaint"),
    slow_after(
        1,
        [
            (leak_a_native_thread, "native threads"),
            (leak_an_object, "objects"),
            (leak_a_file, "files"),
            (leak_a_thread, "threads"),
        ],
    ),
)
def test_a_leak_in_each_session_is_caught(device, leak, complaint):
    def step():
        with Session() as session:
            cycle(session)
        leak(kept)

    with ExitStack() as kept, plugin_init(), pytest.raises(AssertionError, match=f"^{complaint}"):
        assert_flat(step, 30, patience=0.2)
