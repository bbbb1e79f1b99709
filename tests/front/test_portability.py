import runpy

import numpy as np
import pytest
from kernel_kit import findings_of, lines, marked

from npucore import asc
from npucore.device import Device

cases = runpy.run_path(__file__.replace("test_portability", "portability_cases"))


def load(body, tmp_path):
    path = tmp_path / "case.py"
    path.write_text(cases["module_text"](body), encoding="utf-8")
    module = runpy.run_path(str(path), {"asc": asc, "Struct": asc.Struct, "Field": asc.Field})
    kernel, out = module["kernel"], np.zeros(8, np.int32)
    return kernel, lambda on=True: kernel[1](out, 3, 1.5, module["Tiling"](rows=2), on, not on)


@pytest.mark.parametrize(("body", "words"), cases["TRAPS"])
def test_a_trap_is_one_warning_at_its_lines(body, words, tmp_path):
    kernel, launch = load(body, tmp_path)
    (found,) = findings_of(launch)
    assert (found.kind, found.severity) == ("not-portable", "warning")
    assert words in found.message
    assert found.hint
    assert lines(found) == marked(kernel) or "# here" not in body


@pytest.mark.parametrize("body", cases["PORTABLE"])
def test_what_pyasc_compiles_gives_nothing(body, tmp_path):
    assert findings_of(load(body, tmp_path)[1]) == []


def test_each_set_of_constants_is_judged_on_its_own(tmp_path):
    _, launch = load("if off:\n a = min(n, 1)", tmp_path)
    counts = [len(findings_of(lambda on=on: launch(on))) for on in (True, False, True, False)]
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


def test_a_closure_is_out_of_pyascs_sight():
    size = 4

    @asc.jit
    def kernel():
        asc.array(asc.int32, size)  # here

    (found,) = findings_of(kernel[1])
    assert "enclosing function" in found.message
    assert lines(found) == marked(kernel)


def test_an_iterate_body_neither_carries_nor_passes_on_a_value():
    @asc.jit
    def kernel(n: int, matmul: asc.ConstExpr):
        if n > 100:
            count = n + 0
            with matmul.iterate():  # block
                count += 1  # stale
            asc.printf("%d", count)  # lost

    stale, lost = findings_of(lambda: kernel[1](1, object()))
    assert lines(stale) == marked(kernel, "# stale")
    assert lines(lost) == marked(kernel, "# lost") | marked(kernel, "# block")


def test_a_settings_object_is_read_again_when_it_changes():
    @asc.jit
    def kernel(settings: asc.ConstExpr):
        if settings.verbose:
            print(end="")

    settings = type("Settings", (), {})()
    for settings.verbose in (True, False):
        assert len(findings_of(lambda: kernel[1](settings))) == settings.verbose
