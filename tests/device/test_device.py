import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from npucore.asc.runtime.config import Backend, Platform, set_platform
from npucore.contract.findings import KernelError
from npucore.contract.launch import LaunchSpec
from npucore.contract.options import Options
from npucore.device import Device, FindingWarning, current_device
from npucore.device.scopes import configure
from npucore.diagnostics.journal import Journal
from npucore.platform import find_soc
from npucore.support.errors import NpuError, UsageError


@pytest.fixture(autouse=True)
def no_soc_in_the_environment(monkeypatch):
    monkeypatch.delenv("NPUCORE_SOC", raising=False)


def launch(body=lambda core: None, blocks=1):
    current_device().launch(LaunchSpec(kernel="k", site=("k.py", 1), blocks=blocks), body)


def racy(core):
    core.report("race", "two pipes meet")


def current_soc():
    return current_device().soc.name


@pytest.mark.parametrize("blocks", [0, -1, 65536, 2.0, "8", None, True])
def test_a_bad_block_count_is_refused(device, blocks):
    with pytest.raises(UsageError, match="block count of k"):
        launch(blocks=blocks)


def test_an_error_finding_raises_after_every_block_has_run(device):
    with pytest.raises(KernelError) as failure:
        launch(racy, np.int64(3))
    assert str(failure.value) == "kernel k on Ascend910B1: race: two pipes meet"
    assert [finding.count for finding in failure.value.findings] == [3]


def test_warn_mode_warns_and_merges_across_launches():
    device = Device(check="warn")
    for blocks in (2, 3):
        with device, pytest.warns(FindingWarning, match="two pipes meet"):
            launch(racy, blocks)
    assert [finding.count for finding in device.findings] == [5]


def test_a_warning_does_not_raise(device):
    with pytest.warns(FindingWarning, match="not-portable"):
        launch(lambda core: core.report("not-portable", "odd"))


@pytest.mark.parametrize("check", ["error", "warn", "off"])
def test_a_fatal_finding_raises_in_every_mode(check):
    with Device(check=check), pytest.raises(KernelError, match="unsupported"):
        launch(lambda core: core.require("teleport", "float16"))


def test_findings_survive_the_kernels_own_exception(device):
    def body(core):
        racy(core)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError, match="two pipes meet"):
        launch(body)
    assert [finding.kind for finding in device.findings] == ["race"]


def test_a_run_hears_once_of_each_finding_on_every_device():
    journal = Journal()
    with configure(None, Options(check="warn"), journal), warnings.catch_warnings(action="error"):
        launch(racy)
        launch(racy)
        with Device("Ascend910B3"):
            launch(racy)
        Device("Ascend910B2")
    assert journal.socs == [finding.soc for finding in journal.findings]
    assert journal.socs == ["Ascend910B1", "Ascend910B3"]
    assert [finding.count for finding in journal.findings] == [2, 1]


def test_set_platform_switches_soc_and_keeps_each_ones_memory():
    with configure(None, Options(check="off"), Journal()):
        block = current_device().memory.allocate(8)
        set_platform(Backend.Model, Platform.Ascend910B4_1)
        assert (current_soc(), current_device().options.check) == ("Ascend910B4-1", "off")
        set_platform("Model")
        assert current_soc() == "Ascend910B1"
        assert current_device().memory.is_valid(block)


@pytest.mark.parametrize("by_environment", [False, True])
def test_a_pinned_soc_wins_and_says_so_once(by_environment, monkeypatch, capsys):
    monkeypatch.setenv("NPUCORE_SOC", "ascend910b3" if by_environment else "Ascend910B2")
    with configure(None if by_environment else find_soc("Ascend910B3"), Options(), Journal()):
        for soc in (None, Platform.Ascend910B3, Platform.Ascend910B1, Platform.Ascend910B1):
            set_platform(Backend.Model, soc)
            assert current_soc() == "Ascend910B3"
    (said,) = capsys.readouterr().err.splitlines()
    assert "not on Ascend910B1" in said


def test_a_with_block_pins_its_soc_for_its_own_thread():
    with configure(find_soc("Ascend910B2"), Options(), Journal()):
        with Device("Ascend910B3") as outer, ThreadPoolExecutor(1) as pool:
            with Device("Ascend910B4"), outer:
                assert current_device() is outer
            set_platform(Backend.Model, Platform.Ascend910B1)
            assert current_device() is outer
            assert pool.submit(current_soc).result() == "Ascend910B2"
        assert current_soc() == "Ascend910B2"


def test_a_block_that_names_no_soc_follows_set_platform():
    with configure(None, Options(), Journal()), Device(check="warn") as device:
        set_platform(Backend.Model, Platform.Ascend910B3)
        launch(racy)
    assert [finding.soc for finding in device.findings] == ["Ascend910B3"]


def test_saturation_modes_follow_the_vendors_codes():
    new, old = Device("Ascend910B1"), Device("Ascend910A")
    assert (new.saturation_mode, old.saturation_mode) == (1, 0)
    new.saturation_mode = 0
    assert new.saturation_mode == 0
    for device, mode, status in [(new, 2, 107000), (old, 2, 107000), (old, 1, 207000)]:
        with pytest.raises(NpuError) as refusal:
            device.saturation_mode = mode
        assert refusal.value.status == status


def test_memory_is_capped_at_the_socs_size(device):
    with pytest.raises(NpuError, match="out of global memory"):
        device.memory.allocate(int(device.soc.device["MEMORY_SIZE"]) + 1)
