"""Rates, and the kernels that hold the estimates against the vendor's measurements."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import npucore_v200
import pytest

from npucore.backend import BackendError, Pipe, Space, TableBackend
from npucore.platform import find_soc
from npucore.plugins import registry
from npucore.support.errors import UsageError

LEAST = "memory_rate = 8\nl2_rate = 16\n"
SOC = "Ascend910B1"


@pytest.mark.parametrize(
    ("name", "clock", "memory", "l0a"),
    [
        ("Ascend910B", 900, 30 * 32, 512),
        ("Ascend310P7", 550, 8 * 17, 512),
        ("Ascend910B1", 1850, 24 * 32, 256),
        ("Ascend910B4", 1500, 20 * 32, 256),
    ],
)
def test_each_soc_has_its_own_clock_and_bandwidth(name, clock, memory, l0a):
    soc = find_soc(name)
    rates = registry().hooks(soc).npucore_rates(soc=soc)
    assert (rates.clock_mhz, rates.memory_rate) == (clock, memory)
    assert rates.paths[Space.L1, Space.L0A] == l0a


@pytest.fixture
def rates_of(tmp_path):
    """Reads a `rates.toml` with this text."""
    shutil.copy(Path(npucore_v200.__file__).with_name("hardware.toml"), tmp_path)
    backend = TableBackend(tmp_path, npucore_v200.backend.npucore_backend())

    def read(text, soc=None):
        (tmp_path / "rates.toml").write_text(text, "utf-8")
        return backend.npucore_rates(soc or find_soc(SOC))

    return read


def test_a_soc_may_differ_from_its_generation(rates_of):
    text = f"{LEAST}latency = {{V = 1, M = 2}}\n[socs.{SOC}]\nmemory_rate = 2\nlatency.V = 3"
    rates = rates_of(text)
    assert (rates.memory_rate, rates.latency) == (48, {Pipe.V: 3, Pipe.M: 2})
    assert rates_of(text, find_soc("Ascend910B2")).memory_rate == 24 * 8


@pytest.mark.parametrize("device", [{}, {"CUBE_FREQ": "0"}])
def test_a_soc_with_no_clock_is_refused_unless_the_table_has_one(rates_of, device):
    soc = replace(find_soc(SOC), device=device)
    with pytest.raises(UsageError, match="cube_freq"):
        rates_of(LEAST, soc)
    assert rates_of(f"{LEAST}clock_mhz = 700", soc).clock_mhz == 700


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (f"socs.{SOC}.memory_rate = 0", "memory_rate takes only numbers above 0"),
        (f"socs.{SOC}.memory_rate = '8'", "memory_rate takes only numbers above 0"),
        ("paths.'GM>UB' = nan", "paths takes only"),
        ("paths.GM-UB = 1", "'GM-UB' must read SOURCE>DESTINATION"),
        ("latency.V = -1", "latency takes only"),
        ("latency.VEC = 1", "unknown pipe 'VEC'"),
        ("vector = 3", "vector: must be a table"),
        ("vector.'exp:flaot16' = 3", "did you mean float16"),
        ("cube_k.hf23 = 3", "did you mean hf32"),
        ("cube = [16, 16]", "three numbers"),
        ("isue_cycles = 1", "issue_cycles"),
    ],
)
def test_a_bad_figure_is_named(rates_of, fault, message):
    with pytest.raises(BackendError, match=f"rates.toml: .*{message}"):
        rates_of(LEAST + fault)


def test_a_missing_figure_is_named(rates_of):
    with pytest.raises(BackendError, match="l2_rate: is missing"):
        rates_of("memory_rate = 1")


@pytest.fixture
def estimates(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    yield __import__("estimates")
    del sys.modules["estimates"]


@pytest.mark.parametrize(
    ("run", "least_bytes"),
    [
        (lambda e: e.add.run(48, 4096, 2, side=512), 3 * 2 * 512**2),
        (lambda e: e.copies.run_ub(16, 64, 4, 2, side=768), 2 * 768**2),
        (lambda e: e.copies.run_l1(32, 64, side=768), 2 * 768**2),
        (lambda e: e.products.run_library(256, 384, True, side=512), 3 * 2 * 512**2),
        (lambda e: e.products.run_basic(256, 256, side=512), 3 * 2 * 512**2),
    ],
)
def test_the_vendors_kernels_are_right_and_beat_no_memory(estimates, run, least_bytes):
    assert estimates.estimate(lambda: run(estimates)) > least_bytes / (24 * 32 * 1850)
