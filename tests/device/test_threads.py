"""Host threads that launch at once, each on its own device."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import stress_kit as kit
from kernel_kit import V100, V200, V220

from npucore.asc.lib import runtime
from npucore.asc.runtime.config import set_platform
from npucore.contract.findings import KernelError
from npucore.contract.options import Options
from npucore.device import Device, current_device
from npucore.device.scopes import configure
from npucore.diagnostics.journal import Journal
from npucore.support import syntax

SOCS = [V100, V200, V220, V220]


@pytest.fixture(autouse=True)
def _fresh_process(monkeypatch):
    monkeypatch.delenv("NPUCORE_SOC", raising=False)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    with configure(None, Options(), Journal()):
        yield
    sys.setswitchinterval(interval)


def by_block(number):
    return Device(SOCS[number])


def by_platform(number):
    set_platform("Model", SOCS[number], device_id=number)
    return nullcontext()


def by_device_id(number):
    runtime.set_device(number)
    return nullcontext()


@pytest.mark.parametrize("rounds", [10, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("choose", [by_block, by_platform, by_device_id])
def test_each_thread_keeps_its_device_results_and_findings(choose, rounds):
    chosen = threading.Barrier(len(SOCS), timeout=30)

    def work(number):
        with choose(number):
            chosen.wait()
            device, handle = current_device(), runtime.malloc(32)
            for turn in range(rounds):
                kit.check_add(1000 * number + turn)
                if number == 2:
                    with pytest.raises(KernelError):
                        kit.overruns[1](np.zeros(8, np.int32))
            runtime.free(handle)
            assert current_device() is device
            return device

    with ThreadPoolExecutor(len(SOCS)) as pool:
        devices = list(pool.map(work, range(len(SOCS))))
    assert len(set(devices)) == len(SOCS)
    assert [d.soc.name for d in devices] == ([V220] * 4 if choose is by_device_id else SOCS)
    found = [[(each.kind, each.count) for each in device.findings] for device in devices]
    assert found == [[], [], [("out-of-bounds", rounds)], []]
    assert (runtime.current_platform(), runtime.current_device()) == (V220, 0)


def test_a_thread_that_has_not_chosen_follows_the_main_one():
    with ThreadPoolExecutor(1) as pool:
        for soc, number in [(V200, 3), (V100, 1)]:
            set_platform("Model", soc, device_id=number)
            assert pool.submit(current_device).result() is current_device()


def test_threads_parse_sources_at_once_while_the_collector_switches_them():
    def parse_at(depth):
        return parse_at(depth - 1) if depth else syntax.parse("x = [1, 2]\n" * 1000)

    gc.callbacks.append(lambda *_: time.sleep(0.0005))
    try:
        with ThreadPoolExecutor(4) as pool:
            trees = list(pool.map(parse_at, range(8)))
    finally:
        gc.callbacks.pop()
    assert [len(tree.body) for tree in trees] == [1000] * 8
