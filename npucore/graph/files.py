"""The files that a command on a model reads and writes, and which of them it may replace."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from onnx import GraphProto
from onnx.defs import has as is_operator

from npucore.diagnostics.outputs import FileKind
from npucore.graph._lists import MAX_KEEP_LIST_BYTES, TYPE_PREFIX
from npucore.graph._load import read_model
from npucore.graph._sample_files import MAX_DEPTH, SUFFIXES, named_paths
from npucore.support.errors import UsageError
from npucore.support.onnx_walks import all_graphs

ARRAYS_COMMENT = b"npucore model run"
# How exporters and npucore name a node: a path or a prefix, its operator, perhaps a number.
_MADE_NAME = re.compile(r"(?:[\w./:-]*[/_])?(?P<op>[A-Za-z][A-Za-z0-9]*)(?:_+\d+)?")


class Sources:
    """The files that a command reads. Folders and the model are searched only on demand."""

    def __init__(self, model: str, inputs: Iterable[str], *others: str | None) -> None:
        self.model, self.inputs, self._others = model, inputs, others

    def __iter__(self) -> Iterator[str | None]:
        yield from (self.model, *self._others)
        yield from self._found

    @cached_property
    def _found(self) -> set[str]:
        found = _weight_files(self.model) | _saved_model_files(Path(self.model))
        for _, path in named_paths(self.inputs):
            below = (
                file for depth in range(MAX_DEPTH + 2) for file in path.glob("*/" * depth + "*")
            )
            # An earlier report or list may lie among the samples.
            found |= {str(path), *(str(file) for file in below if file.suffix.lower() in SUFFIXES)}
        return found


def _saved_model_files(model: Path) -> set[str]:
    folder = model.parent if model.name == "saved_model.pb" else model
    patterns = ("*.pb", "*.pbtxt", "variables/**/*", "assets*/**/*")
    return {str(file) for pattern in patterns for file in folder.glob(pattern)}


def _weight_files(model: str) -> set[str]:
    files = set()
    for graph in _graphs(model):
        held = (attribute.t for node in graph.node for attribute in node.attribute)
        for tensor in (*graph.initializer, *held):
            files |= {entry.value for entry in tensor.external_data if entry.key == "location"}
    return {str(Path(model).parent / file) for file in files if "\0" not in file}


def arrays_kind(model: str) -> FileKind:
    """An .npz file that has npucore's comment, or nothing but this model's outputs."""

    def matches(file: BinaryIO) -> bool:
        if file.read(2) != b"PK":
            return False
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            return False
        if archive.comment == ARRAYS_COMMENT:
            return True
        outputs = {f"{it.name}.npy" for graph in islice(_graphs(model), 1) for it in graph.output}
        return set(archive.namelist()) == outputs

    return FileKind("an .npz file of outputs", matches)


def keep_list_kind(model: str) -> FileKind:
    """Any text reads as such a list, so its lines must look like the names of nodes."""

    def matches(file: BinaryIO) -> bool:
        try:
            text = file.read(MAX_KEEP_LIST_BYTES).decode("utf-8-sig")
        except UnicodeDecodeError:
            return False
        nodes = {node.name.casefold() for graph in _graphs(model) for node in graph.node}

        def is_entry(line: str) -> bool:
            made = _MADE_NAME.fullmatch(line)
            typed = re.fullmatch(rf"{TYPE_PREFIX}\w+", line, re.IGNORECASE)
            return bool(line.casefold() in nodes or typed or (made and is_operator(made["op"])))

        lines = [line.strip() for line in text.splitlines() if line.strip()]
        others = [line for line in lines if not is_entry(line)]
        plain = all(re.fullmatch(r"[\w./:-]+(?: \d+)?", line) for line in others)
        return plain and (len(others) < len(lines) or not lines)

    return FileKind("a keep-dtype list", matches)


def _graphs(model: str) -> Iterator[GraphProto]:
    """The top graph comes first."""
    with suppress(UsageError):  # loading it will say so
        yield from all_graphs(read_model(Path(model)).graph)
