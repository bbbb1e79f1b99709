"""Runs the vendor's msaccucmp without CANN: `python start_msaccucmp.py ARGUMENTS`.

The tool leaves the header's protobuf to a library of CANN's. That one step is done here, straight
from the wire format, and shares nothing with npucore's reader.
"""

import runpy
import sys
from collections import defaultdict
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path


def take_varint(octets):
    value = 0
    for place, octet in enumerate(octets):
        value |= (octet & 0x7F) << 7 * place
        if octet < 0x80:
            return value
    return None


def fields(data):
    """The values of each field number, as integers or bytes."""
    found, octets = defaultdict(list), iter(data)
    while (tag := take_varint(octets)) is not None:
        value = take_varint(octets)
        found[tag >> 3].append(bytes(next(octets) for _ in range(value)) if tag & 7 else value)
    return found


def shape(messages):
    octets = iter(b"".join(packed for each in messages for packed in fields(each)[1]))
    return {"dim": [str(length) for length in iter(lambda: take_varint(octets), None)]}


def tensor(data, size_field):
    """Inputs and outputs number their later fields alike, counting from `size`."""
    found = fields(data)
    return {
        "data_type": sum(found[1]),
        "format": sum(found[2]),
        "shape": shape(found[3]),
        "size": str(sum(found[size_field])),
        "original_shape": shape(found[size_field + 1]),
        "sub_format": sum(found[size_field + 2]),
    }


def attribute(data):
    found = fields(data)
    return {"name": b"".join(found[1]).decode(), "value": b"".join(found[2]).decode()}


def decode_header(parser):
    found = fields(Path(parser.dump_file_path).read_bytes()[8 : 8 + parser.header_length])
    parser.dump_json_data = {
        "version": b"".join(found[1]).decode(),
        "dump_time": str(sum(found[2])),
        "output": [tensor(each, 6) for each in found[3]],
        "input": [tensor(each, 5) for each in found[4]],
        "buffer": [{"size": str(sum(fields(each)[3]))} for each in found[5]],
        "op_name": b"".join(found[6]).decode(),
        "attr": [attribute(each) for each in found[7]],
        "space": [{"size": str(sum(fields(each)[3]))} for each in found[8]],
    }


if __name__ == "__main__":
    package = find_spec("msprobe")
    if package is None:
        sys.exit("msaccucmp is not installed; .ci/run has the pip command for mindstudio-probe")
    tool = Path(package.submodule_search_locations[0], "msaccucmp")
    sys.path.insert(0, str(tool))
    import_module("dump_parse.big_dump_data").BigDumpDataParser._parse_dump_to_json = decode_header
    runpy.run_path(str(tool / "msaccucmp.py"), run_name="__main__")
