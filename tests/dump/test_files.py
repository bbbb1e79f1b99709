"""Reading and writing dump files."""

import contextlib
import errno
import hashlib
import math
import struct
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npucore.dump import DataType, DumpTensor, read_dump, write_dump
from npucore.dump._dtypes import from_ge
from npucore.numerics.formats import Format
from npucore.support.errors import NotModelledError, NpuError, UsageError

# Written by hand from the vendor's field numbers. Files like it must open for good: never edit it.
STORED = bytes.fromhex(
    "4d00000000000000"  # a header of 77 bytes
    "0a03 322e30"  # version "2.0"
    "10 e807"  # dump_time 1000
    "1a1c"  # an output:
    "0802 1003"  # float16, NC1HWC0
    "1a07 0a05 0101010104"  # shape 1, 1, 1, 1, 4
    "3008"  # size 8
    "3a06 0a04 01030101"  # original shape 1, 3, 1, 1
    "48 8020 6001"  # address 4096, arg_index 1
    "220e"  # an input:
    "0807 1002"  # int32, ND
    "1a03 0a01 02"  # shape 2
    "2808 588700"  # size 8, input_type 7 in a padded varint
    "2a02 1801"  # a buffer of 1 byte
    "3203 612f62"  # op_name "a/b"
    "3a06 0a016b 120176"  # attribute k = v
    "4204 1802 2002"  # a workspace of 2 bytes, arg_index 2
    "01000000 feffffff"  # the input: 1, -2
    "003c 00c0 0038 0000"  # the output: 1, -2, 0.5 and padding
    "aa"
    "bbcc"
)


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(**fields):
    """Protobuf for fields named f1, f2, ..."""
    encoded = b""
    for name, value in fields.items():
        tag = int(name[1:]) << 3
        if isinstance(value, int):
            encoded += varint(tag) + varint(value)
        else:
            encoded += varint(tag | 2) + varint(len(value)) + value
    return encoded


def framed(header, payload=b""):
    return struct.pack("<Q", len(header)) + header + payload


def one_output(dtype, shape, payload, *, format=2, size=None, original=()):
    shape, original = (message(f1=b"".join(map(varint, each))) for each in (shape, original))
    size = len(payload) if size is None else size
    output = message(f1=int(dtype), f2=format, f3=shape, f6=size, f7=original)
    return framed(message(f1=b"2.0", f3=output), payload)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "dump"

    def open_bytes(data):
        path.write_bytes(data)
        return read_dump(path)

    return open_bytes


def test_stored_data_keeps_opening(opened):
    dump = opened(STORED)
    assert (dump.op_name, dump.version, dump.dump_time) == ("a/b", "2.0", 1000)
    assert dump.attrs == {"k": "v"}
    source, result, buffer, workspace = dump.tensors
    assert [each.role for each in dump.tensors] == ["input", "output", "buffer", "workspace"]
    assert (source.dtype_name, source.input_type) == ("DT_INT32", 7)
    assert source.logical().tolist() == [1, -2]
    assert (result.format_name, result.address, result.arg_index) == ("NC1HWC0", 4096, 1)
    assert result.stored().tolist() == [[[[[1, -2, 0.5, 0]]]]]
    assert result.logical().tolist() == [[[[1]], [[-2]], [[0.5]]]]
    assert (buffer.raw(), workspace.raw(), workspace.arg_index) == (b"\xaa", b"\xbb\xcc", 2)


def test_the_writer_gives_the_same_bytes_but_for_the_padded_varint(opened, tmp_path):
    dump = opened(STORED)
    write_dump(tmp_path / "copy", "a/b", dump.tensors[::-1], dump_time=1000, attrs=dump.attrs)
    expected = STORED[1:].replace(b"\x22\x0e", b"\x22\x0d").replace(b"\x58\x87\x00", b"\x58\x07")
    assert (tmp_path / "copy").read_bytes() == b"\x4c" + expected


