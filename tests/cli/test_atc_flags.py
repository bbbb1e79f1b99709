"""ATC's command lines, pasted after `npucore model run`, `check` and `tune`."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli.model_kit import call, outputs, refusal, save, values

from npucore.cli.atc_flags import FLAGS, HONOURED, REFUSED, WITHOUT_EFFECT

SQUARE = """(float[rows, columns] x) => (float[rows, columns] y) {
    [square] s = Mul(x, x) \n [root] y = Sqrt(s)
}"""
PAIR = "(float[n, 2] a, float[n, m] b) => (float[n, 2] p, float[n, m] q) { p = Neg(a) q = Neg(b) }"
LINE = "--model=m.onnx --framework=5 --output=net_bs1 --soc_version=Ascend310P3"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NPUCORE_SOC", raising=False)
    save(SQUARE)
    save(PAIR, "pair.onnx")
    np.savez("in.npz", x=np.float32([[3, 300]]))


def shapes(line):
    return {name: list(array.shape) for name, array in outputs(line).items()}


def files():
    return {path.name for path in Path().iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        '--model=m.onnx --soc_version=Ascend310P3 --input_shape="x:1,2"',
        "--model m.onnx --soc_version Ascend310P3 --input_shape x:1,2",
        "-model=m.onnx -soc_version ascend310p3 --input-shape=' x : 1, 2 ; '",
        "atc --model=m.onnx --soc_ver=Ascend310P3 --input_shape=\u201cx\uff1a1\uff0c2\u201d",
        "m.onnx --soc_version=Ascend910B1 --soc_version=Ascend310P3 --insert_op_conf='' ' '",
        "m.onnx --soc Ascend310P3 --precision FP16 --precision_mode_v2=fp16",
        "m.onnx --soc Ascend310P3 --soc_version=Ascend310P3 --input_shape_range=x:[1~8,-1]",
    ],
)
def test_spellings(line):
    y = outputs(f"{line} --inputs in.npz", status=3)["y"]
    np.testing.assert_allclose(y, [[3, np.sqrt(65504)]], rtol=1e-3)


def test_a_pasted_line_writes_only_the_list_of_tune():
    before = files()
    for command in ("run", "check"):
        done = call(f"{command} {LINE} --input_format=NCHW --log=error --input_shape=x:2,2")
        assert done.exit_code == 0
        assert re.search("not used: .*--input_format, --log\n", done.stderr)
        assert "--output" in done.stderr
    assert files() == before
    assert call(f"tune {LINE} --inputs in.npz").exit_code == 0
    assert files() - before == {"net_bs1_keep_dtype.cfg"}
    kept = f"{LINE} --inputs in.npz --keep_dtype=net_bs1_keep_dtype.cfg"
    assert values(kept) == {"y": [[3, 300]]}


def test_tune_makes_the_folder_of_atcs_output_and_needs_a_name():
    assert call(f"tune {LINE} --output=om/net").exit_code == 0
    assert Path("om/net_keep_dtype.cfg").is_file()
    assert "needs a file name" in refusal(f"tune {LINE} --output=")


@pytest.mark.parametrize(
    ("line", "name"),
    [("run m.onnx", "o"), ("tune --model=m.onnx", "o"), (f"tune {LINE}", "keep.cfg")],
)
def test_output_is_ours_where_it_cannot_be_atcs(line, name):
    before = files()
    assert call(f"{line} --output {name}").exit_code == 0
    assert files() - before == {name}


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--precision_mode=force_fp16", 3),
        ("--precision_mode=must_keep_origin_dtype", 0),
        ("--precision_mode_v2=fp16", 3),
        ("--precision_mode_v2 origin", 0),
        ("--precision_mode_v2=mixed_float16 --modify_mixlist=white.json", 3),
        ("--precision_mode_v2=mixed_float16 --modify_mixlist=black.json", 0),
    ],
)
def test_precision_flags(flags, status):
    for colour in ("white", "black"):
        lists = {f"{colour}-list": {"to-add": ["Mul", "Sqrt"]}}
        Path(f"{colour}.json").write_text(json.dumps(lists))
    assert call(f"check m.onnx --inputs in.npz {flags}").exit_code == status


def test_allow_hf32():
    save("(float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {1}> { y = MatMul(x, w) }")
    np.savez("in.npz", x=np.float32([[1 + 2**-20]]))
    line = "m.onnx --inputs in.npz --precision_mode_v2=origin --allow_hf32="
    assert values(f"{line}true") == {"y": [[1]]}
    assert values(f"{line}false") == {"y": [[1 + 2**-20]]}


def test_is_weight_clip():
    save("(float[1] x) => (float[1] y) <float low = {-3e38}> { y = Mul(x, low) }")
    np.savez("in.npz", x=np.float32([0]))
    assert values("m.onnx --inputs in.npz --is_weight_clip=1") == {"y": [0]}
    assert np.isnan(outputs("m.onnx --inputs in.npz --is_weight_clip=0", status=3)["y"])


def test_enable_scope_fusion_passes():
    save(SQUARE.replace("[square]", '["Norm/square"]').replace("[root]", '["Norm/root"]'))
    fused = "m.onnx --inputs in.npz --enable_scope_fusion_passes=ScopeNormPass"
    assert values(fused) == {"y": [[3, 300]]}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ('--input_shape="a:3,2;b:3,4"', {"p": [3, 2], "q": [3, 4]}),
        ("--input_shape=a:3,2", {"p": [3, 2], "q": [3, 1]}),
        ("--input_shape=b:1~8,-1", {"p": [8, 2], "q": [8, 1]}),
        ('--input_shape="a:-1,2;b:8,-1"', {"p": [8, 2], "q": [8, 1]}),
        ("--input_shape=b:1~8,-1 --dim n=2,m=5", {"p": [2, 2], "q": [2, 5]}),
        (
            '--input_shape="b:-1,-1;a:-1,2" --dynamic_dims="1,5,1;2,7,2;"',
            {
                "gear_1_5_1/p": [1, 2],
                "gear_1_5_1/q": [1, 5],
                "gear_2_7_2/p": [2, 2],
                "gear_2_7_2/q": [2, 7],
            },
        ),
        (
            '--input_shape="a:-1,2;b:-1,3" --dynamic_batch_size=1,4',
            {"gear_1/p": [1, 2], "gear_1/q": [1, 3], "gear_4/p": [4, 2], "gear_4/q": [4, 3]},
        ),
    ],
)
def test_random_inputs_take_the_shapes(flags, expected):
    assert shapes(f"pair.onnx {flags}") == expected


def test_dynamic_image_size():
    save("(float[1, 3, h, w] x) => (float[1, 3, h, w] y) { y = Neg(x) }")
    found = shapes('m.onnx --input_shape=x:1,3,-1,-1 --dynamic_image_size="2,4;6,8"')
    assert list(found.values()) == [[1, 3, 2, 4], [1, 3, 6, 8]]


def test_names_with_colons_and_scalars():
    save('(float[n] "input:0", float k) => (float[n] y) { y = Mul("input:0", k) }')
    assert shapes('m.onnx --input_shape="input:0:3;k:"') == {"y": [3]}
    assert shapes("m.onnx --input_shape=input:4") == {"y": [4]}


def test_the_flag_outranks_the_shape_of_the_export():
    save("(float[1, 2] x) => (float[1, 2] y) <float[1, 2] h> { h = Neg(x) \n y = Neg(h) }")
    assert shapes("m.onnx --input_shape=x:4,2") == {"y": [4, 2]}
    assert "overrides" in call("check m.onnx --input_shape=x:4,2").stderr
    assert "overrides" not in call("check m.onnx --input_shape=x:1,2").stderr


@pytest.mark.parametrize("command", ["run", "check", "tune --output k"])
@pytest.mark.parametrize(
    ("fitting", "misfitting"),
    [
        ("x:1,2", "x:2,2"),
        ("x:1~3,2", "x:2~3,2"),
        ('x:-1,-1 --dynamic_dims="2,1;1,2"', 'x:-1,-1 --dynamic_dims="1,1;2,2"'),
    ],
)
def test_given_inputs_must_fit(command, fitting, misfitting):
    line = f"{command} m.onnx --inputs in.npz --precision origin --input_shape="
    assert call(line + fitting).exit_code == 0
    assert "input 'x' has the shape [1, 2]" in refusal(line + misfitting)


def test_output_type():
    save("(float[2] x) => (float[2] y, float[2] z) { [neg] y = Neg(x) \n [abs] z = Abs(y) }")
    np.savez("in.npz", x=np.float32([2049, 3]))
    line = "m.onnx --inputs in.npz --precision origin --output_type="
    for flag, types in {
        "FP32": "float32 float32",
        "fp16": "float16 float16",
        "neg:0:FP16": "float16 float32",
        '"y:FP32;abs:0:INT32"': "float32 int32",
    }.items():
        assert [a.dtype.name for a in outputs(line + flag).values()] == types.split()
    # A node that reads an output still gets the value before the cast.
    assert values(f"{line}neg:0:FP16") == {"y": [-2048, -3], "z": [2049, 3]}


@pytest.mark.parametrize("command", ["run", "check"])
def test_an_output_that_overflows_its_output_type(command):
    line = f"{command} m.onnx --inputs in.npz --precision origin --output_type=FP16"
    assert call(line).exit_code == 0
    np.savez("in.npz", x=np.float32([[1e5]]))
    assert call(line).exit_code == 3


@pytest.mark.parametrize("to", ["INT32", "INT64", "UINT16"])
def test_floats_that_become_integers_are_judged_by_their_size(to):
    save("(float[n] x) => (float[n] y) { y = Abs(x) }")
    line = f"check m.onnx --inputs in.npz --output_type={to}"
    np.savez("in.npz", x=np.float32([500.9, 501.9]))  # float16 rounds both up
    assert call(line).exit_code == 0
    np.savez("in.npz", x=np.float32([0.9999, 1.9999]))
    assert call(line).exit_code == 3


def test_out_nodes_cut_the_graph():
    save("(float[2] x) => (float[2] y) { [neg] n = Neg(x) \n [big] y = Mul(n, w) }")
    model = onnx.load("m.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((600, 2), "f4"), "w"))
    onnx.save(model, "m.onnx")
    np.savez("in.npz", x=np.float32([1, 2]))
    for nodes in ("neg:0", "n", "neg", "neg:0;"):
        assert values(f"m.onnx --inputs in.npz --out_nodes='{nodes}'") == {"n": [-1, -2]}
    line = "m.onnx --inputs in.npz --out_nodes=neg:0 --output_type=neg:0:FP16"
    assert outputs(line)["n"].dtype == np.float16
    assert "big" not in call(f"check {line}").stdout


@pytest.mark.parametrize(("x", "status"), [(1e-9, 3), (1e5, 3), (1.2345, 0)])
def test_the_verdict_counts_the_rounding_of_a_float16_input(x, status):
    np.savez("in.npz", x=np.float32([[x]]))
    line = "check m.onnx --inputs in.npz --precision origin"
    assert call(line).exit_code == 0
    done = call(f"{line} --input_fp16_nodes=x")
    assert (done.exit_code, "at node x_input_fp16" in done.stderr) == (status, status == 3)


def test_input_fp16_nodes():
    save("(float[2] x) => (float[2] y) { y = Neg(x) }")
    np.savez("in.npz", x=np.float32([2049, 3]))
    np.float16([5, 6]).tofile("x.bin")
    line = "m.onnx --precision origin --input_fp16_nodes=x --inputs"
    assert values(f"{line} in.npz") == {"y": [-2048, -3]}
    assert values(f"{line} x.bin") == {"y": [-5, -6]}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model=pair.onnx", "either MODEL or --model"),
        ("--soc Ascend910B1 --soc_version=Ascend310P3", "either --soc or --soc_version"),
        ("--backend v200 --soc_version=Ascend310P3", "either --soc_version or --backend"),
        ("--precision_mode=force_fp16 --precision_mode_v2=fp16", "or --precision_mode_v2"),
        ("--precision origin --precision_mode=force_fp16", "either --precision or"),
        ("--precision_mode=origin", "--precision_mode: unknown"),
        ("--hf32 --allow_hf32=false", "or --allow_hf32"),
        ("--is_weight_clip=2", "takes 1 or 0"),
        ("--framework=0", "Caffe"),
        ("--framework=3", "--framework=5"),
        ("--signature serve", "SavedModel"),
        ("--input_format=NC1HWC0", "--input_format=NC1HWC0"),
        ("--input_shape --log=error", "--input_shape needs a value"),
        ("--input_shapes=x:1,2", "did you mean --input_shape?"),
        ("--input_shape=z:1,2", "no input 'z'"),
        ("--input_shape=1,2", "NAME:1,3"),
        ("--input_shape=x:1", "the shape [1] to input 'x'"),
        ("--input_shape=x:1.5,2", "'1.5'"),
        ("--input_shape=x:8~1,2", "'8~1'"),
        ("--input_shape='x:1,2;x:2,2'", "two shapes"),
        ("--input_shape=x:1,2 --dim rows=3", "does not fit --input_shape"),
        ("--dynamic_dims='1;2'", "needs --input_shape"),
        ("--input_shape=x:1,2 --dynamic_dims='1;2'", "needs a -1"),
        ("--input_shape=x:-1,-1 --dynamic_dims='1;2'", "needs 2 whole numbers"),
        ("--input_shape=x:1,-1 --dynamic_batch_size=1,2", "first dimension"),
        ("--input_shape=x:-1,2 --dynamic_batch_size=1,2 --dynamic_dims='1;2'", "not both"),
        ("--output_type=HIF8", "--output_type 'HIF8'"),
        ("--output_type=square:0:FP16", "add it to --out_nodes"),
        ("--out_nodes=sqare:0", "did you mean square?"),
        ("--out_nodes=square:1", "has no output 1"),
        ("--input_fp16_nodes=y", "no input 'y'"),
    ],
)
def test_refusals(flags, cause):
    assert cause in refusal(f"check m.onnx {flags}")


def test_an_offline_model_says_what_to_pass():
    Path("net.om").write_bytes(b"IMOD" + bytes(256))
    for model in ("net.om", "--model=net.om", "--model=net.om --framework=3", "--om=net.om"):
        assert "ONNX or TensorFlow model" in refusal(f"run {model}")


def test_every_flag_that_is_not_honoured_is_named():
    assert len(FLAGS) == len(HONOURED) + len(WITHOUT_EFFECT) + len(REFUSED)
    said = refusal("check m.onnx " + " ".join(f"--{name}=x" for name in REFUSED))
    assert set(re.findall(r"--(\w+)", said)) >= set(REFUSED)
    idle = dict.fromkeys(WITHOUT_EFFECT, "1") | {
        n: r.unless[0] for n, r in REFUSED.items() if r.unless
    }
    done = call("check m.onnx " + " ".join(f"--{name}={value}" for name, value in idle.items()))
    assert done.exit_code == 0
    assert set(re.findall(r"--(\w+)", done.stderr.splitlines()[0])) == set(idle)


def test_the_manual_lists_every_flag():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`--(\w+)", page)) >= FLAGS


@pytest.mark.slow
def test_tensorflow_models():
    tf = pytest.importorskip("tensorflow")
    pytest.importorskip("tf2onnx")
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 2], "x")
        tf.negative(tf.square(x, "square"), "negative")
    Path("frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    np.float32([2, 3]).tofile("x.bin")
    line = "--model=frozen.pb --framework=3 --input_shape=x:1,2 --inputs x.bin"
    assert values(line) == values("frozen.pb --inputs x.bin") == {"negative": [[-4, -9]]}
    cut = outputs(f"{line} --out_nodes=square:0 --output_type=square:0:FP16")["square:0"]
    assert (cut.dtype, cut.tolist()) == (np.float16, [[4, 9]])

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, None, "x")
        tf.nn.conv2d(x, np.ones((1, 1, 2, 1), np.float32), 1, "SAME", name="sum")
    Path("unranked.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert "give --input_shape" in refusal("run unranked.pb --inputs x.bin")
    assert values("unranked.pb --inputs x.bin --input_shape=x:1,1,1,2") == {"sum": [[[[5]]]]}

    module, takes = tf.Module(), tf.TensorSpec([None, 2], name="x")
    module.k = tf.Variable(10.0)
    signatures = {
        "serving_default": tf.function(lambda x: {"y": x * module.k}).get_concrete_function(takes),
        "add": tf.function(lambda x: {"y": x + module.k}).get_concrete_function(takes),
    }
    tf.saved_model.save(module, "saved", signatures)
    assert values("saved --inputs x.bin") == {"y": [[20, 30]]}
    assert values("--model=saved --inputs x.bin --signature add") == {"y": [[12, 13]]}
    assert "overwrite the input" in refusal("run saved --output saved/variables/variables.index")
