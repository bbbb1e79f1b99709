"""The forms of `--inputs`, and where the outputs of several samples go."""

import json
import os
import re
import sys
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from cli.model_kit import call, refusal, save, values

from npucore.graph.porting import MAX_HELD_BYTES, LazyFeeds

ONE = "(float[n, 2] x) => (float[n, 2] y) { [square] y = Mul(x, x) }"
TWO = "(float[1, 2] a, float[1, 2] b) => (float[1, 2] y) { y = Sub(a, b) }"
A, B = np.float32([[5, 7]]), np.float32([[1, 2]])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NPUCORE_SOC", raising=False)
    save(ONE, "one.onnx")
    save(TWO, "two.onnx")


def write(files):
    for name, array in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            if isinstance(array, dict):
                np.savez(file, **array)
            elif path.suffix.lower() == ".npy":
                np.save(file, array)
            elif path.suffix == ".pb":
                file.write(onnx.numpy_helper.from_array(array).SerializeToString())
            else:
                file.write(array.tobytes())


@pytest.mark.parametrize(
    ("files", "given"),
    [
        ({"p.bin": A, "q.BIN": B}, "--input p.bin,q.BIN"),
        ({"p.npy": A, "q.bin": B}, "--inputs p.npy --inputs q.bin"),
        ({"p.npy": A, "q.bin": B}, "--inputs 'b=q.bin, a=p.npy'"),
        ({"a.npy": A, "B.bin": B}, "--inputs B.bin,a.npy"),
        ({"d/a.npy": A, "d/b.bin": B}, "--inputs d"),
        ({"d/input_0.pb": A, "d/input_1.pb": B, "d/output_0.pb": B}, "--inputs d"),
        ({"n=1,2.npz": {"a": A, "b": B}}, "--inputs n=1,2.npz"),
        ({"saved": {"a": A, "b": B}}, "--inputs saved"),
        ({"i.npz": {"arr_0": A, "arr_1": B}}, "--inputs i.npz"),
        ({"i.npz": {"a:0": A.astype(">f8"), "b": B.astype("f2")}}, "--inputs i.npz"),
    ],
)
def test_one_sample(files, given):
    write(files)
    assert values(f"two.onnx {given}") == {"y": [[4, 5]]}


@pytest.mark.parametrize(
    ("files", "given"),
    [
        ({"d/2.npz": {"a": A, "b": B}, "d/10.NPZ": {"a": B, "b": B}}, "d"),
        ({"2.npz": {"a": A, "b": B}, "10.npz": {"a": B, "b": B}}, "2.npz,10.npz"),
        ({"p/2.bin": A, "p/10.bin": B, "q/2.npy": B, "q/10.npy": B}, "p,q"),
        ({"p/2.bin": A, "p/10.bin": B, "q.bin": B}, "b=q.bin,a=p"),
        ({"d/a/2.bin": A, "d/a/10.bin": B, "d/b/b2.bin": B, "d/b/b10.bin": B}, "d"),
        ({"d/2/a.bin": A, "d/2/b.bin": B, "d/10/input_0.pb": B, "d/10/input_1.pb": B}, "d"),
        ({"d/2_a.bin": A, "d/2_b.bin": B, "d/a_10.bin": B, "d/b_10.bin": B}, "d"),
    ],
)
def test_several_samples_in_natural_order(files, given):
    write(files)
    found = values(f"two.onnx --inputs {given}")
    assert list(found.items()) == [("2/y", [[4, 5]]), ("10/y", [[0, 0]])]


def test_a_folder_of_outputs_and_stray_files():
    write({"d/x.bin": A, "d/x.npy": B, "d/more/X.npz": {"x": np.concatenate([B, B])}})
    write({"d/.DS_Store": A, "d/._x.npy": A, "d/README.md": A, "d/cat.jpg": A})
    for _ in range(2):
        done = call("run one.onnx --inputs d --output results")
        assert done.exit_code == 0
    assert f"not read as samples: {str(Path('d/cat.jpg'))!r}\n" in done.stderr
    assert {path.name: np.load(path)["y"].tolist() for path in Path("results").iterdir()} == {
        "x.npz": [[25, 49]],
        "x_1.npz": [[1, 4]],
        "more_X.npz": [[1, 4], [1, 4]],
    }