@pytest.mark.parametrize(
    ("number", "payload", "values", "array_type"),
    [
        (1, "0000c03f", [1.5], "float32"),
        (2, "00be", [-1.5], "float16"),
        (3, "ff", [-1], "int8"),
        (4, "ff", [255], "uint8"),
        (5, "feff", [-2], "int16"),
        (6, "feff", [65534], "uint16"),
        (7, "feffffff", [-2], "int32"),
        (8, "feffffffffffffff", [-2], "int64"),
        (9, "feffffff", [2**32 - 2], "uint32"),
        (10, "feffffffffffffff", [2**64 - 2], "uint64"),
        (11, "0001", [False, True], "bool"),
        (12, "000000000000f83f", [1.5], "float64"),
        (16, "0000803f000000c0", [1 - 2j], "complex64"),
        (17, "000000000000f03f00000000000000c0", [1 - 2j], "complex128"),
        (27, "c0bf", [-1.5], "bfloat16"),
        (28, "8f07", [-1, -8, 7], "int4"),
        (30, "e4", [0, 1, -2, -1], "int2"),
        (31, "e401", [0, 1, 2, 3, 1], "uint2"),
        (34, "fc7c7b01", [-math.inf, math.inf, 57344, 2**-16], "float8_e5m2"),
        (35, "7fff7e01", [math.nan, math.nan, 448, 2**-9], "float8_e4m3fn"),
        (36, "7f00feff", [1, 2.0**-127, 2.0**127, math.nan], "float8_e8m0fnu"),
        # The codes 0x1f, 0x01, 0x3f and 0x0c, six bits each.
        (37, "5ff033", [28, 0.0625, -28, 1], "float6_e3m2fn"),
        (38, "5ff033", [7.5, 0.125, -7.5, 1.5], "float6_e2m3fn"),
        (39, "71af", [0.5, 6, -6, -1], "float4_e2m1fn"),
    ],
)
def test_types_decode_and_encode_exactly(opened, number, payload, values, array_type):
    payload = bytes.fromhex(payload)
    array = opened(one_output(number, [len(values)], payload)).outputs[0].stored()
    assert array.dtype.name == array_type
    np.testing.assert_array_equal(array.astype(np.array(values).dtype), values)
    again = DumpTensor.from_array(array, "input")
    assert (again.dtype, again.raw()) == (number, payload)


@pytest.mark.parametrize(
    ("number", "payload", "values"),
    [
        (11, "02", [True]),
        (18, "ff", [-1]),
        (19, "feff", [-2]),
        (20, "feffffff", [-2]),
        (21, "ff", [255]),
        (22, "feff", [65534]),
        (29, "8301", [1, 1, 0, 0, 0, 0, 0, 1, 1]),
        (32, "003c00c0", [1 - 2j]),
    ],
)
def test_types_that_borrow_an_array_type(opened, number, payload, values):
    tensor = opened(one_output(number, [len(values)], bytes.fromhex(payload))).outputs[0]
    assert tensor.stored().tolist() == values


@pytest.mark.parametrize(
    ("number", "name"), [(0, "DT_UNDEFINED"), (13, "DT_STRING"), (33, "DT_HIFLOAT8"), (99, "DT_99")]
)
def test_other_types_stay_raw(opened, number, name):
    (tensor,) = opened(one_output(number, [2], b"ab", format=200)).tensors
    assert (tensor.dtype_name, tensor.format_name, tensor.raw()) == (name, "FORMAT_200", b"ab")
    with pytest.raises(NotModelledError, match=name):
        tensor.stored()


def test_the_graph_engines_numbers():
    known = {0: "FLOAT", 3: "INT32", 9: "INT64", 11: "DOUBLE", 12: "BOOL", 27: "BF16"}
    known |= {28: "UNDEFINED", 29: "INT4", 36: "FLOAT8_E4M3FN", 43: "HIFLOAT4_SCALE"}
    assert {number: from_ge(number).name[3:] for number in known} == known
    assert sorted(from_ge(number) for number in range(44) if number != 5) == list(DataType)
    with pytest.raises(UsageError, match="5 is not"):
        from_ge(5)


@pytest.mark.parametrize(
    "array",
    [
        np.float32(3),
        np.zeros((0, 4), np.float16),
        np.zeros((0, 4), ml_dtypes.int4),
        np.arange(6, dtype=">i4").reshape(2, 3).T,
        np.arange(300_001, dtype=np.float32),
    ],
    ids=["scalar", "empty", "empty int4", "big-endian view", "two chunks"],
)
def test_awkward_arrays_come_back(tmp_path, array):
    write_dump(tmp_path / "d", "\udc80名", [DumpTensor.from_array(array, "output")])
    back = read_dump(tmp_path / "d").outputs[0].logical()
    assert (back.shape, back.tolist()) == (array.shape, array.tolist())


def test_an_exception_dump_holds_the_whole_format_word(opened, tmp_path):
    word = 4 | 3 << 8 | 5 << 24
    (tensor,) = opened(one_output(2, [1], b"ab", format=word)).tensors
    assert (tensor.format, tensor.sub_format, tensor.c0) == (Format.FRACTAL_Z, 3, 16)
    write_dump(tmp_path / "d", "", [tensor], whole_format_words=True)
    assert message(f1=2, f2=word) in (tmp_path / "d").read_bytes()
    with pytest.raises(UsageError, match="does not give its original shape"):
        tensor.logical()


@pytest.mark.parametrize(("order", "second"), [(Format.NCHW, 16), (Format.NHWC, 1)])
def test_an_output_remembers_an_axis_order_that_its_shape_cannot_tell(tmp_path, order, second):
    stored = np.arange(64, dtype=np.int16).reshape(1, 1, 2, 2, 16)
    fields = {"format": Format.NC1HWC0, "original_shape": (1, 2, 2, 2), "original_format": order}
    tensors = [DumpTensor.from_array(stored, role, **fields) for role in ("input", "output")]
    write_dump(tmp_path / "d", "", tensors)
    source, result = read_dump(tmp_path / "d").tensors
    assert result.logical()[0, 0, 0, 1] == second
    assert source.logical(original_format=order)[0, 0, 0, 1] == second
    with pytest.raises(UsageError, match="NCHW or NHWC"):
        source.logical()


