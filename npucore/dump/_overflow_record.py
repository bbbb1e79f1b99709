"""The status record that says which task overflowed, and how."""

import struct
from dataclasses import dataclass, fields
from enum import IntFlag
from pathlib import Path
from typing import Any, Literal

from npucore.dump._dtypes import DataType
from npucore.dump._names import dump_path
from npucore.dump._tensor import DumpTensor
from npucore.dump._writer import write_dump
from npucore.support.errors import NotModelledError, UsageError
from npucore.support.files import PathName

RECORD_BYTES = 2048
_MAGIC = 0x5A5A5A5A
_NO_ID = 0xFFFF
# Magic, version, valid, unit, a reserved word, and the length of what follows.
_START = struct.Struct("<6I")
_TASK = ("model_id", "stream_id", "task_id", "task_type")
_CORE = (*_TASK, "context_id", "thread_id", "pc_start", "para_base", "core_id", "block_id")
# The 64-bit words before the status, for each unit in the order of its number.
_WORDS = {
    "AIC": _CORE,
    "AIV": _CORE,
    "AICPU": (*_TASK, "context_id", "cpu_id", "thread_id"),
    "SDMA": (*_TASK, "context_id", "thread_id", "src_addr", "dst_addr", "channel_id"),
}
# The older record has a place for three units at once: where the task is, and where the status.
_OLD_PLACES = {"DHA Atomic Add": (0, 512), "L2 Atomic Add": (128, 768), "AI Core": (256, 1040)}
_OLD_WORDS = (*_TASK, "pc_start", "para_base")
_OLD_BLOCK_AT = 1032


class OverflowStatus(IntFlag):
    """The causes that an AI Core's status word tells apart."""

    INTEGER_NEGATION = 0x8
    INTEGER_ARITHMETIC = 0x10
    FLOAT_ARITHMETIC = 0x20
    NEGATIVE_TO_UNSIGNED = 0x80
    CAST_TO_FLOAT16 = 0x100
    CUBE_ACCUMULATION = 0x400


@dataclass(frozen=True, kw_only=True)
class OverflowRecord:
    """`stream_id` and `task_id` lead to the operator's dump, whose name has the same two."""

    unit: Literal["AIC", "AIV", "AICPU", "SDMA", "AI Core", "DHA Atomic Add", "L2 Atomic Add"]
    status: int
    stream_id: int
    task_id: int
    model_id: int = 0
    task_type: int = 0
    context_id: int = _NO_ID
    thread_id: int = _NO_ID
    pc_start: int = 0
    para_base: int = 0
    core_id: int = 0
    block_id: int = 0
    cpu_id: int = 0
    src_addr: int = 0
    dst_addr: int = 0
    channel_id: int = 0
    #: The three further status words of a core's record in version 1; otherwise empty.
    more_status: tuple[int, ...] = ()


def encode_overflow(record: OverflowRecord) -> bytes:
    """The record in the newer of the vendor's two forms."""
    if record.unit not in _WORDS:
        raise UsageError(f"a record is written for {', '.join(_WORDS)}, not {record.unit!r}")
    names = _WORDS[record.unit]
    kept = {"unit", "status", *names}
    if names is _CORE and len(record.more_status) == 3:
        kept.add("more_status")
    for field in fields(record):
        if field.name not in kept and (value := getattr(record, field.name)) != field.default:
            raise UsageError(f"the record of {record.unit} has no place for {field.name}={value}")
    words = [*(getattr(record, name) for name in names), record.status, *record.more_status]
    try:
        body = struct.pack(f"<{len(words)}Q", *words)
    except struct.error as error:
        raise UsageError("an overflow record holds only unsigned 64-bit numbers") from error
    version, unit = int(bool(record.more_status)), list(_WORDS).index(record.unit)
    return (_START.pack(_MAGIC, version, 1, unit, 0, len(body)) + body).ljust(RECORD_BYTES, b"\0")


def decode_overflow(data: bytes) -> tuple[OverflowRecord, ...]:
    """The records in the output of an Opdebug dump: one, or up to three in the older form."""
    try:
        magic, version, valid, number, _, _ = _START.unpack_from(data)
        if magic != _MAGIC:
            return _decode_old(data)
        if valid != 1:
            raise UsageError("the overflow record is marked as not valid")
        if version > 1 or number >= len(_WORDS):
            raise NotModelledError(
                f"npucore knows no overflow record of version {version} for unit {number}"
            )
        unit, names = list(_WORDS.items())[number]
        statuses = 4 if version == 1 and names is _CORE else 1
        words = struct.unpack_from(f"<{len(names) + statuses}Q", data, _START.size)
    except struct.error as error:
        raise UsageError(f"{len(data)} bytes are too few for an overflow record") from error
    found: dict[str, Any] = dict(zip(("unit", *names, "status"), (unit, *words), strict=False))
    return (OverflowRecord(**found, more_status=words[len(names) + 1 :]),)


def write_overflow(folder: PathName, record: OverflowRecord, dump_time: int) -> Path:
    """Write the Opdebug file that goes beside the operator's dump. The time is in microseconds."""
    tensor = DumpTensor.from_bytes(
        encode_overflow(record), "output", dtype=DataType.DT_UINT8, shape=(RECORD_BYTES,)
    )
    path = dump_path(folder, "Opdebug", "Node_OpDebug", record.task_id, record.stream_id, dump_time)
    write_dump(path, "Node_OpDebug", [tensor], dump_time=dump_time)
    return path


def _decode_old(data: bytes) -> tuple[OverflowRecord, ...]:
    records = []
    for unit, (task_at, status_at) in _OLD_PLACES.items():
        if status := struct.unpack_from("<Q", data, status_at)[0]:
            words = struct.unpack_from("<6Q", data, task_at)
            found: dict[str, Any] = {"unit": unit, **dict(zip(_OLD_WORDS, words, strict=True))}
            if unit == "AI Core":
                found["block_id"] = struct.unpack_from("<Q", data, _OLD_BLOCK_AT)[0]
            records.append(OverflowRecord(status=status, **found))
    return tuple(records)
