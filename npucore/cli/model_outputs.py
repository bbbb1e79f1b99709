"""Where `model run --output` puts the outputs of each sample."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from npucore.cli.console import say
from npucore.cli.model_arrays import array_file
from npucore.cli.model_files import Sources, arrays_kind
from npucore.cli.tables import print_table
from npucore.diagnostics.outputs import Output, chosen_output, require_distinct
from npucore.graph._sample_files import SUFFIXES, named_paths
from npucore.graph._structure import Names
from npucore.support.errors import UsageError
from npucore.support.files import is_stream, make_folder

# Takes a sample's name and its outputs.
Writer = Callable[[str, Mapping[str, Any]], None]


@contextmanager
def listing() -> Iterator[Writer]:
    """Print the outputs' types and shapes at the end, in place of saving them."""
    rows: list[tuple[object, ...]] = []

    def add(sample: str, outputs: Mapping[str, Any]) -> None:
        for name, value in outputs.items():
            if hasattr(value, "shape"):
                rows.append((sample, name, value.dtype, list(value.shape)))
            else:
                rows.append((sample, name, None if value is None else "sequence", None))

    yield add
    first = 0 if any(row[0] for row in rows) else 1
    print_table(("Sample", "Output", "Type", "Shape")[first:], (row[first:] for row in rows))


@contextmanager
def saving(
    output: str, samples: Collection[str], sources: Sources, others: Mapping[str, Output]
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
            say(f"warning: {output} is an .npz file, whatever its name; read it with numpy.load")
        with array_file(chosen_output("--output", output, kind, sources)) as add:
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
        with array_file(files[sample]) as add:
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
