"""What `npucore dump show` says of each kind of file."""

import csv
from dataclasses import asdict
from pathlib import Path
from typing import Any

from npucore.dump._core_file import read_core, window_sha256
from npucore.dump._overflow_record import RECORD_BYTES, OverflowStatus, decode_overflow
from npucore.dump._reader import read_dump
from npucore.dump._runs import ComparedRun, Side
from npucore.dump._tensor import DumpTensor
from npucore.numerics.layouts import has_definition
from npucore.support.errors import UsageError
from npucore.support.files import explained

Description = dict[str, Any]

_MAX_STATISTICS_BYTES = 1 << 24


def describe(path: Path) -> Description:
    """What a dump, a core file or a table of statistics holds, as JSON values."""
    start = b""
    with explained(f"cannot read {path}"):
        if path.is_dir():
            side = Side(path)
            records, _ = side.dumps()
            first = next((record.path for record in records), next(iter(side.files), None))
            whose = "the files of its latest run" if side.earlier else "its files"
            advice = f"name one of {whose}" + f", such as {first}" * bool(first)
            advice = advice if first or side.earlier else "it holds no file"
            raise UsageError(f"{path} is a folder; {advice}")
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(16)
    if start.startswith(b"\x7fELF"):
        return _core(path)
    return _statistics(path) if b"Input/Output" in start else _dump(path)


def latest_run(folder: Path) -> ComparedRun:
    """The latest run in a folder of dumps."""
    (side := Side(folder)).dumps()
    return side.run


def _dump(path: Path) -> Description:
    dump = read_dump(path)
    described: Description = {
        "op_name": dump.op_name,
        "dump_time": dump.dump_time,
        "iteration": list(dump.iteration),
        "dfx_message": dump.dfx_message,
        "attrs": dict(dump.attrs),
        "tensors": list(map(_tensor, dump.tensors)),
    }
    if "Node_OpDebug" in dump.op_name or path.name.startswith("Opdebug."):
        described["overflow"] = [
            {"causes": _causes(record.unit, record.status), **asdict(record)}
            for tensor in dump.outputs
            for record in decode_overflow(
                bytes(tensor.payload.read(0, min(tensor.size, RECORD_BYTES)))
            )
        ]
    return described


def _tensor(tensor: DumpTensor) -> Description:
    typed = tensor.role in ("input", "output")
    return {
        "role": tensor.role,
        "index": tensor.index,
        "name": tensor.name or None,
        "dtype": tensor.dtype_name if typed else None,
        "format": tensor.format_name if typed else None,
        "shape": list(tensor.shape) if typed else None,
        "original_shape": list(tensor.original_shape) or None,
        "size": tensor.size,
        "sha256": tensor.sha256(),
        "note": "" if has_definition(tensor.format) else "the format has no definition",
    }


def _causes(unit: str, status: int) -> list[str | None]:
    known = unit in ("AIC", "AIV", "AI Core")
    return [cause.name for cause in OverflowStatus if known and status & cause]


def _core(path: Path) -> Description:
    core = read_core(path)
    return {
        "op_name": core.kernel_name,
        "device_id": core.device_id,
        "cube_cores": list(core.cube_cores),
        "vector_cores": list(core.vector_cores),
        "details": dict(core.details),
        "global_memory": [
            {
                "kind": block.kind,
                "address": hex(block.address),
                "shape": list(block.shape),
                **_bytes(path, block.data),
            }
            for block in core.global_memory
        ],
        "local_memory": [
            {"core": number, "memory": name, **_bytes(path, data)}
            for number, memories in core.local_memory.items()
            for name, data in memories.items()
        ],
    }


def _bytes(path: Path, data: Any) -> Description:
    return {"size": data.size, "sha256": window_sha256(path, data)}


def _statistics(path: Path) -> Description:
    if path.stat().st_size > _MAX_STATISTICS_BYTES:
        raise UsageError(
            f"{path} is larger than {_MAX_STATISTICS_BYTES} bytes, the limit for statistics"
        )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            headings, *rows = filter(None, csv.reader(file))
        return {"statistics": [dict(zip(headings, row, strict=True)) for row in rows]}
    except (ValueError, csv.Error):
        raise UsageError(
            f"{path} is damaged: it is not UTF-8 CSV with a cell under each heading"
        ) from None
