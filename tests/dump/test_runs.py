"""Which runs `compare` takes from a tree, and what it makes of ops that only one side has."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from dump_kit import command, dump_model, parsed

from npucore import asc
from npucore.device import Device
from npucore.dump import DumpTensor, compare, export, write_dump
from npucore.graph import Session, plugin_init
from npucore.support.errors import UsageError

OLD, NEW = "20260101120000", "20260101120001"
T = 1767268800000000
NET = "net (float[2] x) => (float[2] y) { [square] s = Mul(x, x)  [root] y = Sqrt(s) }"
X = np.float32([1, 2])


@pytest.fixture(autouse=True)
def _in_one_second_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("npucore.contract.dump_config.time.strftime", lambda *_: NEW)


def save(folder, value=1, ops="a b", roles="output", kind="Op", time=0):
    """Files as a card writes them, which record no run."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for task, op in enumerate(ops.split()):
        tensors = [DumpTensor.from_array(np.float32([value]), role) for role in roles.split()]
        now = T + time + task
        write_dump(Path(folder, f"{kind}.{op}.{task}.0.{now}"), op, tensors, dump_time=now)


def status(*arguments):
    done = command("compare", *arguments)
    if done.exit_code != 2 and "--json" not in arguments:
        assert compare(*arguments[:2], subset="--subset" in arguments).passed != bool(
            done.exit_code
        )
    return done.exit_code


@pytest.mark.parametrize("inner", ["0", "0/net/1/0"])
@pytest.mark.parametrize(("old", "new", "expected"), [(1, 2, 3), (2, 1, 0)])
def test_the_latest_folder_of_each_side_is_compared_and_named(inner, old, new, expected):
    save(f"a/{OLD}/{inner}", old)
    save(f"a/{NEW}/{inner}", new)
    save(f"b/{OLD}/{inner}", 7, "a b c")
    save(f"b/{NEW}/{inner}")
    assert status("a", "b") == expected
    assert f"Run: {Path('a', NEW)} (the latest of 2 runs)" in command("compare", "a", "b").stdout
    described = json.loads(command("compare", "a", "b", "--json").stdout)
    assert described["golden_run"] == {"paths": [str(Path("b", NEW))], "earlier": 1}
    assert status(f"a/{OLD}", "b") == 3 - expected


def test_an_empty_latest_run_does_not_fall_back_on_an_older_one():
    save(f"a/{OLD}/0")
    Path("a", NEW, "0").mkdir(parents=True)
    with pytest.raises(UsageError, match=f"the latest run, .*{NEW}, holds no tensor dump"):
        compare("a", f"a/{OLD}")


def test_a_fault_after_the_last_dump_leaves_the_comparison_incomplete():
    for side in "ab":
        save(f"{side}/{NEW}/0", time=10)
    save("b/extra-info/data-dump/0", ops="old")
    assert status("a", "b") == 0
    save("a/extra-info/data-dump/0", ops="stuck", time=20)
    assert status("a", "b") == 2


def test_each_socs_folder_has_its_own_latest_run():
    for side in "ab":
        save(f"{side}/one/{OLD}/0", 1)
        save(f"{side}/two/{NEW}/0", 2)
    assert [row.verdict for row in compare("a", "b").tensors] == ["equal"] * 4


@pytest.mark.parametrize(("value", "ops", "expected"), [(1, "a b", 0), (2, "a b", 3), (1, "a", 3)])
def test_a_higher_model_id_with_the_same_ops_is_a_later_run(value, ops, expected):
    save(f"a/{NEW}/0/net/1/0", 1 if expected else 5)
    save(f"a/{NEW}/0/net/2/0", value, ops)
    save(f"b/{NEW}/0/net/1/0")
    assert status("a", "b") == expected
    assert compare("a", "b").run.paths == (str(Path("a", NEW, "0/net/2")),)


@pytest.mark.parametrize("golden", ["b", "b.npz"])
def test_two_runs_within_one_second(golden):
    dump_model("b", NET, [X])
    np.savez("b.npz", square=X * X, root=X)
    for scale, expected in ((1, 0), (3, 3), (1, 0)):
        dump_model("a", NET, [scale * X])
        assert status("a", golden) == expected
    assert compare("a", golden).run.earlier == 2


