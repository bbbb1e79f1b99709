"""Comparing and exporting dumps, and the `dump` command."""

import csv
import hashlib
import json
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

from npucore.cli.main import main
from npucore.dump import (
    DataType,
    DumpTensor,
    OverflowRecord,
    _values,
    compare,
    export,
    to_stored,
    write_dump,
)
from npucore.dump._core_file import CoreFile, GlobalBlock, write_core
from npucore.dump._overflow_record import write_overflow
from npucore.dump._stats import write_stats
from npucore.numerics.formats import Format
from npucore.support.errors import UsageError

T = 1767268800000000
IMAGE = np.arange(2 * 20 * 3 * 5, dtype=np.float16).reshape(2, 20, 3, 5)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def save(folder, op, *tensors, time=0, **options):
        path = tmp_path / folder / f"Op.{op.replace('/', '_')}.1.0.{T + time}"
        path.parent.mkdir(parents=True, exist_ok=True)
        tensors = [each if isinstance(each, DumpTensor) else output(each) for each in tensors]
        write_dump(path, op, tensors, dump_time=T + time, **options)
        return path

    return save


@pytest.fixture
def pair(save):
    def pair(ours, golden):
        return compare(save("a", "op", ours), save("b", "op", golden)).tensors[0]

    return pair


def output(array, format="ND", source="ND", groups=1, c0=None):
    stored = to_stored(np.asarray(array), source, format, groups=groups, c0=c0)
    fields = {"format": Format[format], "original_shape": np.shape(array), "sub_format": groups}
    return DumpTensor.from_array(stored, "output", **fields)


def raw(data, dtype, count):
    return DumpTensor.from_bytes(data, "output", dtype=DataType[dtype], shape=(count,))


def exported(path):
    return [np.load(file) for file in export(path, "out")]


def run(*arguments):
    return CliRunner().invoke(main, ["dump", *map(str, arguments)], catch_exceptions=False)


