import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from graph.session_kit import FP16, Recorder, floats, session_on, square

from npucore.device import current_device
from npucore.device.scopes import current_scope
from npucore.graph import (
    GraphBuilder,
    GraphWarning,
    KeepList,
    MixList,
    Precision,
    Session,
    check,
    plugin_init,
)
from npucore.support.errors import NpuError

pytestmark = pytest.mark.filterwarnings("ignore::npucore.device.FindingWarning")

MIXED = {"ge.exec.precision_mode_v2": "mixed_float16"}


def result(options, soc="Ascend910B1", graph_options=None):
    with session_on(soc, options) as session:
        session.add_graph(1, square(), graph_options)
        return session.run_graph(1, [floats(300)])["y"][0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 90),
        ({"ge.graphRunMode": "0"}, np.inf),
        ({" GE.EXEC.Precision_Mode_V2": " FP16 ", "ge.exec.precision_mode": ""}, np.inf),
        (FP16 | {"keep_dtype": KeepList(["mul", "div"])}, 90),
        (FP16 | {"keep_dtype": KeepList(op_types=["Mul", "Div"])}, 90),
        (MIXED | {"ge.exec.modify_mixlist": MixList(white_add=["Mul"])}, np.inf),
        (MIXED | {"ge.exec.modify_mixlist": MixList(black_add=["Mul"])}, 90),
    ],
)
def test_precision_options(options, expected):
    assert result(options) == expected


def test_a_graphs_options_override_the_runtimes():
    assert result(FP16, graph_options={"ge.exec.precision_mode": "must_keep_origin_dtype"}) == 90


def test_a_mixed_type_that_matches_no_node_is_reported():
    with pytest.warns(GraphWarning, match="matches 'Mull', from the mix list"):
        result(MIXED | {"ge.exec.modify_mixlist": MixList(black_add=["mul", "Mull"])})


def test_a_mix_list_outside_the_mixed_modes_warns():
    with pytest.warns(GraphWarning, match="no effect in the precision mode force_fp16"):
        assert result(FP16 | {"ge.exec.modify_mixlist": MixList(black_add=["Mul"])}) == np.inf


def test_a_constant_out_of_range_warns():
    builder = GraphBuilder()
    builder.output("y", builder.input("x", np.float32, [1]) * 1e6)
    with session_on(options=FP16) as session:
        session.add_graph(1, builder.build())
        with pytest.warns(GraphWarning, match=r"holds 1e\+06, which float16 cannot"):
            session.run_graph(1, [floats(0)])


def test_a_fused_scope_rounds_once():
    builder = GraphBuilder()
    x = builder.input("x", np.float32, [1])
    squared = builder.op("Mul", x, x, name="layer_norm/mul")
    builder.output("y", builder.op("Sqrt", squared, name="layer_norm/root"))
    with session_on(options=FP16 | {"ge.exec.enableScopeFusionPasses": "ScopeLayerNormPass"}) as s:
        s.add_graph(1, builder.build())
        assert s.run_graph(1, [floats(300)])["y"] == 300


def test_a_kept_name_that_matches_no_node_is_reported():
    with pytest.warns(GraphWarning, match="'mull'"):
        assert result(FP16 | {"keep_dtype": KeepList(["mull"])}) == np.inf


def test_a_session_and_a_check_both_name_ten_unmatched_entries():
    keep = KeepList([f"n{number}" for number in range(13)])
    with pytest.warns(GraphWarning, match="'n9' and 3 more"):
        result(FP16 | {"keep_dtype": keep})
    with pytest.warns(GraphWarning, match="'n9' and 3 more"):
        check(square(), [floats(3)], Precision(keep=keep))


