"""A model's inputs and outputs as .npz files."""

import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npucore.cli.model_files import ARRAYS_COMMENT
from npucore.contract.errors import UsageError
from npucore.contract.files import PathName, atomic_write

_ADVICE = "save it with numpy.savez(path, NAME=array, ...)"


def read_arrays(path: str) -> dict[str, NDArray[Any]]:
    """The arrays of an .npz file, by name. Nothing is ever unpickled."""
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise UsageError(f"cannot read the inputs {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UsageError(f"{path} is not an .npz file, or is damaged; {_ADVICE}") from None
    arrays = {}
    with archive:
        for member in archive.namelist():
            if (name := member.removesuffix(".npy")) == member:
                raise UsageError(f"{path} holds {member!r}, which is no array; {_ADVICE}")
            if name in arrays:
                raise UsageError(f"{path} holds two arrays called {name!r}")
            try:
                with archive.open(member) as file:
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
            except Exception as error:  # NumPy, zipfile and each decompressor have their own
                pickled = "allow_pickle" in str(error) and "Object arrays" in str(error)
                cause = "it holds Python objects, which are never unpickled" if pickled else error
                raise UsageError(f"cannot read the array {name!r} in {path}: {cause}") from None
    return arrays


def write_arrays(path: PathName, values: Mapping[str, object]) -> None:
    """Write an .npz file. The members of a sequence become NAME.0, NAME.1 and so on."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in values.items():
        _flatten(name, value, arrays)
    # numpy.savez cannot take an array called "file", and adds a suffix to the user's path.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = ARRAYS_COMMENT
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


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
