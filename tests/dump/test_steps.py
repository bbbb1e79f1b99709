"""Each step's files hold that step's values, inside If and loops too."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from dump_kit import command, dump_model

from npucore.device import Device
from npucore.dump import DumpConfigWarning, _graphs, compare, export, read_acl_config, read_dump
from npucore.graph import CustomOp, GraphBuilder, Session, plugin_init
from npucore.support.errors import UsageError

X = np.float32([1, 2])
BRANCH = """g (float[2] x, bool c) => (float[2] y) {
    [branch] y = If(c) <
        then_branch = yes () => (float[2] a) { [square] a = Mul(x, x) },
        else_branch = no () => (float[2] b) { [negate] b = Neg(x) }
    >
}"""
LOOP = """g (float[2] x, int64 n) => (float[2] y) {
    [loop] y = Loop(n, "", x) <
        body = turn (int64 i, bool go, float[2] v) => (bool go, float[2] w) {
            [double] w = Add(v, v)
        }
    >
}"""
SCAN = """g (float[] x) => (float[] y) {
    [rows] y = Scan(x) <num_scan_inputs = 1, body = outer (float[] row) => (float[] out) {
        [cells] out = Scan(row) <num_scan_inputs = 1, body = inner (float v) => (float w) {
            [positive] c = Cast <to = 9> (v)
            [choice] w = If(c) <
                then_branch = yes () => (float a) { [negate] a = Neg(v) },
                else_branch = no () => (float b) { [same] b = Abs(v) }
            >
        }>
    }>
}"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dumps(node, folder="d"):
    return [read_dump(path) for path in sorted(Path(folder).rglob(f"*.{node}.*"))]


def outputs(node):
    return [dump.outputs[0].logical().tolist() for dump in dumps(node)]


def acl(**dump):
    Path("d").mkdir()
    Path("acl.json").write_text(json.dumps({"dump": {"dump_path": "d", **dump}}))
    return read_acl_config("acl.json")


def test_only_the_taken_branch_is_dumped():
    dump_model("d", BRANCH, [X, np.array(True)], [X, np.array(False)])
    assert (outputs("square"), outputs("negate")) == ([[1, 4]], [[-1, -2]])
    assert [dump.path.parent.name for dump in dumps("square") + dumps("negate")] == ["0", "1"]
    assert outputs("branch") == [[1, 4], [-1, -2]]


def test_the_names_of_iterations_are_in_order_even_if_the_clock_stands(monkeypatch):
    monkeypatch.setattr(_graphs.time, "time_ns", lambda: 1767268800 * 10**9)
    dump_model("d", LOOP, [X, np.array(12)])
    assert outputs("double") == [[2**n, 2 ** (n + 1)] for n in range(1, 13)]
    assert [dump.iteration for dump in dumps("double")] == [(n,) for n in range(12)]
    assert "iteration: [11]" in command("show", dumps("double")[-1].path).stdout
    assert dumps("double")[0].attrs == {}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"layer": ["double"]}, ["double"] * 2),
        ({"layer": ["loop"]}, ["loop"]),
        ({"opname_range": [{"begin": "loop", "end": "loop"}]}, ["double", "double", "loop"]),
    ],
)
def test_a_list_selects_the_nodes_in_a_loop(entry, expected):
    config = acl(dump_level="op", dump_list=[{"model_name": "g", **entry}])
    dump_model(config, LOOP, [X, np.array(2)])
    assert sorted(path.name.split(".")[1] for path in Path("d").rglob("*.*")) == expected


def test_statistics_of_each_iteration():
    dump_model(acl(dump_data="stats", dump_list=[{"layer": ["double"]}]), LOOP, [X, np.array(3)])
    tables = (path.read_text().splitlines() for path in sorted(Path("d").rglob("*.csv")))
    assert [float(next(csv.DictReader(table))["Max Value"]) for table in tables] == [4, 8, 16]


def test_an_overflow_dump_has_the_iteration_that_overflows():
    dump_model(acl(dump_debug="on"), LOOP, [X, np.array(15)])
    assert [dump.iteration for dump in dumps("double")] == [(14,)]
    assert len(dumps("Node_OpDebug")) == 1


