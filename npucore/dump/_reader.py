"""Reading a dump file's header. The payloads stay on disk."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from npucore.dump import _header
from npucore.dump._tensor import DumpTensor, Role
from npucore.support.errors import NotModelledError, UsageError
from npucore.support.files import PathName, explained

_NANO_MAGIC = b"\x5a" * 4
_OTHER_FILES = {
    b"\x7fELF": "an ELF file, such as an error-detail dump or a kernel's object",
    b"\x93NUMPY": "a NumPy array",
    b"PK\x03\x04": "a zip archive, such as an .npz file",
    b"Input/Ou": "a table of statistics",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class DumpFile:
    """A dump's header. `tensors` are in the order of their payloads."""

    path: Path
    op_name: str
    version: str
    #: Microseconds since the epoch.
    dump_time: int
    tensors: tuple[DumpTensor, ...]
    attrs: Mapping[str, str]
    dfx_message: str
    origin: _header.Origin = field(default_factory=_header.Origin, repr=False)

    @property
    def iteration(self) -> tuple[int, ...]:
        """For a node in a loop, the index of each loop around it, the outermost first."""
        return self.origin.iteration

    @property
    def inputs(self) -> tuple[DumpTensor, ...]:
        return self._of("input")

    @property
    def outputs(self) -> tuple[DumpTensor, ...]:
        return self._of("output")

    @property
    def workspaces(self) -> tuple[DumpTensor, ...]:
        return self._of("workspace")

    def _of(self, role: Role) -> tuple[DumpTensor, ...]:
        return tuple(tensor for tensor in self.tensors if tensor.role == role)


@dataclass(frozen=True)
class InFile:
    path: Path
    identity: tuple[int, ...]
    offset: int
    size: int

    def read(self, start: int, count: int) -> bytes:
        with explained(f"cannot read {self.path}"), self.path.open("rb") as file:
            file.seek(self.offset + start)
            data = file.read(count)
            if len(data) < count or _identity(os.fstat(file.fileno())) != self.identity:
                raise UsageError(f"{self.path} has changed since it was opened")
        return data


def read_dump(path: PathName) -> DumpFile:
    """Open a dump, having checked that the file holds every byte that its header claims."""
    path = Path(path)
    with explained(f"cannot read {path}"):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path} is not a dump: it is a folder, a pipe or a device")
        with path.open("rb") as file:
            length = _header_length(path, file.read(_header.LENGTH.size), status.st_size)
            header = _parse(path, file.read(length))

    tensors: list[DumpTensor] = []
    attrs = {_text(attr.name): _text(attr.value) for attr in header.attr}
    names = _header.take_names(attrs, _count(header))
    absolute, offset = path.absolute(), _header.LENGTH.size + length
    for role, list_name in _header.LISTS.items():
        for index, entry in enumerate(getattr(header, list_name)):
            payload = InFile(absolute, _identity(status), offset, entry.size)
            fields = _fields(entry)
            fields.update(index=index, name=names[len(tensors)])
            tensors.append(DumpTensor(role=cast(Role, role), payload=payload, **fields))
            offset += entry.size
    if offset > status.st_size:
        raise UsageError(
            f"{path} is truncated: its header describes {offset} bytes, "
            f"but it holds {status.st_size}"
        )
    return DumpFile(
        path=path,
        op_name=_text(header.op_name),
        version=_text(header.version),
        dump_time=header.dump_time,
        tensors=tuple(tensors),
        origin=_header.take_origin(attrs),
        attrs=attrs,
        dfx_message=_text(header.dfx_message),
    )


def _header_length(path: Path, start: bytes, file_size: int) -> int:
    if start.startswith(_NANO_MAGIC):
        raise NotModelledError(f"{path} is in the nano dump format, which npucore does not read")
    for magic, what in _OTHER_FILES.items():
        if start.startswith(magic):
            raise UsageError(f"{path} is not a tensor dump: it is {what}")
    if len(start) < _header.LENGTH.size:
        raise UsageError(f"{path} is truncated or not a dump: it holds only {len(start)} bytes")
    length: int = _header.LENGTH.unpack(start)[0]
    if length > file_size - len(start):
        raise UsageError(
            f"{path} is truncated or not a dump: it claims a header of {length} bytes, "
            f"but holds {file_size} in all"
        )
    if length > _header.MAX_HEADER_BYTES:
        raise UsageError(
            f"{path} claims a header of {length} bytes; the limit is {_header.MAX_HEADER_BYTES}"
        )
    return length


def _parse(path: Path, data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        header = _header.header_class().FromString(data)
    except DecodeError as error:
        raise UsageError(f"{path} is damaged or not a dump: its header does not parse") from error
    count = _count(header)
    if not (count or header.version):
        raise UsageError(f"{path} is not a dump: its header has no version and no tensor")
    if count > _header.MAX_TENSORS:
        raise UsageError(f"{path} claims {count} tensors; the limit is {_header.MAX_TENSORS}")
    return header


def _count(header: Any) -> int:
    return sum(len(getattr(header, name)) for name in _header.LISTS.values())


def _fields(entry: Any) -> dict[str, Any]:
    fields = {
        name: getattr(entry, name)
        for name in ("address", "arg_index", "input_type")
        if hasattr(entry, name)
    }
    if hasattr(entry, "shape"):
        format, groups, c0 = _header.split_format_word(entry.format)
        fields |= {
            "dtype": entry.data_type,
            "format": format,
            "sub_format": entry.sub_format or groups,
            "c0": c0,
            "shape": tuple(entry.shape.dim),
            "original_shape": tuple(entry.original_shape.dim),
        }
    # NCHW is 0, as is an absent field, so only an origin with some content counts.
    if hasattr(entry, "original_op") and entry.original_op.ListFields():
        fields["original_format"] = _header.split_format_word(entry.original_op.format)[0]
    return fields


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