def test_the_metrics_over_several_pieces_equal_their_formulas(pair):
    random = np.random.default_rng(0)
    y = random.normal(5, 2, 150_000)
    x = y + random.normal(0, 0.1, y.size)
    error, relative = abs(x - y), abs(x / y - 1)
    p, q = (np.maximum((v - v.min()) / np.ptp(v), 2.0**-23) for v in (x, y))
    p, q = p / p.sum(), q / q.sum()
    expected = {
        "cosine_similarity": x @ y / np.linalg.norm(x) / np.linalg.norm(y),
        "max_absolute_error": error.max(),
        "mean_absolute_error": error.mean(),
        "root_mean_square_error": np.sqrt((error**2).mean()),
        "accumulated_relative_error": relative.sum(),
        "max_relative_error": relative.max(),
        "mean_relative_error": relative.mean(),
        "relative_euclidean_distance": np.linalg.norm(error) / np.linalg.norm(y),
        "kullback_leibler_divergence": (p * np.log(p / q)).sum(),
        "mean": x.mean(),
        "standard_deviation": x.std(),
        "golden_mean": y.mean(),
        "golden_standard_deviation": y.std(),
    }
    metrics = pair(x, y).metrics
    assert {name: getattr(metrics, name) for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_squares_do_not_leave_float64(pair, scale):
    metrics = pair(np.array([3, 4]) * scale, np.array([4, 3]) * scale).metrics
    assert metrics.cosine_similarity == pytest.approx(24 / 25)
    assert metrics.relative_euclidean_distance == pytest.approx(2**0.5 / 5)


@pytest.mark.parametrize(("dtype", "big"), [("i4", 2**24), ("i8", -(2**62)), ("u8", 2**64 - 2)])
def test_large_integers_that_differ_by_one(pair, dtype, big):
    row = pair(np.array([big + 1], dtype), np.array([big], dtype))
    assert (row.verdict, row.metrics.max_absolute_error) == ("diverged", 1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_one_ulp_is_seen(pair, dtype):
    golden = np.array([0, 1, -2], dtype)
    row = pair((golden.view(f"u{golden.itemsize}") + 1).view(dtype), golden)
    assert (row.metrics.max_ulps, row.metrics.different) == (1, 3)
    assert row.metrics.max_absolute_error == 2 * float(ml_dtypes.finfo(dtype).eps)


def test_ulps_cross_zero_and_count_in_the_coarser_type(pair):
    assert pair(np.float16([-(2**-24)]), np.float32([2**-23])).metrics.max_ulps == 3


def test_an_all_zero_golden_has_no_relative_error_of_zero(pair):
    row = pair(np.ones(3), np.zeros(3))
    assert (row.verdict, row.metrics.max_relative_error) == ("diverged", np.inf)
    assert pair(np.zeros(3), np.zeros(3)).metrics.max_relative_error == 0


def test_scalars_get_no_cosine_of_one(pair):
    row = pair(np.float32(1), np.float32(-1))
    assert (row.verdict, row.metrics.cosine_similarity) == ("diverged", None)


def test_a_nan_spoils_no_metric(pair):
    row = pair([np.nan, np.inf, 1, 2], [np.nan, np.inf, 1, 2.001])
    assert (row.verdict, row.metrics.max_absolute_error) == ("close", pytest.approx(0.001))
    assert pair([np.nan, 1], [0.0, 1]).verdict == "diverged"
    assert pair([np.inf], [-np.inf]).verdict == "diverged"


@pytest.mark.parametrize(
    "dtype", ["INT4", "COMPLEX32", "FLOAT8_E8M0", "FLOAT4_E2M1", "QINT8", "STRING"]
)
def test_a_rare_type_fails_no_file(save, dtype):
    ours = save("a", "op", raw(b"\x71" * 8, f"DT_{dtype}", 2), IMAGE)
    golden = save("b", "op", raw(b"\x12" * 8, f"DT_{dtype}", 2), IMAGE)
    assert [row.verdict for row in compare(ours, golden).tensors] == ["diverged", "equal"]
    assert len(export(ours, "out")) == 2


def test_small_types_export_exactly_with_their_nan_and_infinity(save):
    e4m3, e5m2 = raw(b"\x7f\xff", "DT_FLOAT8_E4M3FN", 2), raw(b"\xfc\x7c", "DT_FLOAT8_E5M2", 2)
    arrays = exported(save("a", "op", e4m3, e5m2, raw(b"\xf7\x08", "DT_INT4", 3)))
    np.testing.assert_equal(arrays, [[np.nan, np.nan], [-np.inf, np.inf], [7, -1, -8]])


def test_an_attribute_need_not_be_json(save):
    path = save("a", "op", IMAGE, attrs={"user_tag": "mine"})
    assert compare(path, path).tensors[0].verdict == "equal"


def test_grouped_fractal_z_exports(save):
    weights = np.arange(24 * 2 * 9, dtype=np.float32).reshape(24, 2, 3, 3)
    path = save("a", "op", output(weights, "FRACTAL_Z", "NCHW", groups=4, c0=8))
    np.testing.assert_array_equal(exported(path)[0], weights, strict=True)


def test_batch_axes_and_scalars_keep_their_shapes(save):
    batched, scalar = exported(save("a", "op", output(IMAGE, "FRACTAL_NZ"), np.float32(7)))
    np.testing.assert_array_equal(batched, IMAGE, strict=True)
    assert (scalar.shape, scalar) == ((), 7)


def test_the_header_is_protobuf_and_not_json(save):
    assert save("a", "op", IMAGE).read_bytes()[8:13] == b"\x0a\x032.0"


def test_trees_of_different_layouts_and_times(save):
    for time, (op, error) in enumerate([("z", 0), ("m/n", 50), ("a", 90), ("extra", 0)]):
        save("a/20260101120000/0/net/1/0", op, output(IMAGE + error, "NC1HWC0", "NCHW"), time=time)
    for time, op in enumerate(["a", "lost", "m/n", "z"], 99):
        golden = output(IMAGE.astype("f4"), "NHWC", "NCHW")
        save("b/20260202120000/1/net/2/0", op, golden, time=time)
    result = compare("a", "b")
    assert [row.verdict for row in result.tensors[:3]] == ["equal", "diverged", "diverged"]
    assert result.first_divergence.op_name == "m/n"
    assert [row.op_name for row in result.unmatched] == ["extra", "lost"]
    done = run("compare", "a", "b")
    assert done.exit_code == 3
    assert "The first op that diverges is m/n" in done.stdout


def test_steps_are_paired_by_number(save):
    for step in (0, 1):
        save(f"a/20260101120000/0/net/1/{step}", "op", [step], time=step)
    save("b/20260101120000/0/net/1/1", "op", [1])
    assert [row.verdict for row in compare("a", "b").tensors] == ["unmatched", "equal"]


@pytest.mark.parametrize("name", ["l/fc", "l_fc.0", f"l_fc.0.{T}", "l.fc.output.0"])
def test_golden_arrays(save, tmp_path, name):
    save("a", "l/fc", output(IMAGE, "FRACTAL_NZ"))
    np.savez_compressed("g.npz", **{name: np.asfortranarray(IMAGE.astype(">f4"))})
    (tmp_path / "g").mkdir()
    np.save(f"g/{name.replace('/', '_')}.npy", IMAGE)
    export("a", "exported")
    for golden in ("g.npz", "g", "exported"):
        assert [row.verdict for row in compare("a", golden).tensors] == ["equal"]


def test_objects_are_never_unpickled(save):
    np.savez("g.npz", op=np.array([{}], object))
    done = run("compare", save("a", "op", [1]), "g.npz")
    assert done.exit_code == 2
    assert "never unpickled" in done.stdout


def test_an_open_axis_order_is_not_guessed(save):
    cube = IMAGE[:1, :3, :, :3]
    save("a", "op", output(cube, "NC1HWC0", "NCHW"))
    np.savez("g.npz", op=cube)
    assert "NCHW or NHWC" in compare("a", "g.npz").tensors[0].note
    assert compare("a", "g.npz", original_format="nchw").tensors[0].verdict == "equal"


def test_shapes_must_agree(pair):
    assert pair(np.ones((2, 3)), np.ones((3, 2))).verdict == "diverged"
    assert pair(np.ones(5), np.ones((3, 2))).verdict == "diverged"
    assert pair(IMAGE.ravel(), IMAGE).verdict == "equal"


def test_csv_holds_no_formula_and_replaces_no_input(save, tmp_path):
    path = save("a", "=1+1", [-1.0, -2.0])
    done = run("compare", "a", "a", "--output", "m.csv", "--json")
    assert (done.exit_code, json.loads(done.stdout)["first_divergence"]) == (0, None)
    (row,) = csv.DictReader((tmp_path / "m.csv").read_text().splitlines())
    assert (row["op_name"], row["mean"]) == ("'=1+1", "-1.5")
    before = path.read_bytes()
    assert run("compare", "a", "a", "--output", path).exit_code == 2
    assert path.read_bytes() == before


def test_a_damaged_dump_is_reported(save):
    save("a", "good", IMAGE)
    path = save("a", "bad", IMAGE)
    path.write_bytes(path.read_bytes()[:-1])
    done = run("compare", "a", "a")
    assert done.exit_code == 2
    assert "truncated" in done.stderr
    with pytest.raises(UsageError, match="no file or folder"):
        compare("a", "missing")


def test_memory_does_not_grow_with_the_tensor(save):
    path = save("a", "op", output(np.ones((2048, 1024)), "FRACTAL_NZ"))
    tracemalloc.start()
    try:
        assert compare(path, path).tensors[0].metrics.count == 2**21
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size
    finally:
        tracemalloc.stop()


def test_show_opens_each_kind_of_file(save, tmp_path):
    path = save("a", "op", IMAGE)
    (tensor,) = json.loads(run("show", path, "--json").stdout)["tensors"]
    assert tensor["sha256"] == hashlib.sha256(IMAGE.tobytes()).hexdigest()
    assert "DT_FLOAT16" in run("show", path).stdout
    record = OverflowRecord(unit="AIV", status=0x100, stream_id=1, task_id=2)
    assert "CAST_TO_FLOAT16" in run("show", write_overflow("a", record, T)).stdout
    write_stats("s.csv", [output(IMAGE)])
    assert json.loads(run("show", "s.csv", "--json").stdout)["statistics"][0]["Max Value"] == "599"
    data = np.zeros(32, np.uint8)
    core = CoreFile(
        kernel_name="add",
        device_id=0,
        chip_type=0,
        cube_cores=(),
        vector_cores=(1,),
        global_memory=(GlobalBlock(kind="input", address=0x1200, shape=(32,), data=data),),
        local_memory={1: {"UB": data}},
        details={"soc": "X", "source": "def add():\n    pass\x1b\n"},
    )
    write_core("k.core", core)
    shown = run("show", "k.core").stdout
    assert {"add", "0x1200", "UB"} <= set(shown.split())
    assert "details.soc: X\ndetails.source:\n    def add():\n        pass\\x1b\n" in shown


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_show_does_not_hold_a_core_file_in_memory():
    blocks = [np.zeros(0, np.uint8), np.arange(5, dtype=np.uint8), np.zeros(96 << 20, np.uint8)]
    blocks[2][-3:] = 7
    core = CoreFile(
        kernel_name="add",
        device_id=0,
        chip_type=0,
        cube_cores=(),
        vector_cores=(),
        global_memory=tuple(GlobalBlock(kind="args", address=0, shape=(), data=b) for b in blocks),
        local_memory={},
        details={},
    )
    write_core("k.core", core)
    script = (
        "import sys; from npucore.cli.main import main\n"
        "try: main(['dump', 'show', 'k.core', '--json'])\n"
        "finally: sys.stderr.write(open('/proc/self/status').read())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert [block["sha256"] for block in json.loads(done.stdout)["global_memory"]] == [
        hashlib.sha256(block).hexdigest() for block in blocks
    ]
    assert int(done.stderr.split(b"VmHWM:")[1].split()[0]) < 96 << 10


def test_a_folder_to_show_and_swapped_sides_get_advice(save):
    path = save("a/deep", "op", IMAGE)
    assert path.name in run("show", "a").stderr
    export("a", "arrays")
    assert "name the dumps first" in run("compare", "arrays", "a").stderr


def test_the_exported_arrays_of_an_ffts_task_are_matched(save):
    path = save("a", "op", IMAGE)
    path.rename(f"{path}.4.7.1.0")
    export("a", "arrays")
    assert [row.verdict for row in compare("a", "arrays").tensors] == ["equal"]


@pytest.mark.parametrize("piece", [8, 64, 256, 1 << 16])
@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.int4])
@pytest.mark.parametrize(
    ("shape", "format", "source", "groups"),
    [
        ((2, 20, 3, 5), "NC1HWC0", "NCHW", 1),
        ((24, 2, 3, 3), "FRACTAL_Z", "NCHW", 4),
        ((2, 3, 4, 5), "NHWC", "NCHW", 1),
        ((3, 17, 19), "FRACTAL_NZ", "ND", 1),
        ((37,), "FRACTAL_NZ", "ND", 1),
        ((3, 37), "ND", "ND", 1),
    ],
)
def test_pieces_may_end_anywhere(save, monkeypatch, piece, dtype, shape, format, source, groups):
    monkeypatch.setattr(_values, "PIECE", piece)
    array = np.random.default_rng(0).integers(-8, 8, shape).astype(dtype)
    path = save("a", "op", output(array, format, source, groups))
    np.testing.assert_array_equal(exported(path)[0], array.astype(int))
    np.save("op.npy", np.asfortranarray(array.astype(int)))
    assert compare(path, "op.npy").tensors[0].verdict == "equal"