@pytest.mark.parametrize(
    ("option", "variable", "rounded"),
    [
        (None, "", False),
        ("01", "", True),
        ("10", "", False),
        (None, "1", True),
        (False, "1", False),
    ],
)
def test_hf32_for_matmul(monkeypatch, option, variable, rounded):
    monkeypatch.setenv("ENABLE_HF32_EXECUTION", variable)
    builder = GraphBuilder()
    builder.output("y", builder.input("x", np.float32, [1, 1]) @ np.ones((1, 1), np.float32))
    x = floats([1 + 2**-15])
    with session_on(options={"ge.exec.allow_hf32": option}) as session:
        session.add_graph(1, builder.build())
        assert session.run_graph(1, [x])["y"] == (1 if rounded else x)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (FP16 | MIXED, "exclude each other"),
        ({"ge.exec.precision_mode": "fp16"}, "unknown precision mode"),
        ({"ge.graphRunMode": 2}, "none of 0, 1"),
        ({"ge.opDebugLevel": "5"}, "ge.opDebugLevel"),
        ({"ge.exec.hcclFlag": "yes"}, "ge.exec.hcclFlag"),
        ({"ge.exec.allow_hf32": "12"}, "ge.exec.allow_hf32"),
        ({"ge.jobType": 3}, "none of 1, 2, 4"),
        ({"npucore.tuningTolerance": "nan"}, "not a positive number"),
        ({"npucore.tolerance": -0.1}, "not a finite number of at least 0"),
        ({"npucore.seed": 1.5}, "not a whole number of at least 0"),
        ({"ge.is_weight_clip": 2}, "ge.is_weight_clip"),
        ({"keep_dtype": "no such file"}, "cannot read the keep-dtype list"),
        ({"ge.exec.enableDump": 1}, "needs the option ge.exec.dumpPath"),
        ({"ge.exec.enableDump": 1, "ge.exec.enableDumpDebug": 1}, "exclude each other"),
        ({"ge.exec.dumpPath": "no such folder"}, "there is no folder"),
        ({"ge.exec.dumpStep": "3-3"}, "must end after it starts"),
        ({"ge.exec.dumpStep": "1,2"}, "no step or range"),
        ({"ge.exec.dumpStep": "|".join(["1"] * 101)}, "at most 100"),
        ({"ge.exec.dumpMode": ["all"]}, "takes text"),
        ({"ge.exec.profilingMode": "1"}, "needs the option ge.exec.profilingOptions"),
        ({"ge.exec.profilingOptions": "{"}, "not valid JSON"),
        ({"ge.exec.profilingOptions": '{"aicpu": "maybe"}'}, "aicpu"),
        ({"ge.graphRunMode": 0, "ge.graphrunmode": 1}, "given twice"),
        ({"": "1"}, "key must be text"),
    ],
)
def test_a_wrong_option_is_refused_and_starts_nothing(device, options, cause):
    with pytest.raises(NpuError, match=cause) as raised:
        plugin_init(options)
    assert raised.value.status == 1343225857
    with pytest.raises(NpuError, match="call plugin_init first"):
        Session()


def test_what_the_soc_lacks_is_refused_at_once(tmp_path):
    with pytest.raises(NpuError, match="bf16"):
        result({"ge.exec.precision_mode_v2": "mixed_bfloat16"}, "Ascend310P3")
    debug = {"ge.exec.enableDumpDebug": 1, "ge.exec.dumpPath": tmp_path}
    with pytest.raises(NpuError, match="only all"):
        result(debug | {"ge.exec.dumpDebugMode": "aicore_overflow"})


def test_the_device_is_selected_until_finalize(monkeypatch):
    monkeypatch.delenv("NPUCORE_SOC", raising=False)
    monkeypatch.setenv("ASCEND_DEVICE_ID", "3")
    before = current_device()
    with plugin_init({"ge.socVersion": "ascend310p3"}) as runtime:
        assert runtime.device is current_device()
        assert (runtime.device.soc.name, current_scope().device_id) == ("Ascend310P3", 3)
        with pytest.raises(NpuError, match="only plugin_init"):
            Session({"ge.exec.deviceId": 1})
    assert current_device() is before


