"""Saving the tensors of dumps as .npy files."""

import json
from pathlib import Path

import numpy as np

from npucore.contract.errors import NpuError, UsageError
from npucore.contract.files import PathName, atomic_write, make_folder
from npucore.dump._layouts import as_format
from npucore.dump._metrics import is_integral
from npucore.dump._tensor import DumpTensor
from npucore.dump._tree import read_tree
from npucore.dump._values import Values, logical_values, stored_values

_MAX_STEM_BYTES = 220  # leaves room for the role, the index and the suffix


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
    files, problems = read_tree(root)
    if problems or not files:
        raise UsageError(next(iter(problems), f"{root} holds no tensor dump"))
    written = {}
    for number, dump in enumerate(files):
        place = Path(folder, dump.path.parent.relative_to(root) if root.is_dir() else "")
        make_folder(place)
        stem = dump.path.name
        if len(stem.encode(errors="replace")) > _MAX_STEM_BYTES:
            stem = f"{stem[:50]}~{number}"
        names = {}
        for tensor in dump.tensors:
            values, suffix, note = _best_form(tensor, stored, order)
            path = place / f"{stem}.{tensor.role}.{tensor.index}{suffix}"
            if values is None:
                with atomic_write(path) as file:
                    file.writelines(tensor.chunks())
            else:
                _save(path, values)
            written[path], names[path.name] = note, tensor.name
        if any(names.values()):
            with atomic_write(place / f"{stem}.names.json") as file:
                file.write(json.dumps(names, indent=2).encode() + b"\n")
    return written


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


def _save(path: Path, values: Values) -> None:
    dtype = values.dtype
    if dtype.type.__module__ != "numpy":
        # The format has no bfloat16 or smaller type; the wider one holds every value.
        dtype = np.dtype(np.int8 if is_integral(dtype) else np.float32)
    header = {"descr": dtype.str, "fortran_order": False, "shape": values.shape}
    with atomic_write(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(piece.astype(dtype).tobytes() for piece in values.pieces())