def test_a_lone_sample_goes_into_a_folder_on_request():
    write({"x.npy": A})
    assert call("run one.onnx --inputs x.npy --output results/").exit_code == 0
    assert np.load("results/outputs.npz")["y"].tolist() == [[25, 49]]


def test_outputs_never_replace_samples():
    write({"d/1.npz": {"x": A}, "mine/1.npz": {"z": A}})
    assert "among the samples" in refusal("run one.onnx --inputs d --output d")
    assert "overwrite the input" in refusal("run one.onnx --inputs d/1.npz --output d/1.npz")
    assert "would overwrite" in refusal("run one.onnx --inputs d --output mine")
    assert "must be a folder" in refusal("run one.onnx --inputs d --output two.onnx")


@pytest.mark.parametrize("command", ["run", "check"])
def test_one_verdict_names_the_sample(command):
    write({"d/calm.npy": A, "d/quiet.npy": B})
    assert call(f"{command} one.onnx --inputs d").exit_code == 0
    write({"d/loud.npy": 100 * A})
    done = call(f"{command} one.onnx --inputs d --report r.json")
    assert done.exit_code == 3
    findings = json.dumps(json.loads(Path("r.json").read_text())["findings"])
    assert ["loud.npy" in findings, "calm" in findings, "quiet" in findings] == [True, False, False]


def test_run_reports_a_fault_of_several_samples_once():
    write({"d/1.npy": 100 * A, "d/2.npy": A, "d/3.npy": 200 * A})
    assert call("run one.onnx --inputs d --report r.json").exit_code == 3
    (finding,) = json.loads(Path("r.json").read_text())["findings"]
    assert (re.findall(r"\d\.npy", finding["message"]), finding["count"]) == (["1.npy", "3.npy"], 2)


def test_a_sample_that_cannot_run_is_named():
    save("(float[n, 2] x) => (float[2] y) <int64[1] s = {2}> { y = Reshape(x, s) }")
    write({"d/1.npy": A, "d/2.npy": np.concatenate([A, B])})
    assert "sample 2.npy: " in refusal("run m.onnx --inputs d")


def test_tune_mends_every_sample():
    write({"d/1.npy": A, "d/2.npy": 100 * A, "d/3.npy": A})
    assert call("tune one.onnx --inputs d --output keep.cfg").exit_code == 0
    assert values("one.onnx --inputs d --keep-dtype keep.cfg")["2/y"] == [[250000, 490000]]


def test_samples_load_on_demand_and_few_are_held():
    loads = []

    def load(name):
        loads.append(name)
        return {"x": np.broadcast_to(np.uint8(0), MAX_HELD_BYTES)}

    samples = LazyFeeds({name: partial(load, name) for name in "abc"})
    assert (list(samples), "c" in samples, loads) == (["a", "b", "c"], True, [])
    for name in "abab":
        samples[name]
    assert loads == ["a", "b", "b"]


def test_each_sample_is_a_step_of_one_session():
    write({"d/1.npy": A, "d/2.npy": B})
    assert call("run one.onnx --inputs d --dump dumps").exit_code == 0
    steps = sorted(path.parent for path in Path("dumps").rglob("Mul.square.*"))
    assert [step.name for step in steps] == ["0", "1"]
    assert steps[0].parent == steps[1].parent


def test_raw_data_takes_its_shape_from_the_model_and_the_flags():
    save("(float[n, m] x) => (float[n, m] y) { y = Neg(x) }")
    write({"x.bin": np.float32([1, 2, 3, 4])})
    assert values("one.onnx --inputs x.bin") == {"y": [[1, 4], [9, 16]]}
    line = "m.onnx --inputs x.bin --input_shape="
    assert values(f"{line}x:1,-1") == {"y": [[-1, -2, -3, -4]]}
    assert values(f"{line}x:-1,-1 --dynamic_dims='1,3;2,2'") == {"y": [[-1, -2], [-3, -4]]}
    assert "--input_shape" in refusal("run m.onnx --inputs x.bin")
    assert "fits two gears" in refusal(f"run {line}x:-1,-1 --dynamic_dims='1,4;2,2'")
    assert "fits no gear" in refusal(f"run {line}x:-1,-1 --dynamic_dims='1,3;2,3'")
    assert "may hold 64-bit values" in refusal(f"run {line}x:1,2")


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_bfloat16_takes_either_width(dtype):
    save("(bfloat16[n] x) => (bfloat16[n] y) { y = Add(x, x) }")
    array = np.array([1.5, -96], dtype)
    write({"x.bin": array, "x.npy": array})
    assert values("m.onnx --inputs x.npy") == {"y": [3, -192]}
    assert values("m.onnx --inputs x.bin --input_shape=x:2") == {"y": [3, -192]}
    assert "could hold bfloat16" in refusal("run m.onnx --inputs x.bin")


