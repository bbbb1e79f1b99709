"""Saves the outputs of each sample, in one .npz file or in a folder of them."""

import os
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npucore.diagnostics.outputs import Output, chosen_output, require_distinct
from npucore.graph._array_files import Tell
from npucore.graph._sample_files import SUFFIXES, named_paths
from npucore.graph._structure import Names
from npucore.graph.files import ARRAYS_COMMENT, Sources, arrays_kind
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write, is_stream, make_folder

# Takes a sample's name and its outputs.
Writer = Callable[[str, Mapping[str, Any]], None]


@contextmanager
def saving(
    output: str,
    samples: Collection[str],
    sources: Sources,
    others: Mapping[str, Output],
    tell: Tell,
) -> Iterator[Writer]:
    """Into a folder if the name is one's, or for named samples unless it ends in .npz."""
    for _, path in named_paths(sources.inputs):
        # The next command would take the outputs for samples.
        if path.is_dir() and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(path)):
            raise UsageError(
                f"--output {output} is among the samples in {path}; name another place"
            )
    kind, stems = arrays_kind(sources.model), _stems(samples)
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
        files[sample] = chosen_output(
            "--output", Path(output, f"{stem or 'outputs'}.npz"), kind, near
        )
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
        archive.comment = ARRAYS_COMMENT

        def add(values: Mapping[str, object]) -> None:
            arrays: dict[str, NDArray[Any]] = {}
            for name, value in values.items():
                _flatten(name, value, arrays)
            for name, array in arrays.items():
                # A sample's file name need not be UTF-8, as a member's must.
                stored = name.encode(errors="backslashreplace").decode()
                with archive.open(f"{stored}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

        yield add


def _flatten(name: str, value: object, arrays: dict[str, NDArray[Any]]) -> None:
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
