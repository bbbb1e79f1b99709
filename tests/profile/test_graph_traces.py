"""The timeline of a graph's nodes, and the `ge.exec.profiling*` options."""

import warnings
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from click.testing import CliRunner
from kernel_kit import V200, V220
from trace_kit import Trace

from npucore import asc
from npucore.backend import Rates, hookimpl
from npucore.cli.main import main
from npucore.device import Device
from npucore.graph import CustomOp, Graph, GraphBuilder, GraphWarning, Session, plugin_init
from npucore.plugins import registry
from npucore.profile import Profile
from npucore.support.errors import UsageError

NET = """(float[n, 64] x, float[64, 32] w) => (float[n, 32] y) <float two = {2}> {
    [folded] four = Mul(two, two)
    [product] p = MatMul(x, w)
    [view] v = Identity(p)
    [scale] s = Mul(v, four)
    [relu] y = Relu(s)
}"""


class RoundRates:
    """A cycle takes a microsecond."""

    def __init__(self, memory_rate=1e12, l2_rate=1e12):
        self.rates = Rates(clock_mhz=1, memory_rate=memory_rate, l2_rate=l2_rate, l2_size=1 << 20)

    @hookimpl(tryfirst=True)
    def npucore_rates(self):
        return self.rates


def model(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> net {text}')


def ones(*shapes):
    return [np.ones(shape, np.float32) for shape in shapes]


def run(options, text=NET, steps=(((384, 64), (64, 32)),), rates=None, mode="force_fp16", soc=V220):
    settings = {
        "ge.exec.precision_mode": mode,
        "ge.exec.profilingMode": 1,
        "ge.exec.profilingOptions": {"output": "out", **options},
    }
    with (
        registry().registered(rates or RoundRates()),
        Device(soc),
        plugin_init(settings),
        Session() as session,
    ):
        session.add_graph(0, Graph.from_onnx(model(text)))
        for shapes in steps:
            session.run_graph(0, ones(*shapes))
    return Trace(max(Path("out").iterdir())) if Path("out").exists() else None


def times(trace):
    return {node["name"]: node["dur"] for node in trace.slices("node")}


def marks(trace):
    return {mark["name"]: mark["ts"] for mark in trace.of("i")}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NPUCORE_SOC", raising=False)


def test_arithmetic_bound_nodes_and_automatic_points():
    trace = run({})
    # 24 x 2 x 4 steps of the cube on 24 cores; 384 x 32 halves, 128 at a time, on 48.
    assert times(trace) == {"product": 8, "scale": 2, "relu": 2}
    assert marks(trace) == {"fp_point: product": 0, "bp_point: relu": 12}
    assert trace.slices("node")[0]["args"]["inputs"] == "float16[384, 64], float16[64, 32]"
    assert (trace.about["estimated"], trace.about["finished"]) == (True, True)


def test_inputs_come_from_memory_and_results_through_the_cache():
    found = times(run({}, rates=RoundRates(memory_rate=2, l2_rate=8)))
    result = 2 * 384 * 32
    assert found["product"] == 2 * (384 * 64 + 64 * 32) / 2 + result / 8
    assert found["relu"] == 2 * result / 8


@pytest.mark.parametrize(
    ("node", "shapes", "multiply_adds"),
    [
        ("MatMul(a, b)", [(3, 5, 7), (3, 7, 2)], 3 * 5 * 7 * 2),
        ("MatMul(a, b)", [(7,), (3, 7, 2)], 3 * 7 * 2),
        ("MatMul(a, b)", [(3, 5, 7), (7,)], 3 * 5 * 7),
        ("MatMul(a, b)", [(0, 7), (7, 2)], 0),
        ("Gemm <transA = 1> (a, b)", [(7, 5), (7, 2)], 5 * 7 * 2),
        ("Conv <group = 2> (a, b)", [(1, 4, 5, 5), (6, 2, 3, 3)], 6 * 9 * 2 * 9),
        ("ConvTranspose(a, b)", [(1, 4, 5, 5), (4, 6, 3, 3)], 4 * 25 * 6 * 9),
    ],
)
def test_products_are_counted(node, shapes, multiply_adds):
    a, b = (",".join(map(str, shape)) for shape in shapes)
    text = f"(float[{a}] a, float[{b}] b) => (float[] y) {{ y = {node} }}"
    trace = run({"aic_metrics": "ArithmeticUtilization"}, text, [shapes])
    assert trace.slices("node")[0]["args"]["multiply_adds"] == multiply_adds


def test_each_step_has_its_own_shapes_and_the_given_points():
    steps = [((rows, 64), (64, 32)) for rows in (384, 768)]
    trace = run({"fp_point": "scale", "bp_point": "scale"}, steps=steps)
    assert [(x["args"]["step"], x["dur"]) for x in trace.slices("graph")] == [(0, 12), (1, 24)]
    assert [mark["ts"] for mark in trace.of("i")] == [8, 10, 12 + 16, 12 + 20]


def test_switches_and_metrics():
    quiet = run({"task_trace": "off"})
    assert (times(quiet), len(marks(quiet))) == ({}, 2)
    unmarked = run({"training_trace": "off", "aic_metrics": "memory"})
    assert marks(unmarked) == {}
    assert unmarked.slices("node")[-1]["args"]["bytes_written"] == 2 * 384 * 32
    assert sorted(p.name for p in Path("out").iterdir()) == ["net.1.trace.json", "net.2.trace.json"]


@pytest.mark.parametrize("aicpu", [True, False])
def test_a_node_on_the_ai_cpu_is_a_lower_bound(aicpu):
    text = "(float[1,1,3,3] x, float[1,1,3,3] w) => (float[1,1,1,1] y) { y = Conv(x, w) }"
    steps = [[(1, 1, 3, 3)] * 2]
    with pytest.warns(RuntimeWarning, match="AI CPU nodes is a lower bound"):
        trace = run({"aicpu": aicpu}, text, steps, mode="must_keep_origin_dtype", soc=V200)
    (root,) = trace.rows["graph", "AI CPU"]
    assert root["args"]["lower_bound"]
    assert ("why" in root["args"]) == aicpu


@pytest.mark.parametrize(
    ("options", "warning", "marked"),
    [
        ({"fp_point": "prodct"}, "no node matches 'prodct'.*did you mean", 1),
        ({"fp_point": "relu", "bp_point": "scale"}, "bp_point runs before fp_point", 2),
        ({"bp_point": "relu", "training_trace": "off"}, "while training_trace is off", 0),
        ({"aic_metrics": "L2Cache"}, "L2Cache is not modelled", 2),
        ({"aicpu": "on", "task_trace": "off"}, "aicpu has no effect", 2),
    ],
)
def test_an_option_without_its_effect_draws_a_warning(options, warning, marked):
    with pytest.warns(GraphWarning, match=warning):
        assert len(marks(run(options))) == marked


def test_no_output_no_mode_and_an_output_that_is_a_file():
    with pytest.warns(GraphWarning, match="write no file"):
        assert run({"output": ""}) is None
    with Device(), plugin_init(), Session() as session:
        options = {"ge.exec.profilingOptions": {"output": "out"}}
        with pytest.warns(GraphWarning, match="unless ge.exec.profilingMode"):
            session.add_graph(0, Graph.from_onnx(model(NET)), options)
    Path("file").touch()
    with pytest.raises(UsageError, match="output: there is no folder"):
        run({"output": "file/below"})


@asc.jit
def copy_row(x: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x, 64)
    y_gm.set_global_buffer(y, 64)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
    asc.data_copy(tile, x_gm, 64)
    asc.data_copy(y_gm, tile, 64)  # a race, which must count once


def launch(x, y):
    copy_row[1](x, y)


def test_a_custom_op_brings_its_kernel_once():
    op = CustomOp(type="Copy", run=launch)
    builder = GraphBuilder("g")
    builder.output("y", builder.custom(op, builder.op("Relu", builder.input("x", "float32", [64]))))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with Device(check="warn") as plain, Profile() as alone:
            launch(*ones(64, 64))
        with (
            Device(check="warn") as device,
            plugin_init(),
            Session(custom_ops=[op]) as session,
            Profile() as profile,
        ):
            session.add_graph(0, builder.build())
            session.run_graph_async(0, ones(64)).result()
    assert [f.count for f in device.findings] == [f.count for f in plain.findings] != []
    profile.write_trace("t.json")
    trace = Trace("t.json")
    (node,) = trace.rows["graph", "custom ops"]
    assert node["dur"] == pytest.approx(alone.microseconds, abs=0.002)
    (load,) = trace.rows["AIV_0", "MTE2"]
    assert 0 < node["span"][0] <= load["span"][0] < node["span"][1]
    assert trace.slices("launch") == []


def test_the_model_command():
    onnx.save(model(NET), "net.onnx")
    given = ["model", "run", "net.onnx", "--dim", "n=384", "--profile", "--trace"]
    with registry().registered(RoundRates()):
        done = CliRunner().invoke(main, [*given, "t.json", "--plot", "p.png"])
    assert done.exit_code == 0
    assert "graph net on Ascend910B1: 12.00 us" in done.stderr
    assert "MatMulV2 nodes, 67% of the time." in done.stderr
    assert times(Trace("t.json")) == {"product": 8, "scale": 2, "relu": 2}
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    refused = CliRunner().invoke(main, [*given, "net.onnx"])
    assert (refused.exit_code, "would overwrite the input" in refused.stderr) == (2, True)


LOOP = """(float[384, 32] x) => (float[384, 32] y) <int64 n = {3}, bool yes = {1}> {
    [loop] y = Loop(n, yes, x) <body = turn (int64 i, bool go, float[384, 32] v) => (go, w) {
        [choice] w = If(go) <
            then_branch = a () => (float[384, 32] r) { [taken] r = Relu(v) },
            else_branch = b () => (float[384, 32] e) { [untaken] e = Exp(v) }
        >
    }>
}"""


def test_each_iteration_of_the_taken_branch_counts():
    trace = run({"fp_point": "loop"}, LOOP, [[(384, 32)]])
    inner = trace.rows["graph", "AI Core, vector"]
    assert [(x["name"], x["args"]["iteration"], x["dur"]) for x in inner] == [
        ("taken", str(n), 2) for n in range(3)
    ]
    assert marks(trace) == {"fp_point: loop": 0, "bp_point: loop": 6}


def test_a_loop_with_more_tasks_than_room_keeps_its_time(monkeypatch):
    monkeypatch.setattr("npucore.profile._collector.MAX_SLICES", 3)
    with pytest.warns(RuntimeWarning, match="5 more are left out"):
        trace = run({}, LOOP, [[(384, 32)]])
    assert trace.slices("graph")[0]["dur"] == 6


def test_a_custom_op_is_called_once_and_a_failed_step_does_not_count():
    calls = []

    def flaky(x, y):
        calls.append(None)
        if len(calls) == 1:
            raise ValueError("on purpose")
        y[...] = x

    op, builder = CustomOp(type="Flaky", run=flaky), GraphBuilder("g")
    relu = builder.op("Relu", builder.input("x", "float32", [64]), name="relu")
    builder.output("y", builder.custom(op, relu))
    with Device(), plugin_init(), Session(custom_ops=[op]) as session, Profile() as profile:
        session.add_graph(0, builder.build())
        with pytest.raises(ValueError, match="on purpose"):
            session.run_graph(0, ones(64))
        session.run_graph(0, ones(64))
    profile.write_trace("t.json")
    assert (len(calls), [x["name"] for x in Trace("t.json").slices("node")]) == (2, ["relu"])
