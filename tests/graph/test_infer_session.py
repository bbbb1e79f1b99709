"""`InferSession`, against NumPy's float16 and plain onnxruntime."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from graph.session_kit import Recorder, floats, square

from npucore.device import FindingWarning, current_device
from npucore.graph import Graph, GraphWarning, InferSession, Precision, Session, plugin_init
from npucore.plugins import registry
from npucore.support.errors import NotModelledError, NpuError, UsageError

pytestmark = pytest.mark.filterwarnings("error")

TEXT = """<ir_version: 8, opset_import: ["": 17]>
g (float[n] x, float[1] k) => (float[n] product, float[n] sum) {
    [mul] product = Mul(x, k)  [add] sum = Add(x, k) }"""
X, K = floats(0.1, 1.2345), floats(3.3)
HALF = [np.float32(op(np.float16(X), np.float16(K))) for op in (np.multiply, np.add)]


@pytest.fixture
def path(tmp_path):
    onnx.save(onnx.parser.parse_model(TEXT), tmp_path / "g.onnx")
    return tmp_path / "g.onnx"


@pytest.mark.parametrize("soc", ["Ascend910B1", "Ascend310P3", "Ascend910A"])
def test_both_calls_compute_in_float16_by_default(path, soc):
    session = InferSession(path, soc=soc)
    np.testing.assert_array_equal(session.infer([X, K]), HALF, strict=True)
    np.testing.assert_array_equal(session.infer([X, K[0]], "dymshape", [8, 8]), HALF)
    np.testing.assert_array_equal(session.run(None, {"k": K, "x": X}), HALF)
    np.testing.assert_array_equal(session.run(["sum"], {"k": K, "x": X}), HALF[1:])
    assert session.findings == []


def test_the_keywords_are_those_of_the_command_line(path, tmp_path):
    (keep := tmp_path / "keep.cfg").write_text("mul\n")
    for keep_dtype in (keep, str(keep), ["mul"]):
        got = InferSession(path, keep_dtype=keep_dtype).infer([X, K])
        np.testing.assert_array_equal(got, [X * K, HALF[1]])
    for precision in ("origin", Precision("origin")):
        got = InferSession(path, precision=precision).infer([X, K])
        np.testing.assert_array_equal(got, [X * K, X + K])
    session = InferSession(path, soc="Ascend910B1", saturation="Saturate", check="off")
    assert session.infer([floats(3e4), K])[0] == 65504


def test_ais_benchs_form_names_a_device(path):
    with registry().registered(recorder := Recorder()):
        for session in (InferSession(3, path), InferSession(device_id=3, model_path=str(path))):
            np.testing.assert_array_equal(session.infer([X, K]), HALF)
    assert recorder.session.device_id == 3


def test_the_soc_is_chosen_as_on_the_command_line(path):
    code = """