def test_types_are_converted_if_the_values_fit():
    save("(int32[2] i, bool[2] c) => (int32[2] y) { n = Neg(i) \n y = Where(c, i, n) }")
    write({"i.npz": {"i": np.int64([4, 5]), "c": np.int64([1, 0]), "label": np.array([{}])}})
    assert values("m.onnx --inputs i.npz") == {"y": [4, -5]}
    said = call("run m.onnx --inputs i.npz").stderr
    assert "from int64 to the model's int32" in said
    assert "not used: 'label'" in said
    for i, c, cause in (([2**31, 5], [1, 0], "2147483648"), ([4, 5], [2, 0], "holds 2")):
        write({"i.npz": {"i": np.int64(i), "c": np.int64(c)}})
        assert cause in refusal("run m.onnx --inputs i.npz")


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        ({"p.bin": A}, "p.bin", "one file for each input"),
        ({"p.bin": A}, "p.bin,gone.bin", "cannot read the inputs gone.bin"),
        ({"p.bin": A}, "a=p.bin", "input 'b' (float32 [1, 2]) is missing"),
        ({"p.bin": A}, "c=p.bin", "no input 'c'"),
        ({"p.bin": A, "b.bin": B}, "b.bin,p.bin", "is named after 'b'"),
        ({"p.bin": A, "q.bin": A[:, 0]}, "p.bin,q.bin", "q.bin has 4 bytes"),
        ({"p.bin": A, "q.jpg": A}, "p.bin,q.jpg", "needs an .npy or .bin file"),
        ({"p.bin": A, "q.npy": np.array([{}])}, "p.bin,q.npy", "never unpickled"),
        ({"p.bin": A, "q.npy": np.uint8(A)}, "p.bin,q.npy", "is uint8"),
        ({"p.bin": A, "q.npy": np.float64([[1e300, 0]])}, "p.bin,q.npy", "holds 1e+300"),
        ({"p.bin": A, "q.bin": {"b": B}}, "p.bin,q.bin", "q.bin is a zip archive"),
        ({}, os.devnull, "neither a file nor a folder"),
        ({"i.npz": {"a": A, "bb": B}}, "i.npz", "no input 'bb'"),
        ({"d/p.bin": A, "d/q.bin": B}, "d", "holds no sample"),
        ({"d/1/a.bin": A, "d/1/b.bin": B, "d/2/a.bin": A}, "d", "input 'b'"),
        ({"d/a.bin": A, "d/a.npy": A, "d/b.bin": B}, "d", "could be input 'a'"),
        ({"p/1.bin": A, "p/2.bin": A, "q/1.bin": B}, "p,q", "p has 2 samples, and q has 1"),
        ({"p/1.bin": A, "p/2.bin": A, "q/1.bin": B, "q/3.bin": B}, "p,q", "the sample '2'"),
    ],
)
def test_refusals(files, given, cause):
    write(files)
    assert cause in refusal(f"run two.onnx --inputs {given}")


