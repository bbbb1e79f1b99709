import runpy

import pytest
from kernel_kit import findings_of, kinds

from npucore.contract.hardware import KernelMode
from npucore.contract.launch import LaunchSpec
from npucore.device import Device, Finding, KernelError, Kind, current_device
from npucore.support.errors import UsageError

RACE = """
import npucore.asc as asc

@asc.jit(auto_sync=False)
def kernel():
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)  {before}
    {alone}
    tile.set_value(0, 1.0)  {first}
    asc.duplicate(
        tile,  {middle}
        0.0, 64,
    )  {last}
    text = "# npucore: ignore[race]"

kernel[2]()
"""


def race_with(tmp_path, newline="\n", **comments):
    blank = dict.fromkeys(("before", "alone", "first", "middle", "last"), "")
    path = tmp_path / "racy.py"
    path.write_text(RACE.format(**blank | comments), encoding="utf-8-sig", newline=newline)
    return findings_of(lambda: runpy.run_path(str(path)))


def launch(body):
    spec = LaunchSpec(kernel="k", site=(__file__, 1), mode=KernelMode.AIV_ONLY, blocks=2)
    current_device().launch(spec, body)


@pytest.mark.parametrize("where", ["first", "middle", "last"])
def test_a_comment_works_on_any_line_of_either_end(where, tmp_path):
    assert race_with(tmp_path, **{where: "# npucore: ignore[race]"}) == []


def test_a_comment_as_people_type_it(tmp_path):
    assert race_with(tmp_path, "\r\n", last="# why  #NPUcore : Ignore [ leak , RACE ] ok") == []


@pytest.mark.parametrize("where", ["before", "alone"])
def test_a_comment_covers_only_its_statement(where, tmp_path):
    assert kinds(race_with(tmp_path, **{where: "# npucore: ignore[race]"})) == ["race"]


@pytest.mark.parametrize(("rest", "advised"), [("[leak]", False), ("[rase]", True), ("", True)])
def test_a_comment_must_name_the_kind(rest, advised, tmp_path):
    (found,) = race_with(tmp_path, first=f"# npucore: ignore{rest}")
    assert ("# npucore: ignore[race]" in found.hint) is advised


@pytest.mark.parametrize("ignore", ["leak", " Leak, use_after_free,", [Kind.LEAK], {"race,leak"}])
def test_a_silenced_kind_raises_nothing_and_is_kept_apart(ignore):
    with Device(ignore=ignore) as device:
        launch(lambda core: core.report("leak", "left"))
        with pytest.raises(KernelError):
            launch(lambda core: core.report("capacity", "full"))
    assert kinds(device.findings) == ["capacity"]
    (silenced,) = device.silenced
    assert isinstance(silenced, Finding)
    assert (silenced.kind, silenced.count) == (Kind.LEAK, 2)


def test_an_inner_device_adds_to_what_is_silenced():
    with Device(ignore="leak"), Device(ignore="plugin:Bank_Conflict") as device:
        launch(lambda core: [core.report(kind, "odd") for kind in ("leak", "bank_conflict")])
    assert (device.findings, kinds(device.silenced)) == ([], ["bank_conflict", "leak"])


def test_a_fault_that_ends_the_launch_shows_anyway():
    def body(core):
        core.report("capacity", "tight")
        core.fail("capacity", "full")

    with Device(ignore="capacity") as device, pytest.raises(KernelError, match="full"):
        launch(body)
    assert "cannot be silenced" in device.findings[0].hint
    assert device.silenced == []


@pytest.mark.parametrize(
    ("ignore", "words"),
    [("rase", "did you mean race"), ("xyz", "plugin:NAME"), ("plugin:", "no kind"), (3, "names")],
)
def test_an_unknown_kind_is_refused(ignore, words):
    with pytest.raises(UsageError, match=words):
        Device(ignore=ignore)
