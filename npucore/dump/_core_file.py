"""The error-detail dump: an ELF64 core file with the sections of the vendor's runtime."""

import hashlib
import json
import mmap
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write

_IDENT = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian, version 1
_CORE, _MACHINE, _STRING_TABLE = 4, 0x1029, 3
_MAX_RANK = 25
_UNREADABLE = 1 << 63
# Higher section numbers have special meanings in ELF.
_MAX_SECTIONS = 0xFF00

_PIECE_BYTES = 1 << 20

_FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
# A bitmap of cube cores, one of vector cores, the device and the chip type.
_DEVICE = struct.Struct("<16s16sII")
# Address, size, section, kind, rank and dimensions.
_GLOBAL_RECORD = struct.Struct(f"<QQIH2xI4x{_MAX_RANK}Q")
# Size, section and memory.
_LOCAL_RECORD = struct.Struct("<QI4xI4x")

LOCAL_MEMORIES = {"L0A": 1, "L0B": 2, "L0C": 3, "UB": 4, "L1": 5}
_LOCAL_NAMES = {number: name for name, number in LOCAL_MEMORIES.items()}
_GLOBAL_KINDS = {"general": 1, "input": 2, "output": 3, "workspace": 4, "tiling": 7, "args": 101}
_GLOBAL_NAMES = {number: name for name, number in _GLOBAL_KINDS.items()}
_SHAPED = ("general", "input", "output")


class _Type(IntEnum):
    GLOBAL = 0x80000001
    LOCAL = 0x80000002
    DEVTBL = 0x80000004
    AUXINFO_GLOBAL = 0x80000005
    AUXINFO_LOCAL = 0x80000006
    FILE_KERNEL_JSON = 0x80000009
    KERNEL_INFO = 0x8000000A


