"""Files that an earlier release wrote still open, with the values that went into them."""

import csv
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from npucore import dump
from npucore.cli.main import main
from npucore.diagnostics.report import Report
from npucore.graph import KeepList, MixList

RAMP = list(range(32))
SQUARES = [number * number for number in RAMP]


@pytest.fixture(params=["0.1"])
def folder(request):
    return Path(__file__).with_name(request.param)


def halves(data):
    return np.frombuffer(data, "<f2").tolist()


def test_an_operator_dump(folder):
    file = dump.read_dump(folder / "operator.dump")
    assert (file.op_name, file.version) == ("square", "2.0")
    assert [
        (each.role, each.arg_index, each.dtype_name, each.format_name, each.logical().tolist())
        for each in file.tensors
    ] == [("input", 0, "DT_FLOAT16", "ND", RAMP), ("output", 1, "DT_FLOAT16", "ND", SQUARES)]


def test_a_nodes_dump_in_tiled_layouts(folder):
    image, weight = np.arange(12).reshape(1, 3, 2, 2), np.arange(6).reshape(2, 3, 1, 1)
    product = np.einsum("nchw,oc->nohw", image, weight[:, :, 0, 0])
    tensors = dump.read_dump(folder / "node.dump").tensors
    assert [each.format_name for each in tensors] == ["NC1HWC0", "FRACTAL_Z", "NC1HWC0"]
    for tensor, values in zip(tensors, (image, weight, product), strict=True):
        assert tensor.logical(original_format="NCHW").tolist() == values.tolist()


def test_statistics(folder):
    shown = CliRunner().invoke(main, ["dump", "show", str(folder / "statistics.csv")])
    assert [line.split() for line in shown.output.strip().splitlines()[1:]] == [
        f"{role} 0 64 DT_FLOAT16 ND 32 {max(values)} 0 {sum(values) / 32} 32 0 0 0".split()
        for role, values in (("Input", RAMP), ("Output", SQUARES))
    ]


def test_statistics_keep_their_headings(folder, tmp_path):
    dump.write_stats(tmp_path / "new.csv", dump.read_dump(folder / "operator.dump").tensors)
    old, new = (path.read_text() for path in (folder / "statistics.csv", tmp_path / "new.csv"))
    assert list(csv.reader(new.splitlines())) == list(csv.reader(old.splitlines()))


def test_an_overflow_record(folder):
    (record,) = dump.decode_overflow(dump.read_dump(folder / "overflow.dump").outputs[0].raw())
    # The third launch, counted from 0, squared numbers of up to 496 in float16.
    assert (record.unit, record.core_id, record.task_id, record.stream_id) == ("AIV", 0, 2, 0)
    assert record.status == 0x20


@pytest.mark.parametrize(
    ("name", "dtype"), [("exception.dump", "DT_FLOAT16"), ("args_exception.dump", "DT_UNDEFINED")]
)
def test_an_exception_dump(folder, name, dtype):
    file = dump.read_dump(folder / name)
    assert file.dfx_message.startswith("out-of-bounds")
    # The fault was the only write to the output, which still holds its zeros.
    assert [
        (each.role, each.dtype_name, each.shape, halves(each.raw())) for each in file.tensors
    ] == [("input", dtype, (32,), RAMP), ("output", dtype, (16,), [0] * 16)]


def test_a_core(folder):
    core = dump.read_core(folder / "detail.core")
    assert (core.kernel_name, core.cube_cores, core.vector_cores) == ("square", (), (0,))
    args, x, z = core.global_memory
    assert args.data.view("<u8").tolist() == [x.address, z.address]
    assert (x.kind, x.shape, halves(x.data)) == ("input", (32,), RAMP)
    assert (z.kind, z.shape, halves(z.data)) == ("output", (16,), [0] * 16)
    ub = core.local_memory[25]["UB"]
    assert (halves(ub[:64]), bytes(ub[64:])) == (SQUARES, b"\xff" * 960)
    assert (core.details["format"], core.details["soc"]) == (1, "Small")
    assert [each["name"] for each in core.details["arguments"]] == ["x", "z"]
    assert "asc.mul(tile, tile, tile, 32)" in core.details["source"]


def test_a_report(folder):
    report = Report.from_json((folder / "report.json").read_bytes())
    (found,) = report.findings
    assert report.socs == (found.soc,) == ("Small",)
    assert (found.kind, found.severity, found.kernel) == ("out-of-bounds", "error", "square")
    assert (found.count, found.node, found.vendor_code) == (1, None, "ErrorWrite2")
    assert "z has 32 bytes" in found.message
    assert [(place.file, place.line, place.core, place.pipe) for place in found.locations] == [
        ("/src/write_samples.py", 50, "AIV_0", "MTE3")
    ]


def test_the_precision_lists(folder):
    kept = KeepList.read(folder / "keep_dtype.cfg")
    assert (kept.names, kept.op_types) == (("conv", "/head/café 1"), ("Softmax",))
    mixed = MixList.read(folder / "mix_list.json")
    assert mixed == MixList(black_add=("Exp", "Pow"), white_remove=("MatMul",))