def test_size_may_exceed_the_shape_but_not_fall_short(opened):
    assert opened(one_output(4, [2], b"\1\2\3")).outputs[0].stored().tolist() == [1, 2]
    with pytest.raises(UsageError, match="holds 3 bytes"):
        opened(one_output(4, [2**40], b"\1\2\3")).outputs[0].stored()


def test_every_truncation_is_refused(opened):
    for length in range(len(STORED)):
        with pytest.raises(UsageError, match="truncated"):
            opened(STORED[:length])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (struct.pack("<Q", 2**62) + b"abc", "claims a header"),
        (one_output(1, [2**38], b"", size=2**40), "truncated"),
        (one_output(1, [1], b"", size=2**64 - 1), "truncated"),
        (framed(b"\xff\xff"), "does not parse"),
        (bytes(64), "no version and no tensor"),
        (framed(bytes(5 << 20)), "limit"),
        (framed(b"\x1a\x00" * 20_001), "20001 tensors"),
        (b"\x5a" * 4 + bytes(60), "nano"),
        (b"\x7fELF" + bytes(60), "ELF"),
        (b"\x93NUMPY" + bytes(60), "NumPy"),
        (b"Input/Output,Index", "statistics"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(opened, data, cause):
    with pytest.raises(NpuError, match=cause):
        opened(data)


def test_a_missing_file_a_folder_and_a_file_that_changes(opened, tmp_path):
    with pytest.raises(UsageError, match="cannot read"):
        read_dump(tmp_path / "absent")
    with pytest.raises(UsageError, match="folder"):
        read_dump(tmp_path)
    dump = opened(STORED)
    dump.path.write_bytes(STORED[:-1])
    with pytest.raises(UsageError, match="has changed"):
        dump.inputs[0].raw()


def damaged(edits):
    data = bytearray(STORED)
    for place, value in edits:
        data[place] = value
    return bytes(data)


SHAPES = st.lists(st.sampled_from([-1, 0, 1, 1, 2, 4, 16, 2**31, 2**62]), max_size=6)
PLACES = st.integers(0, len(STORED) - 1)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(
    st.binary(max_size=40).map(framed)
    | st.lists(st.tuples(PLACES, st.integers(0, 255)), max_size=3).map(damaged)
    | st.builds(
        one_output,
        st.integers(-1, 44),
        SHAPES,
        st.sampled_from([b"", b"\xff" * 7, bytes(1024)]),
        format=st.integers(-1, 52) | st.sampled_from([3, 4, 29, 4 | 2 << 8]),
        original=SHAPES,
    )
)
def test_any_bytes_are_read_or_refused_in_our_own_words(opened, data):
    try:
        tensors = opened(data).tensors
    except NpuError:
        return
    assert sum(len(tensor.raw()) for tensor in tensors) <= len(data) - 8
    for tensor in tensors:
        with contextlib.suppress(NpuError):
            assert tensor.stored().shape == tensor.shape
            assert tensor.logical().size <= 8 * tensor.size


@pytest.mark.parametrize("size", [32 << 20, pytest.param(2 << 30, marks=pytest.mark.slow)])
def test_a_large_dump_is_hashed_in_little_memory(tmp_path, size):
    start = one_output(4, [size], b"", size=size)
    with (tmp_path / "d").open("wb") as file:
        file.write(start)
        file.truncate(len(start) + size)
    expected = hashlib.sha256()
    for _ in range(size >> 20):
        expected.update(bytes(1 << 20))
    tracemalloc.start()
    try:
        digest = read_dump(tmp_path / "d").outputs[0].sha256()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert digest == expected.hexdigest()
    assert peak < 16 << 20


class FullDisk:
    size = 8

    def read(self, start, count):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failure_while_writing_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "d").write_bytes(b"old")
    good = DumpTensor.from_bytes(bytes(100_000), "input")
    with pytest.raises(UsageError, match="No space left"):
        write_dump(tmp_path / "d", "", [good, replace(good, payload=FullDisk())])
    with pytest.raises(UsageError, match="does not fit"):
        write_dump(tmp_path / "d", "", [replace(good, address=-1)])
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("d", b"old")]


def test_a_process_that_dies_while_writing_leaves_no_file_under_the_name(tmp_path):
    script = """
import os
from npucore.dump import DumpTensor, write_dump
class Dying:
    size = 8
    def read(self, start, count): os._exit(9)
first = DumpTensor.from_bytes(bytes(100_000), "input")
write_dump("d", "", [first, DumpTensor(role="output", payload=Dying())])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False, timeout=60)
    assert done.returncode == 9
    assert [path.suffix for path in tmp_path.iterdir()] == [".tmp"]
