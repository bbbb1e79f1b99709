"""File names, statistics and the overflow record."""

import csv
import struct
from dataclasses import replace
from datetime import datetime

import ml_dtypes
import numpy as np
import pytest

from npucore.dump import DumpTensor, OverflowRecord, decode_overflow, write_stats
from npucore.dump._names import dump_path, millisecond_stamp, safe_cell, safe_name
from npucore.dump._overflow_record import encode_overflow
from npucore.support.errors import NpuError, UsageError


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("fc/Mat Mul.1\\a", "fc_Mat_Mul_1_a"),
        ("../../x", "______x"),
        ("..", "__"),
        ("", "_"),
        ("C:x\0\n\x1b\udc80", "C_x____"),
        ("卷积-1", "卷积-1"),
    ],
)
def test_a_name_stays_in_its_folder(tmp_path, name, safe):
    assert safe_name(name) == safe
    assert dump_path(tmp_path, name, name, 3, 4) == tmp_path / f"{safe}.{safe}.3.4"


def test_long_names_become_numbers_that_the_mapping_explains(tmp_path):
    assert dump_path(tmp_path, "a" * 255).name == "a" * 255
    names = ["a" * 256, "积" * 86, "=A1,=B1" + "x" * 300]
    paths = [dump_path(tmp_path, name) for name in names]
    assert all(path.name.isdigit() for path in paths)
    rows = list(csv.reader((tmp_path / "mapping.csv").read_text(encoding="utf-8").splitlines()))
    cells = [*names[:2], "'" + names[2]]
    assert rows == [[path.name, cell] for path, cell in zip(paths, cells, strict=True)]


def test_a_mapping_saved_by_a_spreadsheet(tmp_path):
    (tmp_path / "mapping.csv").write_bytes(b"\xef\xbb\xbf12,Add.a,b.1.2.3\r\n\r\n34,x")
    added = dump_path(tmp_path, "a" * 256).name
    lines = (tmp_path / "mapping.csv").read_text(encoding="utf-8-sig").split()
    assert lines == ["12,Add.a,b.1.2.3", "34,x", f"{added},{'a' * 256}"]


def test_cells_and_stamps():
    assert [safe_cell(text) for text in ("=1", " @a", "-b", "c=")] == ["'=1", "' @a", "'-b", "c="]
    seconds = int(datetime(2026, 1, 2, 3, 4, 5).timestamp())
    assert millisecond_stamp(seconds * 10**6 + 67_999) == "20260102030405067"


def stats(tmp_path, tensors, columns=()):
    write_stats(tmp_path / "s.csv", tensors, columns)
    return (tmp_path / "s.csv").read_text().splitlines()


def test_the_usual_statistics(tmp_path):
    tensors = [
        DumpTensor.from_array(np.array([[1, 2], [-4, 60000]], np.float16), "output"),
        DumpTensor.from_array(np.array([np.nan, 1, -np.inf], np.float32), "input"),
        DumpTensor.from_array(np.int64(2**53 + 1), "input"),
        DumpTensor.from_array(np.array([1, 2, 6], ml_dtypes.int4), "input"),
        DumpTensor.from_array(np.zeros(0, np.int8), "input"),
        DumpTensor.from_array(np.array([np.inf, 1]), "input"),
        DumpTensor.from_bytes(b"ab", "output"),
        DumpTensor.from_bytes(b"ab", "workspace"),
    ]
    assert stats(tmp_path, tensors) == [
        (
            "Input/Output,Index,Data Size,Data Type,Format,Shape,Max Value,Min Value,Avg Value,"
            "Count,Nan Count,Negative Inf Count,Positive Inf Count"
        ),
        "Input,0,12,DT_FLOAT,ND,3,1,-inf,nan,3,1,1,0",
        "Input,1,8,DT_INT64,ND,-,9007199254740993,9007199254740993,9.0072e+15,1,0,0,0",
        "Input,2,2,DT_INT4,ND,3,6,1,3,3,0,0,0",
        "Input,3,0,DT_INT8,ND,0,,,,0,0,0,0",
        "Input,4,16,DT_DOUBLE,ND,2,inf,1,inf,2,0,0,1",
        "Output,0,8,DT_FLOAT16,ND,2x2,60000,-4,14999.8,4,0,0,0",
        "Output,1,2,DT_UNDEFINED,ND,-,,,,,,,",
    ]


def test_chosen_statistics_over_several_chunks_of_huge_values(tmp_path):
    tensors = [DumpTensor.from_array(np.full(250_000, 1e304), "output")]
    assert stats(tmp_path, tensors, ["L2norm", "Avg"]) == [
        "Input/Output,Index,Data Size,Data Type,Format,Shape,Count,Avg Value,l2norm",
        "Output,0,2000000,DT_DOUBLE,ND,250000,250000,1e+304,5e+306",
    ]
    with pytest.raises(UsageError, match="did you mean Max"):
        stats(tmp_path, tensors, ["max"])


def record_bytes(version, unit, words, valid=1):
    start = struct.pack("<6I", 0x5A5A5A5A, version, valid, unit, 0, 8 * words)
    return (start + struct.pack(f"<{words}Q", *range(1, words + 1))).ljust(2048, b"\0")


TASK = {"model_id": 1, "stream_id": 2, "task_id": 3, "task_type": 4, "context_id": 5}
CORE = {"thread_id": 6, "pc_start": 7, "para_base": 8, "core_id": 9, "block_id": 10, "status": 11}
SDMA = {"thread_id": 6, "src_addr": 7, "dst_addr": 8, "channel_id": 9, "status": 10}


@pytest.mark.parametrize(
    ("start", "fields"),
    [
        ((0, 0, 11), {"unit": "AIC", **CORE}),
        ((1, 1, 14), {"unit": "AIV", **CORE, "more_status": (12, 13, 14)}),
        ((0, 2, 8), {"unit": "AICPU", "cpu_id": 6, "thread_id": 7, "status": 8}),
        ((0, 3, 10), {"unit": "SDMA", **SDMA}),
    ],
)
def test_each_units_record(start, fields):
    record = OverflowRecord(**TASK, **fields)
    assert encode_overflow(record) == record_bytes(*start)
    assert decode_overflow(record_bytes(*start)) == (record,)


def test_the_older_record():
    data = bytearray(2048)
    struct.pack_into("<6Q", data, 128, 0, 7, 8, 0, 0, 0)
    struct.pack_into("<Q", data, 768, 1)
    struct.pack_into("<6Q", data, 256, 0, 2, 3, 0, 5, 0)
    struct.pack_into("<3Q", data, 1024, 99, 6, 0x20)
    assert decode_overflow(data) == (
        OverflowRecord(unit="L2 Atomic Add", stream_id=7, task_id=8, status=1),
        OverflowRecord(unit="AI Core", stream_id=2, task_id=3, pc_start=5, block_id=6, status=0x20),
    )


def test_bad_records():
    for data, cause in [
        (record_bytes(0, 0, 11)[:40], "too few"),
        (record_bytes(0, 0, 11, valid=0), "not valid"),
        (record_bytes(0, 4, 11), "unit 4"),
    ]:
        with pytest.raises(NpuError, match=cause):
            decode_overflow(data)
    record = OverflowRecord(unit="AIC", status=1, stream_id=0, task_id=0)
    for change in ({"cpu_id": 1}, {"more_status": (1,)}, {"task_id": -1}, {"unit": "AI Core"}):
        with pytest.raises(UsageError, match="record"):
            encode_overflow(replace(record, **change))