import sys, npucore
assert "numpy" not in sys.modules
from npucore import InferSession
print(InferSession(sys.argv[1]), InferSession(sys.argv[1], soc="ascend910a"))
"""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUCORE_SOC", "Ascend310P3")
        said = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert said == "<InferSession 'g' on Ascend310P3> <InferSession 'g' on Ascend910A>\n"


def test_inputs_and_outputs_are_described_as_onnxruntime_does(path):
    ours, theirs = InferSession(path), onnxruntime.InferenceSession(path)
    got, expected = (
        [(it.name, it.type, it.shape) for it in (*each.get_inputs(), *each.get_outputs())]
        for each in (ours, theirs)
    )
    assert got == expected
    assert [(it.datatype.name, it.realsize) for it in ours.get_inputs()] == [
        ("float32", None),
        ("float32", 4),
    ]


@pytest.mark.parametrize("soc", ["Ascend910B1", "Ascend310P3"])
def test_a_ruined_output_warns_and_is_kept_by_its_own_session(soc):
    before = current_device().findings
    session, other = InferSession(square(), soc=soc), InferSession(square(), soc=soc)
    with pytest.warns(FindingWarning, match="mul") as caught:
        session.infer([floats(1000)])
    assert caught[0].filename == __file__
    other.infer([floats(10)])
    session.free_resource()
    assert [(f.node, f.severity, f.soc) for f in session.findings] == [("mul", "error", soc)]
    assert (other.findings, current_device().findings) == ([], before)


def test_it_leaves_the_users_runtime_alone(path):
    before, soc = InferSession(path, soc="Ascend310P3"), current_device().soc
    with pytest.raises(NpuError, match="call plugin_init first"):
        Session()
    with plugin_init({"ge.exec.precision_mode_v2": "origin"}), Session() as own:
        own.add_graph(0, Graph.load(path))
        during = InferSession(path)
        InferSession(path, soc="Ascend910A").free_resource()
        np.testing.assert_array_equal(own.run_graph(0, [X, K])["sum"], X + K)
    assert current_device().soc == soc
    with ThreadPoolExecutor(2) as threads:
        for got in threads.map(lambda session: session.infer([X, K]), [before, during] * 4):
            np.testing.assert_array_equal(got, HALF)


def test_the_model_is_freed_on_request_or_with_the_object(path):
    graphs = [Graph.load(path), Graph.load(path)]
    kept, dropped = sessions = [InferSession(graph) for graph in graphs]
    alive = [weakref.ref(graph) for graph in graphs]
    with kept:
        kept.infer([X, K])
    del graphs, sessions, dropped
    gc.collect()
    assert [each() for each in alive] == [None, None]
    with pytest.raises(UsageError, match="closed"):
        kept.infer([X, K])


def test_an_output_larger_than_custom_sizes_warns_only_where_they_count(path):
    session = InferSession(path)
    session.infer([X, K], "static", 4)
    with pytest.warns(GraphWarning, match="'sum' takes 8 bytes, and custom_sizes sets aside 4"):
        session.infer([X, K], "dymshape", [8, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: InferSession(path, "Ascend310P3"), r"InferSession\(path, soc=\.\.\.\)"),
        (lambda path: InferSession(0), "device_id, model_path"),
        (lambda path: InferSession(9, path), "deviceId"),
        (lambda path: InferSession(path.with_name("none.onnx")), "cannot load the model"),
        (lambda path: InferSession(path, saturation="clip"), "none of saturate, inf-nan"),
        (lambda path: InferSession(path).run(["sums"], [X, K]), "did you mean sum"),
        (lambda path: InferSession(path).run("sum", [X, K]), "as a list"),
        (lambda path: InferSession(path).infer([X]), "1 inputs were given"),
        (lambda path: InferSession(path).infer([X, K], "dynamic"), "one of static, dymbatch"),
        (lambda path: InferSession(path).infer([X, K], "dymshape", [8]), "a list of 2"),
    ],
)
def test_a_wrong_call_is_explained_and_leaves_no_runtime(path, call, message):
    with pytest.raises(UsageError, match=message):
        call(path)
    with pytest.raises(NpuError, match="call plugin_init first"):
        Session()


def test_outputs_cannot_stay_on_the_device(path):
    with pytest.raises(NotModelledError, match="out_array"):
        InferSession(path).infer([X, K], out_array=False)


def test_an_int4_input_reaches_the_model():
    text = """<ir_version: 10, opset_import: ["": 21]> g (int4[3] x) => (float[3] y)
        <float scale = {2}> { y = DequantizeLinear(x, scale) }"""
    session = InferSession(Graph.from_onnx(onnx.parser.parse_model(text)))
    assert session.infer([np.int8([7, -8, 1])])[0].tolist() == [14, -16, 2]


def test_run_takes_onnxruntimes_third_argument_if_it_is_none(path):
    session, feeds = InferSession(path), {"k": K, "x": X}
    np.testing.assert_array_equal(session.run(None, feeds, None), HALF)
    with pytest.raises(NotModelledError, match="run options"):
        session.run(None, feeds, onnxruntime.RunOptions())