def options(folder, **dump):
    Path(folder).mkdir(exist_ok=True)
    dump |= {"enableDump": 1, "dumpPath": folder}
    return {f"ge.exec.{key}": value for key, value in dump.items()}


@pytest.mark.parametrize(
    ("text", "dump"),
    [
        (NET.replace("root", "other"), {}),
        (NET.replace("net", "new"), {}),
        (NET, {"dumpData": "stats"}),
    ],
    ids=["other ops", "other model", "no tensors"],
)
def test_an_earlier_run_in_the_same_second_does_not_stand_in_for_the_latest(text, dump):
    for folder in "ab":
        dump_model(folder, NET, [X])
    dump_model(None, text, [3 * X], options=options("a", **dump))
    assert status("a", "b") == 2


def test_the_latest_of_several_subfolders_is_named():
    save(f"a/z/{OLD}/0/net/2/0", 5)
    save(f"a/y/{NEW}/0/net/1/0", 1, time=10)
    save("b")
    result = compare("a", "b")
    assert result.passed
    assert (result.run.paths, result.run.earlier) == ((str(Path("a/y", NEW)),), 1)


def test_a_golden_run_may_lack_only_the_ops_that_it_did_not_select():
    for folder in "ab":
        dump_model(folder, NET, [X])
    next(Path("b").rglob("Sqrt.*")).unlink()
    dump_model(None, NET, [X], options=options("selected", dumpLayer="square"))
    assert (status("a", "b"), status("a", "b", "--subset"), status("a", "selected")) == (3, 0, 0)
    assert "The golden run lacks root" in command("compare", "a", "b").stdout


@asc.jit
def idle(x: asc.GlobalAddress):
    pass


def launch(folder, *values):
    with Device(dump=folder):
        for value in values:
            idle[1](np.full(8, value, np.float32))


def test_launches_within_one_second():
    launch("b", 1, 2)
    for values, expected in (((1, 2), 0), ((1, 3), 3), ((1,), 3), ((1, 2, 2), 3), ((1, 2), 0)):
        launch("a", *values)
        assert status("a", "b") == expected


def test_two_graphs_of_one_name_in_one_run_are_both_compared():
    def run(folder, *scales):
        with Device(dump=folder), plugin_init(), Session() as session:
            for graph_id, scale in enumerate(scales):
                session.add_graph(graph_id, parsed(NET))
                session.run_graph(graph_id, [scale * X])

    run("b", 1, 2)
    for scales, expected in (((1, 2), 0), ((5, 2), 3), ((1, 5), 3), ((2,), 3)):
        run("a", *scales)
        assert status("a", "b") == expected


@pytest.mark.parametrize(
    ("places", "golden_places"),
    [
        (("0/net/1/0", "1/net/1/0"), ("0/net/1/0", "1/net/1/0")),
        (("0/net/1/0", "1/net/1/0"), ("4/other/1/0", "5/other/1/0")),
        (("0/encoder/1/0", "0/decoder/1/0"), ("0/encoder/2/0", "0/decoder/1/0")),
        (("0/net/1/0", "0/net/1/1"), ("0/net/1/0", "0/net/1/1")),
    ],
)
def test_devices_models_and_steps_pair_whatever_their_order_in_time(places, golden_places):
    for value, (place, golden_place) in enumerate(zip(places, golden_places, strict=True)):
        save(f"a/{NEW}/{place}", value, time=10 * value)
        save(f"b/{NEW}/{golden_place}", value, time=-10 * value)
    assert [row.verdict for row in compare("a", "b").tensors] == ["equal"] * 4
    shutil.rmtree(f"a/{NEW}/{places[1]}")
    assert (status("a", "b"), status("a", "b", "--subset"), status("b", "a")) == (3, 0, 0)


def test_graphs_of_one_name_with_other_ops_are_no_repeat():
    for side, ids in (("a", (1, 2)), ("b", (2, 1))):
        save(f"{side}/{NEW}/0/net/{ids[0]}/0", 1, "shared a b")
        save(f"{side}/{NEW}/0/net/{ids[1]}/0", 2, "shared c d")
    assert [row.verdict for row in compare("a", "b").tensors] == ["equal"] * 6


