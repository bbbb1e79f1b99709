"""A model's outputs as .npz files."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npucore.cli.model_files import ARRAYS_COMMENT
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write


@contextmanager
def array_file(path: PathName) -> Iterator[Callable[[Mapping[str, object]], None]]:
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
