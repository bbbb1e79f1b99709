import runpy
from pathlib import Path

import pytest
from pyasc_kit import run_script

cases = runpy.run_path(str(Path(__file__).with_name("sync_cases.py")))


def run(body, tmp_path):
    path = tmp_path / "case.py"
    path.write_text(cases["script"](body), encoding="utf-8")
    return run_script(path)


@pytest.mark.parametrize("name", cases["CASES"])
def test_each_gap_in_the_inserted_synchronisation_is_a_warning(name, tmp_path):
    body, gaps = cases["CASES"][name]
    found = run(body, tmp_path)
    assert {(each.kind, each.severity) for each in found} <= {("not-portable", "warning")}
    assert all("insert_sync" in each.message for each in found)
    pairs = {tuple(place.pipe for place in each.locations) for each in found}
    # A checker that remembers only a byte's last write names the first gap on its way.
    assert pairs <= gaps
    assert bool(pairs) == bool(gaps)


def test_a_tensor_that_a_block_rebinds_is_said_to_be_unchecked(tmp_path):
    body = "a, b = auto(), auto()\nif n > 1:\n a = b\nasc.duplicate(a, 1.0, 64)"
    (found,) = run(body, tmp_path)
    assert "has not checked" in found.message