def test_a_path_inside_a_run_takes_that_part_of_the_golden_run():
    for side in "ab":
        for step in (0, 1):
            save(f"{side}/{NEW}/0/net/1/{step}", step)
    step = Path(f"a/{NEW}/0/net/1/1")
    assert [(row.step, row.verdict) for row in compare(step, "b").tensors] == [(1, "equal")] * 2
    first, last = sorted(step.iterdir())
    assert status(first, "b") == 0
    last.unlink()
    assert status(step, "b") == 3


def test_a_missing_op_or_tensor_fails_and_is_named():
    save("b", roles="output output")
    save("no_op", ops="a", roles="output output")
    save("no_tensor")
    for side, named in (("no_op", "b, in output 0"), ("no_tensor", "a, in output 1")):
        assert (status(side, "b"), status(side, "b", "--subset")) == (3, 0)
        assert f"This run lacks {named}." in command("compare", side, "b").stdout
    assert [(row.op_name, row.index) for row in compare("no_op", "b").missing] == [
        ("b", 0),
        ("b", 1),
    ]


def test_a_subset_still_fails_on_a_divergence():
    save("a", 2, "a")
    save("b")
    assert status("a", "b", "--subset") == 3


@pytest.mark.parametrize(("roles", "expected"), [("output", 0), ("input", 3)])
def test_a_run_need_not_dump_inputs_but_must_dump_outputs(roles, expected):
    save("a", roles=roles)
    save("b", roles="input output")
    assert status("a", "b") == expected


@pytest.mark.parametrize(
    ("kind", "op", "expected"),
    [("TransData", "trans_TransData_3", 0), ("Cast", "trans_Cast_0", 0), ("Cast", "my_cast", 3)],
)
def test_the_ops_that_a_cards_compiler_adds_are_not_missing(kind, op, expected):
    save("ours")
    save("card")
    save("card", ops=op, kind=kind)
    assert (status("ours", "card"), status("card", "ours")) == (expected, 0)


def golden_arrays(**values):
    Path("g").mkdir()
    for op, series in values.items():
        for time, value in enumerate(series):
            np.save(f"g/{op}.0.{T + time}.npy", np.float32([value]))


@pytest.mark.parametrize(("series", "expected"), [([5, 1], 0), ([1, 5], 3)])
def test_the_latest_golden_array_is_taken(series, expected):
    save("a")
    golden_arrays(a=series, b=[1])
    assert (status("a", "g"), compare("a", "g").golden_run.earlier) == (expected, 1)


@pytest.mark.parametrize(
    ("series", "expected"), [([0, 1], 0), ([7, 7, 0, 1], 0), ([0, 1, 7, 7], 3), ([0, 1, 2], 3)]
)
def test_golden_arrays_of_several_steps(series, expected):
    for step in (0, 1):
        save(f"a/{NEW}/0/net/1/{step}", step, time=10 * step)
    golden_arrays(a=series, b=series)
    assert status("a", "g") == expected


def test_export_keeps_runs_apart_and_show_points_at_the_latest():
    save(f"a/{OLD}/0/net/1/0", 5)
    save(f"a/{NEW}/0/net/1/0", 6)
    save(f"a/{NEW}/0/net/2/0", 1)
    save("b")
    latest = str(Path("a", NEW, "0/net/2"))
    assert f"the latest is {latest}" in command("export", "a", "--output", "arrays").stderr
    assert len(list(Path("arrays").rglob("*.npy"))) == 6
    assert status("b", "arrays") == 0
    assert latest in command("show", "a").stderr


@pytest.mark.parametrize("length", [200, 300])
def test_the_export_of_a_long_name_is_matched(length):
    dump_model("a", NET.replace("square", "s" * length).replace("root", "r" + "s" * length), [X])
    export("a", "arrays")
    assert {row.verdict for row in compare("a", "arrays").tensors} == {"equal"}


def test_an_export_in_the_stored_layout_is_matched():
    dump_model("a", "net (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }", [np.diag(X)])
    export("a", "arrays", stored=True)
    assert {row.verdict for row in compare("a", "arrays").tensors} == {"equal"}
