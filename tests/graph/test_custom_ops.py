"""The user's kernels as nodes of a session's graph."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from npucore.backend import hookimpl
from npucore.device import Device, FindingWarning, KernelError
from npucore.graph import CustomOp, Graph, GraphBuilder, Session, plugin_init
from npucore.plugins import registry
from npucore.support.errors import NotModelledError, NpuError, UsageError

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_op.py"
ROWS = np.random.default_rng(0).standard_normal((2, 256), np.float32)
FP16 = {"ge.exec.precision_mode": "force_fp16"}

DOUBLE = CustomOp(type="Double", run=lambda x, y: np.copyto(y, x * 2))


@pytest.fixture(autouse=True)
def _runtime():
    with plugin_init():
        yield


def run(graph, feeds, ops, options=None):
    with Session(options, custom_ops=ops) as session:
        session.add_graph(0, graph)
        return session.run_graph(0, feeds)


def single(op, **attributes):
    builder = GraphBuilder()
    x = builder.input("x", np.float32, ["n", 256])
    builder.output("y", builder.custom(op, x, name="mine", **attributes))
    return builder.build()


def parse(text):
    header = '<ir_version: 8, opset_import: ["": 17, "my": 1]>'
    return Graph.from_onnx(onnx.parser.parse_model(header + text))


@pytest.fixture
def racy(tmp_path):
    """The example's op, with a copy out that does not wait for the vector pipe."""
    source = EXAMPLE.read_text(encoding="utf-8").replace("import asc", "from npucore import asc")
    source = source.replace("y_queue.enque(y_row)", "pass")
    path = tmp_path / "racy.py"
    path.write_text(source.replace("y_row = y_queue.deque(asc.float32)", "pass"), encoding="utf-8")
    return runpy.run_path(str(path))["SCALED_SQUARE"]


def test_the_example_runs_clean():
    command = [sys.executable, "-m", "npucore", "run", EXAMPLE]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "match NumPy" in done.stdout


def test_a_race_is_raised_and_the_session_goes_on(racy):
    with Device("Ascend910B1") as device, Session(custom_ops=[racy, DOUBLE]) as session:
        session.add_graph(0, single(racy, scale=2.0))
        session.add_graph(1, single(DOUBLE))
        with pytest.raises(KernelError, match="in node 'mine'") as caught:
            session.run_graph_async(0, [ROWS]).result()
        np.testing.assert_array_equal(session.run_graph(1, [ROWS])["y"], 2 * ROWS)
    assert [finding.kind for finding in caught.value.findings] == ["race"]
    assert [finding.kind for finding in device.findings] == ["race"]


def test_a_race_is_recorded_when_checks_only_warn(racy):
    with Device("Ascend910B1", check="warn") as device, pytest.warns(FindingWarning):
        got = run(single(racy, scale=2.0), [ROWS], [racy])
    np.testing.assert_array_equal(got["y"], ROWS * ROWS * 2)
    assert [finding.kind for finding in device.findings] == ["race"]


def test_shapes_dtypes_and_attributes():
    def split(x, head, count, *, rows, label):
        assert label == "top"
        head[:], count[...] = x[:rows], len(x)
        x[:] = 0

    op = CustomOp(
        type="Head",
        run=split,
        shapes=lambda x, *, rows, label: [(rows, x[1]), ()],
        dtypes=[np.float32, np.int64],
    )
    graph = parse("""g (float[n, 256] x) => (float[n, 256] y, int64 m) {
        head, count = my.Head<rows = 1, label = "top">(x)
        y = Add(head, x)  m = Neg(count) }""")
    got = run(graph, [ROWS.copy()], [op])
    np.testing.assert_array_equal(got["y"], ROWS + ROWS[0])
    assert got["m"] == -2


@pytest.mark.parametrize(("declared", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_a_kernel_gets_the_declared_type_between_float16_nodes(declared, dtype):
    seen = []

    def record(x, y):
        seen.append((x.dtype, y.dtype, x[0]))
        y[:] = x

    graph = parse(f"""g ({declared}[1] x) => ({declared}[1] y) {{
        a = Add(x, x)  b = my.Record(a)  c = my.Record(b)  y = Mul(c, c) }}""")
    got = run(graph, [[0.1]], [CustomOp(type="Record", run=record)], FP16)
    half = np.float16(0.1) * np.float16(2)
    assert seen == [(dtype, dtype, half)] * 2
    np.testing.assert_array_equal(got["y"], np.array([half * half], dtype), strict=True)


def test_a_branch_may_read_a_kernels_result():
    graph = parse("""g (bool c, float[2] x) => (float[2] y) <float[2] k = {1, 2}> {
        a = my.Double(k)
        y = If(c) < then_branch = t () => (float[2] r) { r = Add(a, x) },
                    else_branch = e () => (float[2] s) { s = Neg(a) } > }""")
    assert run(graph, [True, [10, 10]], [DOUBLE])["y"].tolist() == [12, 14]
    assert run(graph, [False, [10, 10]], [DOUBLE])["y"].tolist() == [-2, -4]


def test_a_kernel_inside_a_branch_is_refused():
    graph = parse("""g (bool c, float[2] x) => (float[2] y) {
        y = If(c) < then_branch = t () => (float[2] r) { r = my.Double(x) },
                    else_branch = e () => (float[2] s) { s = Neg(x) } > }""")
    with pytest.raises(NotModelledError, match="Double inside the If"):
        run(graph, [True, [1, 2]], [DOUBLE])


def test_unwritten_outputs_are_nan():
    idle = CustomOp(type="Idle", run=lambda x, y: None)
    with Device(), pytest.warns(FindingWarning, match="Inf or NaN"):
        assert np.isnan(run(single(idle), [ROWS], [idle])["y"]).all()


def test_a_plugin_offers_an_op_and_a_session_may_replace_it():
    class Plugin:
        @hookimpl
        def npucore_custom_ops(self):
            return [DOUBLE]

    triple = CustomOp(type="Double", run=lambda x, y: np.copyto(y, x * 3))
    with registry().registered(Plugin()), Device("Ascend910B1"):
        np.testing.assert_array_equal(run(single(DOUBLE), [ROWS], [])["y"], 2 * ROWS)
        np.testing.assert_array_equal(run(single(DOUBLE), [ROWS], [triple])["y"], 3 * ROWS)


def test_an_op_that_is_not_registered_is_named():
    with pytest.raises(NpuError, match="Double"):
        run(single(DOUBLE), [ROWS], [])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"run": lambda x: None}, "must take 2 arguments"),
        ({"run": lambda x, y: x * 2}, "must fill its outputs"),
        ({"run": DOUBLE.run, "shapes": lambda x: x}, "must list 1 shapes"),
        ({"run": DOUBLE.run, "dtypes": ["float32"] * 2}, "2 dtypes for 1 outputs"),
    ],
)
def test_a_wrong_definition_is_explained(fields, message):
    with pytest.raises(UsageError, match=message):
        run(single(DOUBLE), [ROWS], [CustomOp(type="Double", **fields)])
