"""Saving the tensors of dumps as .npy files."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple
from zlib import crc32

import numpy as np

from npucore.diagnostics.outputs import FileKind, Output, require_unread
from npucore.dump._metrics import is_integral
from npucore.dump._names import file_name, safe_name, short_name
from npucore.dump._reader import DumpFile
from npucore.dump._tensor import DumpTensor
from npucore.dump._tree import files_under, op_name_of, read_files
from npucore.dump._values import Values, logical_values, stored_values
from npucore.numerics.layouts import as_format
from npucore.support.errors import NpuError, UsageError
from npucore.support.files import PathName, atomic_write, make_folder

_MAX_STEM_BYTES = 220  # leaves room for the role, the index and the suffix
_ARRAY = FileKind("a NumPy array", lambda file: file.read(6) == b"\x93NUMPY")


class _Export(NamedTuple):
    output: Output
    write: Callable[[BinaryIO], object]
    # None for a file that holds no tensor.
    note: str | None


def export(
    dumps: PathName,
    folder: PathName,
    *,
    stored: bool = False,
    original_format: int | str | None = None,
) -> dict[Path, str]:
    """Save each tensor of a dump, or of a folder of them, in its logical or its `stored` layout.

    Gives each file written, with the reason if it could not take the form that was asked for.
    Where a dump names its tensors, `{dump}.names.json` gives the name that each file holds.
    `original_format` is the axis order of the tensors whose files leave it open.
    """
    order = None if original_format is None else as_format(original_format)
    if stored and order is not None:
        raise UsageError("an original format has no effect on the stored layout")
    root = Path(dumps)
    files, problems = read_files(root, files_under(root))
    if problems or not files:
        raise UsageError(next(iter(problems), f"{root} holds no tensor dump"))
    exports: list[_Export] = []
    for dump in files:
        place = Path(folder, dump.path.parent.relative_to(root) if root.is_dir() else "")
        exports += _exports_of(dump, place / _stem(dump), stored, order)
    # Nothing is written unless everything may be.
    if present := [each.output for each in exports if each.output.path.is_file()]:
        read = {_identity(dump.path): dump.path for dump in files}
        for output in present:
            require_unread(output, [read.get(_identity(output.path))])
            output.require_replaceable()
    for output, write, _ in exports:
        make_folder(output.path.parent)
        with atomic_write(output) as file:
            write(file)
    return {output.path: note for output, _, note in exports if note is not None}


def _stem(dump: DumpFile) -> str:
    """The dump's name. A long one gets a short form, by which `compare` still finds the op."""
    name = dump.path.name
    if len(name.encode(errors="replace")) <= _MAX_STEM_BYTES and not name.isdecimal():
        return name
    op = short_name(safe_name(op_name_of(dump)))
    return file_name(name.partition(".")[0][:20], op, crc32(os.fsencode(name)), 0, dump.dump_time)


def _exports_of(dump: DumpFile, stem: Path, stored: bool, order: int | None) -> Iterator[_Export]:
    def output(ending: str, kind: FileKind) -> Output:
        path = stem.with_name(stem.name + ending)
        return Output(f"the export {path}", path, kind)

    names = {}
    for tensor in dump.tensors:
        values, suffix, note = _best_form(tensor, stored, order)
        kind = _bytes_kind(tensor.size) if values is None else _ARRAY
        file = output(f".{tensor.role}.{tensor.index}{suffix}", kind)
        names[file.path.name] = tensor.name
        yield _Export(file, partial(_save, tensor, stored, order), note)
    if any(names.values()):
        text = json.dumps(names, indent=2).encode() + b"\n"
        start = json.dumps(f"{stem.name}.")[:-1].encode()
        kind = FileKind("a list of names", lambda file: start in file.read(len(start) + 16))
        yield _Export(output(".names.json", kind), lambda file: file.write(text), None)


def _bytes_kind(size: int) -> FileKind:
    """Raw bytes can be known only by their number."""
    return FileKind("this tensor's bytes", lambda file: file.seek(0, os.SEEK_END) == size)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _best_form(
    tensor: DumpTensor, stored: bool, order: int | None
) -> tuple[Values | None, str, str]:
    if tensor.role not in ("input", "output"):
        return None, ".bin", ""
    try:
        values = stored_values(tensor)
    except NpuError as error:
        return None, ".bin", str(error)
    if stored:
        return values, ".stored.npy", ""
    try:
        return logical_values(tensor, order), ".npy", ""
    except NpuError as error:
        return values, ".stored.npy", str(error)


def _save(tensor: DumpTensor, stored: bool, order: int | None, file: BinaryIO) -> None:
    values, _, _ = _best_form(tensor, stored, order)
    if values is None:
        file.writelines(tensor.chunks())
        return
    dtype = values.dtype
    if dtype.type.__module__ != "numpy":
        # The format has no bfloat16 or smaller type; the wider one holds every value.
        dtype = np.dtype(np.int8 if is_integral(dtype) else np.float32)
    header = {"descr": dtype.str, "fortran_order": False, "shape": values.shape}
    np.lib.format.write_array_header_1_0(file, header)
    file.writelines(piece.astype(dtype).tobytes() for piece in values.pieces())