@pytest.mark.parametrize(("mode", "status"), [("all", 0), ("both", 2)])
def test_validate(tmp_path, mode, status):
    config = {"dump": {"dump_path": ".", "dump_op_switch": "on", "dump_mode": mode}}
    (tmp_path / "acl.json").write_text(json.dumps(config))
    assert run("validate", "acl.json").exit_code == status


@pytest.mark.parametrize("dtype", ["float16", ">f4", "int8", "int64"])
def test_bare_bytes_take_the_type_of_the_golden_array(save, dtype):
    golden = np.arange(-6, 6).reshape(3, 4).astype(dtype)
    octets = np.frombuffer(golden.astype(golden.dtype.newbyteorder("<")).tobytes(), np.uint8)
    path = save("a", "op", octets)
    for array, verdict in ((golden, "equal"), (golden[::-1], "diverged"), (golden[1:], "skipped")):
        np.save("op.npy", array)
        (row,) = compare(path, "op.npy").tensors
        assert row.verdict == verdict
        assert "bytes" in row.note


def test_bare_bytes_may_be_on_the_golden_side(pair):
    values = np.arange(6).astype(ml_dtypes.bfloat16)
    row = pair(values, values.view(np.uint8))
    assert (row.verdict, row.note) == ("equal", "bytes read as bfloat16")
