"""A finding inside a helper names the calls that led there."""

import json
import pickle
import subprocess
import sys
import textwrap
from copy import deepcopy

import numpy as np
import pytest
from kernel_kit import findings_of, kinds, marked, without

from npucore import asc
from npucore.backend import Site
from npucore.contract.findings import MOST_CALLERS
from npucore.diagnostics.journal import MOST_CALL_PATHS
from npucore.diagnostics.report import Report, format_finding

UB = asc.TPosition.VECIN


def line(function, mark):
    (number,) = marked(function, mark)
    return number


def chains(finding):
    return [[caller.line for caller in place.callers] for place in finding.locations]


def faults(kernel, *arguments, blocks=1):
    return without("not-portable", findings_of(lambda: kernel[blocks](*arguments)))


@asc.jit
def peek(address, index: int):
    words = asc.GlobalTensor()
    words.set_global_buffer(address)
    words.get_value(index)


@asc.jit
def peek_row(address, row: int):
    peek(address, row * 8)  # inner


@asc.jit
def rows(address, first: int, second: int):
    peek_row(address, first)  # first
    peek_row(address, 0)
    peek_row(address, second)  # second


INNER, FIRST, SECOND = line(peek_row, "# inner"), line(rows, "# first"), line(rows, "# second")


def eight():
    return np.zeros(8, np.int32)


def test_only_the_wrong_call_is_named():
    (found,) = faults(rows, eight(), 0, 1)
    assert chains(found) == [[INNER, SECOND]]
    assert {caller.file for caller in found.locations[0].callers} == {__file__}
    assert f"|   called from line {INNER}, from line {SECOND}\n" in format_finding(found)


def test_two_wrong_calls_are_one_finding_that_names_both():
    (found,) = faults(rows, eight(), 1, 2, blocks=3)
    assert (chains(found), found.count) == ([[INNER, FIRST], [INNER, SECOND]], 6)
    text = format_finding(found)
    assert text.count("words.get_value") == 1
    assert f"also called from line {INNER}, from line {SECOND}\n" in text


def test_a_later_launch_adds_its_call():
    def launch_twice():
        for wrong in [(1, 0), (0, 1), (1, 0)]:
            with pytest.raises(Exception, match="out-of-bounds"):
                rows[1](eight(), *wrong)

    (found,) = findings_of(launch_twice)
    assert (chains(found), found.count) == ([[INNER, FIRST], [INNER, SECOND]], 3)


def test_a_comment_on_a_call_silences_that_call_alone():
    @asc.jit
    def kernel(address, row: int):
        peek_row(address, 1)  # npucore: ignore[out-of-bounds]
        peek_row(address, row)  # here

    assert faults(kernel, eight(), 0) == []
    (found,) = faults(kernel, eight(), 1)
    assert (chains(found), found.count) == ([[INNER, line(kernel, "# here")]], 1)


def test_a_race_between_two_calls_of_one_line_is_fixed_between_the_calls():
    @asc.jit
    def fill(value: float):
        asc.duplicate(asc.LocalTensor(asc.float32, UB, 0, 64), value, 64)

    @asc.jit(auto_sync=False)
    def kernel():
        fill(1.0)  # first
        fill(2.0)  # second

    (found,) = faults(kernel)
    first, second = line(kernel, "# first"), line(kernel, "# second")
    assert (found.kind, chains(found)) == ("race", [[first], [second]])
    assert f"between lines {first} and {second}" in found.hint


def test_a_statement_without_a_call_has_its_callers_too():
    @asc.jit
    def share(total: int, parts: int):
        return total // parts  # division

    @asc.jit
    def kernel(parts: int):
        share(8, parts)  # here

    (found,) = faults(kernel, 0)
    assert found.locations[0].line == line(share, "# division")
    assert chains(found) == [[line(kernel, "# here")]]


def test_two_kinds_of_core_may_reach_a_helper_from_different_lines():
    @asc.jit
    def fill():
        asc.duplicate(asc.LocalTensor(asc.float32, UB, 0, 64), 1.0, 64)

    @asc.jit(kernel_type=asc.runtime.config.KernelType.MIX_AIC_1_1)
    def kernel():
        if asc.ascend_is_aic():
            fill()
        if asc.ascend_is_aiv():
            fill()

    assert faults(kernel) == []


def test_a_recursive_call_is_listed_once():
    @asc.jit
    def descend(address, depth: asc.ConstExpr[int]):
        if depth:
            descend(address, depth - 1)  # left
            descend(address, depth - 1)  # right
        else:
            peek(address, 8)

    (found,) = faults(descend, eight(), 9)
    assert found.count == 2**9
    assert all(len(chain) == len(set(chain)) for chain in chains(found))
    assert len(found.locations) <= MOST_CALL_PATHS


def test_a_deep_chain_keeps_both_ends():
    site = None
    for number in range(100):
        site = Site("deep.py", number, site)
    assert [caller.line for caller in site.callers] == [98, *reversed(range(MOST_CALLERS - 1))]


def test_a_site_is_interned_and_still_a_pair():
    site = Site("a.py", 3, Site("b.py", 7))
    assert site is Site("a.py", 3, Site("b.py", 7)) is deepcopy(site)
    assert site is pickle.loads(pickle.dumps(site))
    assert site != site.bare
    assert len({site, site.bare, Site("a.py", 3)}) == 2
    assert (*site, site[1], site == ("a.py", 3)) == ("a.py", 3, 3, True)


def test_a_report_keeps_the_callers_and_may_lack_them():
    report = Report(("Ascend910B1",), tuple(faults(rows, eight(), 0, 1)))
    assert Report.from_json(report.to_json()) == report
    data = json.loads(report.to_json())
    callers = data["findings"][0]["locations"][0].pop("callers")
    assert callers == [{"file": __file__, "line": INNER}, {"file": __file__, "line": SECOND}]
    older = Report.from_json(json.dumps(data))
    assert (kinds(older.findings), chains(older.findings[0])) == (["out-of-bounds"], [[]])


PROGRAM = """\
    import multiprocessing
    import numpy as np
    from npucore import asc

    @asc.jit
    def peek(address, index: int):
        words = asc.GlobalTensor()
        words.set_global_buffer(address)
        words.get_value(index)

    @asc.jit
    def kernel(address, first: int, second: int):
        peek(address, first)
        peek(address, second)

    def launch(*indices):
        kernel[1](np.zeros(8, np.int32), *indices)

    def test_first(): launch(8, 0)
    def test_second(): launch(0, 8)

    if __name__ == "__main__":
        for indices in [(8, 0), (0, 8)]:
            child = multiprocessing.get_context("spawn").Process(target=launch, args=indices)
            child.start()
            child.join()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "npucore run --report r.json",
        "npucore run --soc Ascend910B1,Ascend910A --report r.json",
        "pytest --npu-soc Ascend910B1 --npu-report r.json",
    ],
)
def test_the_callers_reach_the_report_from_other_processes(command, tmp_path):
    (tmp_path / "test_main.py").write_text(textwrap.dedent(PROGRAM))
    arguments = [sys.executable, "-m", *command.split(), "test_main.py"]
    subprocess.run(arguments, cwd=tmp_path, capture_output=True, check=False, timeout=120)
    findings = Report.from_json((tmp_path / "r.json").read_text()).findings
    assert len(findings) == 1 + command.count(",")
    assert all(chains(found) == [[13], [14]] for found in findings)
