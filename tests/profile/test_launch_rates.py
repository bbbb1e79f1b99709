"""Rates, and the kernels that hold the estimates against the vendor's measurements."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from npucore.contract.hardware import Pipe, Space
from npucore.contract.rates import rates_from_table
from npucore.platform import find_soc
from npucore.plugins import registry
from npucore.support.errors import UsageError

LEAST = {"memory_rate": 8, "l2_rate": 16}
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


def test_a_soc_may_differ_from_its_generation():
    own = {"memory_rate": 2, "latency": {"V": 3}}
    table = {**LEAST, "latency": {"V": 1, "M": 2}, "socs": {SOC: own}}
    rates = rates_from_table(table, find_soc(SOC))
    assert (rates.memory_rate, rates.latency) == (48, {Pipe.V: 3, Pipe.M: 2})
    assert rates_from_table(table, find_soc("Ascend910B2")).memory_rate == 24 * 8


@pytest.mark.parametrize("device", [{}, {"CUBE_FREQ": "0"}])
def test_a_soc_with_no_clock_is_refused_unless_the_table_has_one(device):
    soc = replace(find_soc(SOC), device=device)
    with pytest.raises(UsageError, match="cube_freq"):
        rates_from_table(LEAST, soc)
    assert rates_from_table({**LEAST, "clock_mhz": 700}, soc).clock_mhz == 700


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"memory_rate": 0}, "memory_rate takes only numbers above 0"),
        ({"memory_rate": "8"}, "memory_rate takes only numbers above 0"),
        ({"paths": {"GM>UB": float("nan")}}, "paths takes only"),
        ({"paths": {"GM-UB": 1}}, "'GM-UB' is no path"),
        ({"latency": {"V": -1}}, "latency takes only"),
        ({"latency": {"VEC": 1}}, "'VEC' is no pipe"),
        ({"vector": 3}, "vector must be a table"),
        ({"cube": [16, 16]}, "three numbers"),
        ({"isue_cycles": 1}, "issue_cycles"),
    ],
)
def test_a_bad_figure_is_named(fault, message):
    with pytest.raises(ValueError, match=message):
        rates_from_table(LEAST | fault, find_soc(SOC))


def test_a_missing_figure_is_named():
    with pytest.raises(ValueError, match="l2_rate is missing"):
        rates_from_table({"memory_rate": 1}, find_soc(SOC))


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