def test_dump_and_profiling_options_reach_a_listener(tmp_path):
    options = {
        "ge.exec.enableDump": True,
        "ge.exec.dumpPath": tmp_path,
        "ge.exec.dumpStep": "0| 3-5",
        "ge.exec.dumpLayer": "mul  div",
        "ge.exec.profilingMode": "1",
        "ge.exec.profilingOptions": {"output": tmp_path, "fp_point": "", "bp_point": "div"},
        "ge.exec.profilingFpPointOptions": "mul",
    }
    runs = []
    with session_on(options=options, listener=Recorder(runs.append)) as session:
        session.add_graph(1, square(), {"ge.exec.dumpMode": "ALL"})
        session.run_graph(1, [floats(1)])
    seen = runs[0].build.graph.options
    assert [step for step in range(9) if seen.dump.covers(step)] == [0, 3, 4, 5]
    assert (seen.dump.path, seen.dump.mode, seen.dump.layers) == (tmp_path, "all", ("mul", "div"))
    assert (seen.profiling.fp_point, seen.profiling.bp_point) == ("mul", "div")


def test_options_that_no_plugin_serves_draw_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr("npucore.profile.plugin._Listener.serves", frozenset())
    options = {"ge.exec.profilingMode": 1, "ge.exec.profilingOptions": {"output": tmp_path}}
    with pytest.warns(GraphWarning, match="no installed plugin acts on the profiling"):
        result(options)


@pytest.mark.parametrize(("level", "count"), [(0, 0), (1, 2), (2, 3), (4, 2)])
def test_the_debug_level_keeps_the_plan_and_the_model(tmp_path, level, count):
    with session_on(options=FP16 | {"ge.opDebugLevel": level, "ge.debugDir": tmp_path}) as session:
        session.add_graph(7, square("../a b"))
        session.run_graph(7, [floats(1)])
    assert len(list(tmp_path.rglob("*.*"))) == count
    if level:
        plan = json.loads((tmp_path / "kernel_meta/a_b_0_7.plan.json").read_text())
        assert plan["nodes"]["mul"]["dtype_out"] == "float16"
        model = onnx.load(tmp_path / "kernel_meta/a_b_0_7.onnx")
        assert "Cast" in {node.op_type for node in model.graph.node}


def test_the_aoe_finalizer_writes_a_list_that_mends_the_graph(tmp_path):
    with session_on(options=FP16 | {"ge.jobType": 2, "ge.tuningPath": tmp_path}) as session:
        session.add_graph(1, square())
        assert session.run_graph(1, [floats(300)])["y"] == np.inf
        assert list(tmp_path.iterdir()) == []
        with pytest.warns(GraphWarning, match="not a result of AOE"):
            (path,) = plugin_init().aoe_finalize_if_need()
    assert path.read_text() == "mul\ndiv\n"
    assert result(FP16 | {"keep_dtype": path}) == 90


def test_the_aoe_configuration_narrows_the_search(tmp_path):
    (config := tmp_path / "aoe.cfg").write_text('{"tune_ops_type": ["Div"]}')
    options = {"ge.jobType": 2, "ge.tuningPath": tmp_path, "ge.aoe_config_file": config}
    with pytest.warns(GraphWarning, match="meets the tolerance"):
        result(FP16 | options)
    assert list(tmp_path.iterdir()) == [config]


def test_a_script_that_never_finalizes_loses_neither_findings_nor_its_list(tmp_path):
    (tmp_path / "script.py").write_text(
        "import numpy as np\n"
        "from npucore.graph import GraphBuilder, Session, plugin_init\n"
        "plugin_init({'ge.graphRunMode': 0, 'ge.jobType': 2, 'ge.tuningPath': '.'})\n"
        "builder = GraphBuilder('g')\n"
        "w = builder.variable('w', [300.0])\n"
        "squared = builder.op('Mul', w, w, name='mul')\n"
        "builder.output('y', builder.op('Sqrt', squared, name='root'))\n"
        "session = Session()\n"
        "session.add_graph(1, builder.build())\n"
        "session.run_graph_async(1)\n"
    )
    command = [sys.executable, "-m", "npucore", "run", "--report", "report.json", "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 3, done.stderr
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert [finding["node"] for finding in findings] == ["mul"]
    assert (tmp_path / "g_0_1.keep_dtype.cfg").read_text() == "mul\nroot\n"
