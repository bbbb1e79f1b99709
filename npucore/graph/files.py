"""The files that a command on a model reads and writes, and which of them it may replace."""

import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import GraphProto
from onnx.defs import has as is_operator

from npucore.diagnostics.outputs import FileKind, Output, chosen_output, require_distinct
from npucore.graph._array_files import Tell
from npucore.graph._lists import MAX_KEEP_LIST_BYTES, TYPE_PREFIX
from npucore.graph._load import read_model
from npucore.graph._sample_files import MAX_DEPTH, SUFFIXES, named_paths
from npucore.graph._structure import Names
from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write, is_stream, make_folder
from npucore.support.onnx_walks import all_graphs

_ARRAYS_COMMENT = b"npucore model run"
# How exporters and npucore name a node: a path or a prefix, its operator, perhaps a number.
_MADE_NAME = re.compile(r"(?:[\w./:-]*[/_])?(?P<op>[A-Za-z][A-Za-z0-9]*)(?:_+\d+)?")
# Takes a sample's name and its outputs.
Writer = Callable[[str, Mapping[str, Any]], None]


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


def _arrays_kind(model: str) -> FileKind:
    """An .npz file that has npucore's comment, or nothing but this model's outputs."""

    def matches(file: BinaryIO) -> bool:
        if file.read(2) != b"PK":
            return False
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            return False
        if archive.comment == _ARRAYS_COMMENT:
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


@contextmanager
def saving(
    output: str,
    samples: Collection[str],
    sources: Sources,
    others: Mapping[str, Output],
    tell: Tell,
) -> Iterator[Writer]:
    """Save the outputs of each sample, in one .npz file or in a folder of them.

    It is a folder if the name is one's, or for named samples unless it ends in .npz.
    """
    for _, path in named_paths(sources.inputs):
        # The next command would take the outputs for samples.
        if path.is_dir() and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(path)):
            raise UsageError(
                f"--output {output} is among the samples in {path}; name another place"
            )
    kind, stems = _arrays_kind(sources.model), _stems(samples)
    is_file = "" in samples or output.lower().endswith(".npz") or is_stream(output)
    if is_file and not (output.endswith(("/", os.sep)) or os.path.isdir(output)):  # noqa: PTH112
        if Path(output).suffix.lower() in set(SUFFIXES) - {".npz"}:
            tell(f"warning: {output} is an .npz file, whatever its name; read it with numpy.load")
        with _array_file(chosen_output("--output", output, kind, sources)) as add:
            yield lambda sample, outputs: add(
                {f"{stems[sample]}/{k}" if sample else k: value for k, value in outputs.items()}
            )
        return
    if not output or Path(output).is_file():
        raise UsageError(f"--output {output!r} must be a folder, or end in .npz, for these samples")
    make_folder(Path(output))
    # No other input can be in the way, and comparing each file with each would take long.
    near = [file for file in sources if file and _lies_in(file, output)]
    files = {}
    for sample, stem in stems.items():
        path = Path(output, f"{stem or 'outputs'}.npz")
        files[sample] = chosen_output("--output", path, kind, near)
        require_distinct([("--output", files[sample]), *others.items()])

    def save(sample: str, outputs: Mapping[str, Any]) -> None:
        with _array_file(files[sample]) as add:
            add(outputs)

    yield save


def _lies_in(file: str, folder: str) -> bool:
    return Path(os.path.realpath(file)).parent == Path(os.path.realpath(folder))


def _stems(samples: Collection[str]) -> dict[str, str]:
    """A name for each sample's file, which differs from the others in more than letter case."""
    taken, stems = Names(), {}
    for sample in samples:
        path = Path(sample)
        bare = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
        stem = "_".join(part for part in bare.parts if part not in (path.anchor, ".."))
        stems[sample] = stem + taken.fresh(stem.lower()).removeprefix(stem.lower())
    return stems


@contextmanager
def _array_file(path: PathName) -> Iterator[Callable[[Mapping[str, object]], None]]:
    """Give a function that adds to an .npz file. A sequence becomes NAME.0, NAME.1 and so on."""
    # numpy.savez cannot take an array called "file", and adds a suffix to the user's path.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = _ARRAYS_COMMENT

        def add(values: Mapping[str, object]) -> None:
            arrays: dict[str, Array] = {}
            for name, value in values.items():
                _flatten(name, value, arrays)
            for name, array in arrays.items():
                # A sample's file name need not be UTF-8, as a member's must.
                stored = name.encode(errors="backslashreplace").decode()
                with archive.open(f"{stored}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

        yield add


def _flatten(name: str, value: object, arrays: dict[str, Array]) -> None:
    if isinstance(value, list | dict):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            _flatten(f"{name}.{key}", member, arrays)
    elif value is not None:
        if name in arrays:
            raise UsageError(f"two outputs would both be saved as {name!r}")
        array = np.asarray(value)
        if array.dtype.hasobject:
            array = array.astype(str)
        elif array.dtype.type.__module__ != "numpy":
            # The format has no bfloat16 or smaller type; the wider one holds every value.
            array = array.astype(np.float32 if "float" in array.dtype.name else np.int8)
        arrays[name] = array