def test_a_long_loop_is_cut_short_with_a_warning(monkeypatch):
    monkeypatch.setattr(_graphs, "MAX_ITERATIONS", 3)
    with pytest.warns(DumpConfigWarning, match="first 3 iterations of 'double'"):
        dump_model("d", LOOP, [X, np.array(5)], [X, np.array(3)])
    assert (len(dumps("double")), outputs("loop")) == (6, [[32, 64], [8, 16]])


def test_iterations_are_paired_by_their_indices():
    dump_model("a", SCAN, [np.float32([[1, 0], [3, 4]])])
    dump_model("b", SCAN, [np.float32([[1, 2], [3, 4]])])
    result = compare("a", "b")
    rows = [row for row in result.tensors if (row.op_name, row.role) == ("negate", "output")]
    assert {row.iteration: row.verdict for row in rows} == {
        (0, 0): "equal",
        (1, 0): "equal",
        (1, 1): "equal",
        (0, 1): "unmatched",
    }
    assert "diverges is positive, in input 0, iteration 0/1." in command("compare", "a", "b").stdout


@pytest.mark.parametrize("golden", ["b", "arrays"])
def test_a_missing_iteration_fails(golden):
    for folder in "ab":
        dump_model(folder, LOOP, [X, np.array(3)])
    export("b", "arrays")
    assert compare("a", golden).passed
    dumps("double", "a")[-1].path.unlink()
    assert {row.op_name for row in compare("a", golden).missing} == {"double"}


def test_dumps_hold_the_noise_that_the_step_returned():
    text = "g (float[2] x) => (float[2] y) { [noise] n = RandomNormalLike(x)  [sum] y = Add(x, n) }"
    dumped, plain = (
        [step["y"].tolist() for step in dump_model(folder, text, [X], [X])]
        for folder in ("d", None)
    )
    assert outputs("sum") == dumped == plain
    assert dumped[0] != dumped[1]


def counting(fail_at=None):
    """A graph that adds to a variable the number of times that its custom op has been called."""
    calls = []

    def count(x, y):
        calls.append(None)
        if len(calls) == fail_at:
            raise ValueError("on purpose")
        y[...] = len(calls)

    op, builder = CustomOp(type="Count", run=count), GraphBuilder("g")
    negated = builder.op("Neg", builder.input("x", np.float32, [1]), name="before")
    total = builder.variable("total", np.zeros(1, np.float32))
    following = builder.op("Add", total, builder.custom(op, negated, name="count"), name="sum")
    builder.assign(total, following)
    builder.output("y", following)
    return op, builder.build()


def test_queued_steps_call_a_custom_op_once_and_move_a_variable_once():
    op, graph = counting()
    with Device(dump="d"), plugin_init(), Session(custom_ops=[op]) as session:
        session.add_graph(0, graph)
        futures = [session.run_graph_async(0, [X[:1]]) for _ in range(3)]
        assert [future.result()["y"].item() for future in futures] == [1, 3, 6]
    assert (outputs("count"), outputs("sum")) == ([[1], [2], [3]], [[1], [3], [6]])


def test_a_failed_step_leaves_its_files_only_until_its_number_is_used_again():
    op, graph = counting(fail_at=2)
    with Device(dump="d"), plugin_init(), Session(custom_ops=[op]) as session:
        session.add_graph(0, graph)
        session.run_graph(0, [np.float32([10])])
        with pytest.raises(ValueError, match="on purpose"):
            session.run_graph(0, [np.float32([20])])
        assert outputs("before") == [[-10], [-20]]
        session.run_graph(0, [np.float32([30])])
    assert outputs("before") == [[-10], [-30]]


def test_a_dump_that_cannot_be_written_fails_the_step_at_its_end():
    op, graph = counting()
    with Device(dump="d"), plugin_init(), Session(custom_ops=[op]) as session:
        session.add_graph(0, graph)
        Path("d").touch()
        with pytest.raises(UsageError, match="cannot create"):
            session.run_graph(0, [X[:1]])
        Path("d").unlink()
        # The op has been called twice, and the variable has moved once.
        assert session.run_graph(0, [X[:1]])["y"].item() == 2
