import io
import json
from dataclasses import replace

import pytest

from npucore.cli.console import print_table
from npucore.contract.findings import Finding, Kind, Location, Severity
from npucore.diagnostics.console import Console
from npucore.diagnostics.report import Report, format_finding
from npucore.support.errors import UsageError

BARE = Finding(kind=Kind.RACE, severity=Severity.ERROR, message="a clash", soc="Ascend910B1")


@pytest.fixture
def race(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "k.py"
    path.write_text("\n" * 8 + "    write(a)\n\tread(a)\n")
    locations = (
        Location(str(path), 9, "AIV_0", "V", "writes"),
        Location(str(path), 10, "AIV_0", "MTE3"),
    )
    return replace(
        BARE, hint="wait", count=4, kernel="k", vendor_code="ErrorSync2", locations=locations
    )


def test_the_text_form(race):
    assert format_finding(race).splitlines() == [
        "error[race]: a clash",
        "   --> k.py:9",
        "  9 | write(a)",
        "    | ^ AIV_0, pipe V: writes",
        "   --> k.py:10",
        " 10 | read(a)",
        "    | ^ AIV_0, pipe MTE3",
        "    = in kernel k on Ascend910B1, 4 times, vendor code ErrorSync2",
        "    = hint: wait",
    ]


def test_cores_at_one_line_are_folded():
    cores = ["AIV_47", *(f"AIV_{n}" for n in range(12)), "AIC_1", "AIC_0"]
    places = tuple(Location("gone.py", 3, core, note="waits") for core in cores)
    assert format_finding(replace(BARE, locations=places)).splitlines()[1:-1] == [
        "  --> gone.py:3",
        "   | ^ AIC_0, AIC_1, AIV_0..AIV_11, AIV_47: waits",
    ]


def test_many_different_remarks_are_counted():
    places = tuple(Location("gone.py", 3, f"AIV_{n}", note=f"polls {n}") for n in range(48))
    lines = format_finding(replace(BARE, locations=places)).splitlines()
    assert lines[-3:-1] == ["   | ^ AIV_3: polls 3", "   | ^ and 44 more at this line"]


@pytest.mark.parametrize("terminal", [False, True])
def test_users_text_stays_text(terminal, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    Console(stream).finding(replace(BARE, message="x[/bold] :smile: 张量\x1b[2J\r\u202e"))
    assert r"x[/bold] :smile: 张量\x1b[2J\r\u202e" in stream.getvalue()
    assert ("\x1b" in stream.getvalue()) == terminal


def test_a_tables_headings_and_cells_stay_text_on_a_terminal(monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr("sys.stdout", stream)
    print_table(["[/mean]", ":smile:"], [["[/max]", "[red]"]])
    assert all(text in stream.getvalue() for text in ("[/mean]", ":smile:", "[/max]", "[red]"))


def test_a_report_comes_back_from_json_despite_unknown_keys_and_kinds(race):
    report = Report(("Ascend910B1",), (race, replace(BARE, kind="from-a-plugin")))
    data = json.loads(report.to_json())
    data["later"] = data["findings"][0]["later"] = data["findings"][0]["locations"][0]["later"] = 1
    assert Report.from_json(json.dumps(data)) == report


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", '{"format": 2}', '{"format": 1, "socs": [], "findings": [7]}', b"\xff"],
)
def test_other_text_is_refused(text):
    with pytest.raises(UsageError, match="not an npucore report"):
        Report.from_json(text)