def test_the_seed_steers_random_nodes_beside_given_inputs():
    save("(float[1, 2] x) => (float[1, 2] y) { r = RandomUniformLike(x) \n y = Add(x, r) }")
    write({"x.npy": A})
    first, again, other = (values(f"m.onnx --inputs x.npy --seed {n}") for n in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("command", ["run", "check"])
def test_the_tolerance_decides_on_an_overflow(command):
    save("(float[1] x) => (float[1] y) { s = Mul(x, x) \n y = Sqrt(s) }")
    write({"x.npy": np.float32([270])})  # saturation gives 256, which is 5% too small
    line = f"{command} m.onnx --inputs x.npy --soc Ascend310P3"
    assert call(line).exit_code == 3
    assert call(f"{line} --tolerance 0.06").exit_code == 0


def samples_of(line):
    return [name.partition("/")[0] for name in values(line)]


@pytest.mark.parametrize(
    ("given", "order"),
    [("p.npy,q.npy", "a=p.npy, b=q.npy"), ("i.npz", "a=arr_0, b=arr_1"), ("b.npy,a.npy", None)],
)
def test_an_order_that_no_name_confirms_is_printed(given, order):
    write({f"{name}.npy": A for name in "abpq"} | {"i.npz": {"arr_0": A, "arr_1": B}})
    said = call(f"run two.onnx --inputs {given}").stderr
    assert f"the model's order: {order}" in said if order else not said


@pytest.mark.parametrize(
    ("left", "right", "odd"),
    [
        (["ids_1", "ids_2"], ["mask_2", "mask_3"], "ids_1"),
        (["0_ids", "1_ids"], ["01_mask", "02_mask"], "02_mask"),
        (["in0_1", "in0_10"], ["in1_001", "in1_010"], None),
        (["cat", "dog"], ["1", "2"], None),
    ],
)
def test_folders_pair_only_if_their_numbers_agree(left, right, odd):
    write({f"p/{name}.bin": A for name in left} | {f"q/{name}.bin": B for name in right})
    if odd:
        assert f"has the sample {odd!r}" in refusal("run two.onnx --inputs p,q")
    else:
        assert samples_of("two.onnx --inputs p,q") == left


def test_folders_pair_whatever_their_formats():
    write({"p/s.bin": A, "p/s.c.bin": B, "q/s.npy": B, "q/s.c.npy": B})
    assert values("two.onnx --inputs p,q") == {"s/y": [[4, 5]], "s.c/y": [[0, 0]]}


@pytest.mark.parametrize(
    ("names", "samples"),
    [
        (["x_1", "y_1", "x_2", "golden_2", "2_label"], ["x_1", "x_2"]),
        (["input/1", "output/1"], ["input_1"]),
        (["label_1", "label_2"], ["label_1", "label_2"]),
        (["car", "license_plate"], ["car", "license_plate"]),
    ],
)
def test_results_beside_the_samples_are_no_samples(names, samples):
    write({f"d/{name}.npy": A for name in names})
    assert samples_of("one.onnx --inputs d") == samples


def test_a_sample_may_have_the_number_of_an_output():
    save('(float[1, 2] x) => (float[1, 2] "2") { "2" = Neg(x) }')
    write({"d/1.bin": A, "d/2.bin": B})
    assert samples_of("m.onnx --inputs d") == ["1", "2"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_sample_whose_name_is_in_gbk():
    write({"d/" + os.fsdecode("\u72d7.npy".encode("gbk")): A})
    assert list(values("one.onnx --inputs d").values()) == [[[25, 49]]]


def test_a_list_of_samples_for_one_input():
    write({"p.npy": A, "q.bin": B})
    assert values("one.onnx --inputs p.npy,q.bin") == {"p/y": [[25, 49]], "q/y": [[1, 4]]}


def test_onnx_test_data_goes_by_number():
    save('(float[1, 2] "input.1", float[1, 2] b) => (float[1, 2] y) { y = Sub("input.1", b) }')
    write({"d/input_0.pb": A, "d/input_1.pb": B})
    assert values("m.onnx --inputs d") == {"y": [[4, 5]]}


def test_an_array_feeds_one_input_only():
    save("(float[1, 2] x, float[1, 2] X) => (float[1, 2] y) { y = Sub(x, X) }")
    write({"i.npz": {"x": A}})
    assert "'X'" in refusal("run m.onnx --inputs i.npz")


def test_a_missing_file_shows_before_any_sample_runs():
    write({"d/a_1.npy": A, "d/b_1.npy": B, "d/a_2.npy": A})
    assert "a_2.npy: input 'b'" in refusal("run two.onnx --inputs d --output results")
    assert not Path("results").exists()


def test_where_the_outputs_of_a_lone_sample_go():
    write({"d/a.npy": A, "d/b.npy": B})
    assert "among the samples" in refusal("run two.onnx --inputs d --output d/out.npz")
    assert "is an .npz file" in call("run two.onnx --inputs d --output y.bin").stderr
    Path("results").mkdir()
    assert call("run two.onnx --inputs d --output results").exit_code == 0
    assert np.load("results/outputs.npz")["y"].tolist() == [[4, 5]]


def test_sizes_that_share_a_name_may_differ():
    save("(float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { y = Sub(a, b) }")
    write({"i.npz": {"a": np.concatenate([A, B]), "b": B}})
    assert values("m.onnx --inputs i.npz") == {"y": [[4, 5], [0, 0]]}