@dataclass(frozen=True, kw_only=True, eq=False)
class GlobalBlock:
    """Bytes of global memory. `kind` is such as "input", "workspace", "tiling" or "args"."""

    kind: str
    address: int
    shape: tuple[int, ...]
    data: Array = field(repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class CoreFile:
    """What a fault left in a device. Every array holds bytes."""

    kernel_name: str
    device_id: int
    chip_type: int
    # The ids of the cores that stopped. A unified core counts as a cube core.
    cube_cores: tuple[int, ...]
    vector_cores: tuple[int, ...]
    global_memory: tuple[GlobalBlock, ...]
    # By the core's number in the section names, then by memory, such as "UB".
    local_memory: Mapping[int, Mapping[str, Array]] = field(repr=False)
    # The kernel's JSON section.
    details: Mapping[str, Any]


class _Section(NamedTuple):
    name: str
    type: int
    data: memoryview | bytes
    address: int = 0
    link: int = 0
    info: int = 0
    entry_size: int = 0


def write_core(path: PathName, core: CoreFile) -> None:
    bitmaps = (_bitmap(core.cube_cores), _bitmap(core.vector_cores))
    name = core.kernel_name.encode()
    device = _DEVICE.pack(*bitmaps, core.device_id, core.chip_type)
    sections = [_Section("", 0, b""), _Section(".ascend.devtbl", _Type.DEVTBL, device)]
    _add_global(sections, core.global_memory)
    sections += [
        _Section(".ascend.kernel_info", _Type.KERNEL_INFO, struct.pack("<I", len(name)) + name),
        _Section(
            ".ascend.file_kernel_json", _Type.FILE_KERNEL_JSON, json.dumps(core.details).encode()
        ),
    ]
    for number, memories in core.local_memory.items():
        _add_local(sections, number, memories)
    _write_elf(path, sections)


def read_core(path: PathName) -> CoreFile:
    """Open an error-detail dump. Its arrays are read-only windows on the file."""
    try:
        with Path(path).open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _interpret(_read_elf(memoryview(mapped)))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is no usable core file: {error}") from None
    except (struct.error, IndexError):
        raise UsageError(f"{path} is no usable core file: a record is damaged") from None


def window_sha256(path: PathName, window: Any) -> str:
    """The hash of an array from `read_core(path)`, without keeping its mapped pages in memory."""
    digest = hashlib.sha256()
    if window.size:
        mapped = np.frombuffer(window.base.obj, np.uint8)
        with Path(path).open("rb") as file:
            file.seek(window.ctypes.data - mapped.ctypes.data)
            for left in range(window.size, 0, -_PIECE_BYTES):
                digest.update(file.read(min(left, _PIECE_BYTES)))
    return digest.hexdigest()


def _bitmap(ids: Sequence[int]) -> bytes:
    return sum(1 << number for number in set(ids)).to_bytes(16, "little")


def _ids(bitmap: bytes) -> tuple[int, ...]:
    bits = int.from_bytes(bitmap, "little")
    return tuple(number for number in range(bits.bit_length()) if bits >> number & 1)


def _add_global(sections: list[_Section], blocks: Sequence[GlobalBlock]) -> None:
    table, records = len(sections) + len(blocks), []
    for place, block in enumerate(blocks):
        shape = block.shape if block.kind in _SHAPED and len(block.shape) <= _MAX_RANK else ()
        head = (block.address, block.data.size, len(sections), _GLOBAL_KINDS[block.kind])
        records.append(
            _GLOBAL_RECORD.pack(*head, len(shape), *shape, *[0] * (_MAX_RANK - len(shape)))
        )
        sections.append(
            _Section(".ascend.global", _Type.GLOBAL, block.data.data, block.address, table, place)
        )
    name, size = ".ascend.auxinfo.global", _GLOBAL_RECORD.size
    sections.append(_Section(name, _Type.AUXINFO_GLOBAL, b"".join(records), entry_size=size))


def _add_local(sections: list[_Section], number: int, memories: Mapping[str, Array]) -> None:
    table, records = len(sections) + len(memories), []
    for place, (memory, data) in enumerate(memories.items()):
        records.append(_LOCAL_RECORD.pack(data.size, len(sections), LOCAL_MEMORIES[memory]))
        name = f".ascend.local.{number}"
        sections.append(_Section(name, _Type.LOCAL, data.data, link=table, info=place))
    name, size = f".ascend.auxinfo.local.{number}", _LOCAL_RECORD.size
    sections.append(_Section(name, _Type.AUXINFO_LOCAL, b"".join(records), entry_size=size))


def _write_elf(path: PathName, sections: list[_Section]) -> None:
    if len(sections) >= _MAX_SECTIONS:
        raise UsageError(f"a core file holds fewer than {_MAX_SECTIONS} blocks of memory")
    names, name_at = b"", {}
    for name in dict.fromkeys([*(section.name for section in sections), ".shstrtab"]):
        name_at[name] = len(names)
        names += name.encode() + b"\0"
    sections = [*sections, _Section(".shstrtab", _STRING_TABLE, names)]
    headers, offset = [bytes(_SECTION_HEADER.size)], _FILE_HEADER.size
    for name, kind, data, address, link, info, entry_size in sections[1:]:
        place = (address, offset, len(data))
        headers.append(
            _SECTION_HEADER.pack(name_at[name], kind, 0, *place, link, info, 0, entry_size)
        )
        offset += len(data)
    padding = -offset % 16
    start = (_IDENT, _CORE, _MACHINE, 1, 0, 0, offset + padding, 0, _FILE_HEADER.size, 0, 0)
    with atomic_write(path) as file:
        file.write(_FILE_HEADER.pack(*start, _SECTION_HEADER.size, len(headers), len(headers) - 1))
        file.writelines(section.data for section in sections)
        file.write(bytes(padding) + b"".join(headers))


def _read_elf(file: memoryview) -> list[_Section]:
    def part(offset: int, size: int) -> memoryview:
        if offset + size > len(file):
            raise ValueError(f"it claims {offset + size} bytes and holds {len(file)}")
        return file[offset : offset + size]

    if file[: len(_IDENT)] != _IDENT:
        raise ValueError("it is not a little-endian ELF64 file")
    header = _FILE_HEADER.unpack(part(0, _FILE_HEADER.size))
    if header[1:3] != (_CORE, _MACHINE):
        raise ValueError("it is an ELF file, but not the core of an Ascend device")
    table, count, names_at = header[6], header[12], header[13]
    rows = list(_SECTION_HEADER.iter_unpack(part(table, count * _SECTION_HEADER.size)))
    if sum(row[5] for row in rows) > len(file):
        raise ValueError(f"its sections claim more than the {len(file)} bytes that it holds")
    names = part(*rows[names_at][4:6])
    return [
        _Section(bytes(names[at : at + 64]).partition(b"\0")[0].decode(), kind, part(offset, size))
        for at, kind, _, _, offset, size, *_ in rows
    ]


def _interpret(sections: Sequence[_Section]) -> CoreFile:
    def memory(index: int, size: int) -> Array:
        if len(sections[index].data) != size:
            raise ValueError(f"section {index} does not hold the {size} bytes of its record")
        return np.frombuffer(sections[index].data, np.uint8)

    by_type = {section.type: section.data for section in sections}
    if _Type.DEVTBL not in by_type:
        raise ValueError("it has no device table")
    cubes, vectors, device_id, chip_type = _DEVICE.unpack(by_type[_Type.DEVTBL])
    blocks = []
    records = _GLOBAL_RECORD.iter_unpack(by_type.get(_Type.AUXINFO_GLOBAL, b""))
    for address, size, index, number, rank, *dimensions in records:
        # The vendor's writer fills what it could not read with zeros, which are no data.
        if not size & _UNREADABLE:
            kind = _GLOBAL_NAMES.get(number, f"type {number}")
            shape = tuple(dimensions[:rank]) if kind in _SHAPED else ()
            data = memory(index, size)
            blocks.append(GlobalBlock(kind=kind, address=address, shape=shape, data=data))
    local = {
        int(section.name.rpartition(".")[2]): {
            _LOCAL_NAMES[number]: memory(index, size)
            for size, index, number in _LOCAL_RECORD.iter_unpack(section.data)
            if number in _LOCAL_NAMES
        }
        for section in sections
        if section.type == _Type.AUXINFO_LOCAL
    }
    details = json.loads(bytes(by_type.get(_Type.FILE_KERNEL_JSON, b"{}")))
    if not isinstance(details, dict):
        raise ValueError("its kernel's JSON is not an object")
    return CoreFile(
        kernel_name=bytes(by_type.get(_Type.KERNEL_INFO, b"")[4:]).decode(),
        device_id=device_id,
        chip_type=chip_type,
        cube_cores=_ids(cubes),
        vector_cores=_ids(vectors),
        global_memory=tuple(blocks),
        local_memory=local,
        details=details,
    )
