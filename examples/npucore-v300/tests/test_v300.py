import ast
from pathlib import Path

import npucore_v300
import numpy as np
import pytest
from click.testing import CliRunner
from npucore_v300.passes import square_by_multiplying
from onnx import parser

from npucore import asc, platform
from npucore.cli.main import main
from npucore.device import Device, KernelError
from npucore.graph import GraphBuilder, Session, plugin_init

SOCS = ["Ascend310B1", "Ascend310B2", "Ascend310B3", "Ascend310B4"]
SOURCES = [path.read_text("utf-8") for path in Path(npucore_v300.__file__).parent.glob("*.py")]
TILE = 64


@asc.jit
def distance(
    x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, count: int, forget: int
):
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    z_gm.set_global_buffer(z)
    pipe = asc.TPipe()
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 3 * TILE * x.dtype.sizeof())
    tiles = buffer.get(x.dtype)
    asc.data_copy(tiles, x_gm, TILE)
    asc.data_copy(tiles[TILE:], y_gm, TILE)
    if forget != 1:
        asc.set_flag(asc.HardEvent.MTE2_V, 0)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.ext.abs_diff(tiles[2 * TILE :], tiles, tiles[TILE:], count=count)
    if forget != 2:
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(z_gm, tiles[2 * TILE :], TILE)


def run(x, y, count=TILE, forget=0, soc="Ascend310B1", ignore=()):
    z = np.zeros_like(x)
    with Device(soc, ignore=ignore):
        distance[1](x, y, z, count, forget)
    return z


def findings(*arguments, **keywords):
    with pytest.raises(KernelError) as caught:
        run(*arguments, **keywords)
    return caught.value.findings


def test_it_is_small_and_uses_only_the_public_module():
    assert sum(source.count("\n") for source in SOURCES) < 200
    modules = set()
    for node in (node for source in SOURCES for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.ImportFrom):
            modules.add(node.module)
        elif isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
    assert {name for name in modules if name.split(".")[0] == "npucore"} == {"npucore.backend"}


def test_it_conforms():
    done = CliRunner().invoke(main, ["backends", "verify", "v300"])
    assert done.exit_code == 0, done.output
    assert done.output.endswith("0 failed, 2 skipped\n")  # it has no FFTS flags and no mmad


def test_the_socs_differ_as_their_platform_files_do():
    devices = [platform.query(soc)["device"] for soc in SOCS]
    assert [each["CUBE_FREQ"] for each in devices] == ["1224", "1224", "1224", "500"]
    assert [each["MEMORY_SIZE"] for each in devices] == [str(32 << 30), None, None, None]
    assert {each["AICORE_UB_SIZE"] for each in devices} == {str(248 << 10)}


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_abs_diff(soc, dtype):
    x, y = np.random.default_rng(0).standard_normal((2, TILE)).astype(dtype)
    np.testing.assert_array_equal(run(x, y, soc=soc), np.maximum(x, y) - np.minimum(x, y))


def test_abs_diff_saturates_and_says_so():
    x = np.full(TILE, 60000, np.float16)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert (run(x, -x) == 65504).all()


@pytest.mark.parametrize(("forget", "pipes"), [(1, {"MTE2", "V"}), (2, {"V", "MTE3"})])
def test_a_missing_sync_on_either_side_is_a_race(forget, pipes):
    x = np.ones(TILE, np.float32)
    races = findings(x, x, forget=forget)
    lines = Path(__file__).read_text("utf-8").splitlines()
    for race in races:
        assert (race.kind, {place.pipe for place in race.locations}) == ("race", pipes)
        assert any("asc.ext.abs_diff(" in lines[place.line - 1] for place in race.locations)


@pytest.mark.parametrize(
    ("dtype", "count", "kind"),
    [
        (np.int32, TILE, "unsupported"),
        (np.float32, -1, "bad-parameter"),
        (np.float32, 2 * TILE, "out-of-bounds"),
        (np.float32, TILE // 2, "uninitialized"),
    ],
)
def test_other_faults_are_found_too(dtype, count, kind):
    x = np.ones(TILE, dtype)
    assert kind in [each.kind for each in findings(x, x, count)]


def test_other_socs_say_who_has_it():
    x = np.ones(TILE, np.float32)
    (finding,) = findings(x, x, soc="Ascend910B1")
    assert f"lacks abs_diff; these SoCs have it: {', '.join(SOCS)}" in finding.message


@pytest.mark.parametrize(
    ("inputs", "constants", "nodes", "becomes"),
    [
        ("", "<float e = {2}>", "", "Mul"),
        ("", "", "e = Constant<value = int64 {2}>()", "Mul"),
        ("", "<float e = {3}>", "", "Pow"),
        ("", "<float[1, 1] e = {2}>", "", "Pow"),
        (", float e", "<float e = {2}>", "", "Pow"),
    ],
)
def test_the_pass_takes_only_a_constant_scalar_two(inputs, constants, nodes, becomes):
    model = parser.parse_model(
        f'<opset_import: ["" : 17]> g (float[4] x{inputs}) => (float[4] y) {constants}'
        f"{{ {nodes} y = Pow(x, e) }}"
    )
    square_by_multiplying(model)
    last = model.graph.node[-1]
    assert (last.op_type, last.input[1]) == (becomes, "x" if becomes == "Mul" else "e")


def test_a_session_applies_the_pass(tmp_path):
    builder = GraphBuilder()
    x = builder.input("x", np.float32, [3])
    builder.output("y", builder.op("Pow", x, np.float32(2), name="square"))
    with Device("Ascend310B1", dump=tmp_path), plugin_init(), Session() as session:
        session.add_graph(0, builder.build())
        assert session.run_graph(0, [np.float32([1, -2, 3])])["y"].tolist() == [1, 4, 9]
    assert [path.name.split(".")[0] for path in tmp_path.rglob("*.square.*")] == ["Mul"]
