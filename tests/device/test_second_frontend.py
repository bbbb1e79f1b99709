"""All that a front end gets from the layers below it, shown on a toy language."""

import ast
import inspect
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import toy_frontend
from kernel_kit import V100, findings_of, kinds, lines

from npucore.device import Device
from npucore.diagnostics.report import format_finding
from npucore.errors import NotModelledError
from npucore.machine.stopping import ACTIVE_LAUNCHES


@pytest.fixture
def toy(tmp_path):
    def load(text):
        path = tmp_path / "kernel.toy"
        path.write_text(textwrap.dedent(text).strip())
        return toy_frontend.Toy(path)

    return load


def test_the_toy_needs_only_the_library_the_device_and_the_contract():
    nodes = ast.walk(ast.parse(inspect.getsource(toy_frontend)))
    modules = [node.module.split(".") for node in nodes if isinstance(node, ast.ImportFrom)]
    layers = {parts[1] for parts in modules if parts[0] == "npucore"}
    assert layers == {"ascendc", "contract", "device", "errors"}


TWO_FILLS = """
    Main:
        Fill {}
        {}
        Fill
    Fill:
        Duplicate 0 1
"""


def test_a_race_is_told_in_the_language_with_its_callers(toy):
    (found,) = findings_of(toy(TWO_FILLS.format("", "SetValue 0 1")).launch, V100)
    assert found.kind == "race"
    assert [place.call_path[-1][1] for place in found.locations] == [2, 4]
    assert "Duplicate on V" in found.message
    assert "PipeBarrier(PIPE_V) between lines 2 and 4" in found.hint
    assert "6 | Duplicate 0 1" in format_finding(found)
    assert findings_of(toy(TWO_FILLS.format("", "PipeBarrier PIPE_V")).launch, V100) == []


def test_a_hint_names_the_functions_of_the_language(toy):
    program = toy("""
        Main:
            Duplicate 0 2
            Fill
        Fill:
            Duplicate 0 1
    """)
    (found,) = findings_of(program.launch, V100)
    assert "Duplicate in Main" in found.hint
    assert "Duplicate in Fill" in found.hint


@pytest.mark.parametrize(
    ("comment", "left", "advised"),
    [
        ("// npucore: ignore[race]", [], False),
        ("// npucore: ignore[leak]", ["race"], False),
        ("// npucore: ignore[rase]", ["race"], True),
    ],
)
def test_the_comments_of_the_language_silence(comment, left, advised, toy):
    found = findings_of(toy(TWO_FILLS.format(comment, "SetValue 0 1")).launch, V100)
    assert kinds(found) == left
    assert any("`// npucore: ignore[race]`" in each.hint for each in found) is advised


def test_an_exception_is_spelled_too(toy):
    with pytest.raises(NotModelledError, match="it has SetValue"):
        toy("Main:\n Sort").launch()


HANDOVER = """
    Main:
        OnBlock 0 Consume
        OnBlock 1 Produce
    Consume:
        WaitWhile {} 0
        CopyWord 16 8
    Produce:
        SetValue 8 42
        SetValue 0 1
"""


def test_a_spin_orders_two_cores(toy):
    with Device(V100) as device:
        assert toy(HANDOVER.format(0)).launch(blocks=2)[16] == 42
    assert device.findings == []


def test_a_spin_that_does_not_wait_orders_nothing(toy):
    program = toy(HANDOVER.format(1))
    found = findings_of(lambda: program.launch(2, [0, 1, *[0] * 30]), V100)
    assert (kinds(found), lines(found[0])) == (["cross-core-race"], {6, 8})


def test_an_endless_spin_meets_the_turn_limit(toy):
    (found,) = findings_of(toy(HANDOVER.format(0)).launch, V100)
    assert (found.kind, found.locations[0].call_path[-1][1], lines(found)) == ("deadlock", 2, {5})
    assert "without a proof" in found.message


@pytest.mark.parametrize("endless", ["Hang", "CountForever"])
def test_a_launch_is_stopped_by_its_front_end_or_by_the_flag(endless, toy):
    program, device = toy(f"Main:\n Work\nWork:\n {endless}"), Device(V100)

    def launch():
        with device:
            program.launch()

    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(launch)
        assert program.stuck.wait(30)
        ACTIVE_LAUNCHES.stop_others()
        assert isinstance(ended.exception(30), KeyboardInterrupt)
    (found,) = device.findings
    assert found.kind == "interrupted"
    assert [line for _, line in found.locations[0].call_path] == [4, 2]
