import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_kit import findings_of, lines, marked
from pyasc_kit import rejections, run_script

from npucore import asc
from npucore.device import Device

cases = runpy.run_path(str(Path(__file__).with_name("portability_cases.py")))


def run(case, tmp_path):
    """A case's findings, and its marked lines."""
    path, text = tmp_path / "case.py", cases["script"](case)
    path.write_text(text, encoding="utf-8")
    here = {n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# here")}
    return run_script(path), here


@pytest.mark.parametrize(
    ("case", "words", "rejected"),
    [(case, words, True) for case, words in cases["REJECTED"]]
    + [(case, words, False) for case, words, _ in cases["MISCOMPILED"]],
)
def test_a_trap_is_one_warning_at_its_lines(case, words, rejected, tmp_path):
    (found,), here = run(case, tmp_path)
    assert (found.kind, found.severity) == ("not-portable", "warning")
    assert words in found.message
    assert found.hint
    assert bool(rejections([found])) == rejected
    assert lines(found) == here or not here


@pytest.mark.parametrize("case", cases["PORTABLE"])
def test_what_pyasc_compiles_gives_nothing(case, tmp_path):
    assert run(case, tmp_path)[0] == []


def test_each_set_of_constants_is_judged_on_its_own():
    @asc.jit
    def kernel(n, off: asc.ConstExpr[bool]):
        if off:
            min(n, 1)

    counts = [len(findings_of(lambda off=off: kernel[1](1, off))) for off in (False, True) * 2]
    assert counts == [0, 1, 0, 1]


def test_a_branch_that_no_core_takes_is_still_compiled():
    @asc.jit
    def kernel(n: int):
        if n > 100:
            print(n)  # here

    (found,) = findings_of(lambda: kernel[8](1))
    assert (lines(found), found.count) == (marked(kernel), 1)
    with Device(check="off") as device:
        kernel[1](1)
    assert device.findings == []


def test_a_call_that_the_soc_refuses_gets_only_the_error():
    @asc.jit
    def kernel(n: int):
        tile = asc.LocalTensor(asc.int8, asc.TPosition.VECCALC, 0, 64)
        if n > 0:
            asc.add(tile, tile, tile, 64)

    assert [found.kind for found in findings_of(lambda: kernel[1](1))] == ["unsupported"]
    assert [found.kind for found in findings_of(lambda: kernel[1](0))] == ["not-portable"]


def test_a_settings_object_is_read_again_when_it_changes():
    @asc.jit
    def kernel(settings: asc.ConstExpr):
        if settings.verbose:
            print(end="")

    settings = type("Settings", (), {})()
    for settings.verbose in (True, False):
        assert len(findings_of(lambda: kernel[1](settings))) == settings.verbose


class Settings:
    def __init__(self):
        self.asked = []

    def wide(self):
        self.asked.append(True)
        return len(np.random.default_rng(0).permutation(3)) > 5

    def double(self, value):
        try:
            return value * 2
        finally:
            pass

    def total(self, items):
        return sum(item for item in items)

    def table(self):
        return [[0 for _ in range(1000)] for _ in range(1000)]

    def __repr__(self):
        raise RuntimeError("nothing needs this")


def test_the_reading_runs_none_of_the_users_code():
    @asc.jit
    def kernel(settings: asc.ConstExpr):
        settings.wide()

    settings = Settings()
    assert findings_of(lambda: kernel[1](settings)) == []
    assert settings.asked == [True]


def test_a_branch_that_cannot_be_decided_matters_only_if_it_holds_a_trap():
    @asc.jit
    def kernel(n, settings: asc.ConstExpr, faulty: asc.ConstExpr[bool]):
        if settings.wide():  # here
            asc.printf("%d", n + 1)
            if faulty:
                min(n, 1)  # here

    assert findings_of(lambda: kernel[1](1, Settings(), False)) == []
    (found,) = findings_of(lambda: kernel[1](1, Settings(), True))
    assert "cannot tell whether pyasc compiles this line" in found.message
    assert lines(found) == marked(kernel)


def test_a_method_that_cannot_be_read_is_named_if_it_gets_a_run_time_value():
    @asc.jit
    def kernel(n, settings: asc.ConstExpr):
        settings.double(2)
        settings.double(n)  # here

    (found,) = findings_of(lambda: kernel[1](1, Settings()))
    assert "cannot read double" in found.message
    assert lines(found) == marked(kernel)


@pytest.mark.slow
def test_a_kernel_that_unrolls_too_far_is_said_to_be_unchecked():
    @asc.jit
    def kernel(turns: asc.ConstExpr[int]):
        for _ in asc.static_range(turns):
            for _ in asc.static_range(1000):
                pass

    assert findings_of(lambda: kernel[1](50)) == []
    (found,) = findings_of(lambda: kernel[1](200))
    assert "has not checked" in found.message


@pytest.mark.slow
def test_a_comprehension_counts_towards_that_limit():
    @asc.jit
    def kernel(settings: asc.ConstExpr):
        settings.table()

    (found,) = findings_of(lambda: kernel[1](Settings()))
    assert "too much code" in found.message


def test_a_loop_over_a_call_that_is_not_known_is_left_alone():
    class Walker:
        def walk(self, settings):
            for _ in settings.total(np.arange(3)).flatten():
                pass

    @asc.jit
    def kernel(walker: asc.ConstExpr, settings: asc.ConstExpr):
        walker.walk(settings)

    assert findings_of(lambda: kernel[1](Walker(), Settings())) == []


def test_a_kernel_that_cannot_be_read_still_runs(capsys):
    @asc.jit
    def kernel(items: asc.ConstExpr):
        asc.printf("%d", items[0])

    endless = [7]
    endless.append(endless)
    (found,) = findings_of(lambda: kernel[1](endless))
    assert (found.severity, "has not checked" in found.message) == ("warning", True)
    assert capsys.readouterr().out.strip() == "7"


def calls_in(work):
    """How many Python functions `work` calls, on this thread and in its cores."""
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        findings_of(work)
    finally:
        sys.setprofile(None)
    return events.count("call")


TABLE = [0]


@asc.jit
def look_up(settings: asc.ConstExpr):
    for _ in asc.static_range(settings.turns):
        _ = TABLE[0]


def test_the_reading_does_not_grow_with_a_table(monkeypatch):
    def launch(size):
        monkeypatch.setitem(globals(), "TABLE", [0] * size)
        settings = SimpleNamespace(turns=10, table=TABLE)
        return calls_in(lambda: look_up[1](settings, always_compile=True))

    launch(1)
    assert launch(200_000) < 2 * launch(2000)


def test_a_kernel_is_read_once_for_equal_objects_and_a_changed_global(monkeypatch):
    def launch():
        return calls_in(lambda: look_up[1](SimpleNamespace(turns=300)))

    launch()
    monkeypatch.setitem(globals(), "TABLE", [1])
    first = launch()
    assert launch() < first / 4


def test_arguments_in_another_order_are_told_pyascs():
    @asc.jit
    def kernel(x):
        x_gm = asc.GlobalTensor()
        x_gm.set_global_buffer(x)
        line, target = asc.CacheLine.SINGLE_CACHE_LINE, asc.DcciDst.CACHELINE_OUT
        asc.data_cache_clean_and_invalid(line, target, x_gm)

    (found,) = findings_of(lambda: kernel[1](np.zeros(16, np.int32)))
    assert "it takes data_cache_clean_and_invalid(entire_type, dst, " in found.hint
