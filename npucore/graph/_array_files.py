"""One sample's arrays, from .npz, .npy, .pb or raw .bin files. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from onnx import TensorProto, numpy_helper

from npucore.graph._messages import some_names
from npucore.graph._shapes import InputShapes, completed, find_name, shown
from npucore.graph._values import Arrays, ValueInfo
from npucore.graph._weights import refuse_lfs_pointer
from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError
from npucore.support.files import explained

# Takes a remark for the user.
Tell = Callable[[str], object]
# A way to read a raw file.
_Layout = tuple[np.dtype[Any], tuple[int, ...]]

_NPY_MAGIC = b"\x93NUMPY"
_ADVICE = "save it with numpy.savez(path, NAME=array, ...)"


def read_archive(path: Path, inputs: Sequence[ValueInfo], tell: Tell) -> Arrays:
    """The arrays of an .npz file, by the names of the inputs. Spare ones are not read."""
    try:
        with explained("cannot read it"):
            archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UsageError(f"it is not an .npz file, or is damaged; {_ADVICE}") from None
    with archive:
        stored: dict[str, str] = {}
        for member in archive.namelist():
            if (name := member.removesuffix(".npy")) == member:
                raise UsageError(f"it holds {member!r}, which is no array; {_ADVICE}")
            if name in stored:
                raise UsageError(f"it holds two arrays called {name!r}")
            stored[name] = member
        arrays = {}
        for name, key in _keys(list(stored), inputs, tell).items():
            with _reading(f"the array {key!r}"), archive.open(stored[key]) as file:
                arrays[name] = _read_npy(file)
        return arrays


def _keys(stored: list[str], inputs: Sequence[ValueInfo], tell: Tell) -> dict[str, str]:
    """The name in the archive for each input."""
    names = [info.name for info in inputs]
    # An array that has one input's exact name feeds no other.
    exact, others = set(stored) & set(names), set(stored) - set(names)
    keys = {
        name: key for name in names if (key := name if name in exact else find_name(name, others))
    }
    if not keys and set(stored) == {f"arr_{index}" for index in range(len(inputs))}:
        keys = {name: f"arr_{index}" for index, name in enumerate(names)}
        if len(keys) > 1:
            tell(in_order(keys))
    spare = [key for key in stored if key not in keys.values()]
    if any(info.name not in keys and info.kind != "optional" for info in inputs):
        return keys | {key: key for key in spare}  # for the graph to say what is wrong
    if spare:
        tell(f"the model has no such input, so not used: {some_names(spare)}")
    return keys


def in_order(sources: Mapping[str, str]) -> str:
    """The model's order is not always that of its source code: a SavedModel's goes by name."""
    listed = ", ".join(f"{name}={source}" for name, source in sources.items())
    return f"the inputs are taken in the model's order: {listed}"


def read_files(
    files: Mapping[str, Path], inputs: Sequence[ValueInfo], shapes: InputShapes, tell: Tell | None
) -> Arrays:
    """The arrays of one file for each input. A file in none of the known formats is raw."""
    arrays, raw = {}, {}
    for name, path in files.items():
        with explained(f"cannot read {path}"), path.open("rb") as file:
            refuse_lfs_pointer(path, str(path))
            head = file.read(len(_NPY_MAGIC))
            if head.startswith(b"PK\x03\x04") and zipfile.is_zipfile(file):
                raise UsageError(
                    f"{path} is a zip archive, as numpy.savez and torch.save write; "
                    "save one array with numpy.save or array.tofile"
                )
            if head == _NPY_MAGIC or path.suffix.lower() == ".npy":
                file.seek(0)
                with _reading(str(path)):
                    arrays[name] = _read_npy(file)
            elif path.suffix.lower() == ".pb":
                with _reading(str(path)):
                    arrays[name] = _read_tensor(path)
            else:
                raw[name] = path
    for name, (dtype, shape) in _layouts(raw, arrays, inputs, shapes).items():
        with explained(f"cannot read {raw[name]}"):
            arrays[name] = np.fromfile(raw[name], dtype).reshape(shape)
    if raw and tell is not None:
        read = (f"{name} {arrays[name].dtype} {list(arrays[name].shape)}" for name in raw)
        tell(f"the raw data is read as: {', '.join(read)}")
    return arrays


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # NumPy, protobuf, zipfile and each decompressor have their own
        pickled = "allow_pickle" in str(error) and "Object arrays" in str(error)
        cause = "it holds Python objects, which are never unpickled" if pickled else error
        raise UsageError(f"cannot read {what}: {cause}") from None


def _read_npy(file: IO[bytes]) -> Array:
    array: Array = np.lib.format.read_array(file, allow_pickle=False)
    return array


def _read_tensor(path: Path) -> Array:
    tensor = TensorProto.FromString(path.read_bytes())
    if not tensor.data_type or tensor.data_location == TensorProto.EXTERNAL:
        raise ValueError("it is not an ONNX tensor that holds its own data")
    return numpy_helper.to_array(tensor)


def _layouts(
    raw: Mapping[str, Path], others: Arrays, inputs: Sequence[ValueInfo], shapes: InputShapes
) -> dict[str, _Layout]:
    """The one way to read the raw files that fits a gear, and the arrays beside them."""
    if not raw:
        return {}
    beside = {name: tuple(range(n, n + 1) for n in array.shape) for name, array in others.items()}
    found, problems = [], []
    for gear in shapes.gears.values():
        try:
            InputShapes({"": gear}, shapes.source).require(others)
            sizes = completed({**gear, **beside}, inputs)
            chosen = (info for info in inputs if info.name in raw)
            found.append({i.name: _layout(raw[i.name], i, sizes.get(i.name)) for i in chosen})
        except UsageError as error:
            problems.append(error)
    if not found and len(problems) == 1:
        raise problems[0]
    if not found:
        have = ", ".join(f"{path} has {path.stat().st_size} bytes" for path in raw.values())
        raise UsageError(f"{have}, which fits no gear of {shapes.source}")
    for name, path in raw.items():
        if len(ways := sorted({layouts[name][1] for layouts in found})) > 1:
            raise UsageError(
                f"{path} fits two gears, as {list(ways[0])} and as {list(ways[1])}; "
                "give only its own gear, or save it as .npy"
            )
    return found[0]


def _layout(path: Path, info: ValueInfo, sizes: tuple[range, ...] | None) -> _Layout:
    if info.dtype is None or info.dtype.hasobject or info.kind != "tensor":
        raise UsageError(f"raw data cannot feed input {info}; save it as .npy")
    advice = "give every size with --input_shape, or save it as .npy"
    if sizes is None or sum(len(size) > 1 for size in sizes) > 1:
        takes = "" if sizes is None else f", which may be any {shown(sizes)}"
        raise UsageError(
            f"raw data does not tell the shape of input {info.name!r}{takes}; {advice}"
        )
    length = path.stat().st_size
    dtypes = [info.dtype, *[np.dtype(np.float32)] * (info.dtype.name == "bfloat16")]
    ways = [(t, shape) for t in dtypes if (shape := _solved(sizes, length, t.itemsize)) is not None]
    if len(ways) > 1:
        first, second = (f"{dtype} {list(shape)}" for dtype, shape in ways)
        raise UsageError(f"{path} could hold {first} or {second}; {advice}")
    if ways:
        return ways[0]
    step = math.prod(size.start for size in sizes if len(size) == 1) * info.dtype.itemsize
    is_fixed = all(len(size) == 1 for size in sizes)
    needs = f"{step}" if is_fixed else f"{step} for each step of the open dimension"
    width = length * info.dtype.itemsize / step if step and is_fixed else 0
    hint = f"; the file may hold {width * 8:.0f}-bit values" if width in (1, 2, 4, 8) else ""
    raise UsageError(
        f"{path} has {length} bytes, and input {info.name!r} as {info.dtype} {shown(sizes)} "
        f"takes {needs}{hint}"
    )


def _solved(sizes: tuple[range, ...], length: int, itemsize: int) -> tuple[int, ...] | None:
    """The shape that takes `length` bytes. At most one of `sizes` is open."""
    step = math.prod(size.start for size in sizes if len(size) == 1) * itemsize
    opened = next((size for size in sizes if len(size) > 1), None)
    if opened is None:
        return tuple(size.start for size in sizes) if length == step else None
    # An empty file is far more often a failed write than a tensor with no elements.
    if not step or not length or length % step or length // step not in opened:
        return None
    return tuple(size.start if len(size) == 1 else length // step for size in sizes)


def converted(array: Array, info: ValueInfo, tell: Tell) -> Array:
    """Floats as the input's float type, and integers as its integer type, if they fit into it."""
    dtype = info.dtype
    if dtype is not None and dtype.type.__module__ != "numpy" and "float" in dtype.name:
        dtype = None if array.dtype == dtype else np.dtype(np.float32)  # the graph narrows that
    if dtype is None or array.dtype.name == dtype.name:
        return array
    if array.dtype.kind == dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            result = array.astype(dtype)
            lost = np.isfinite(array) & ~np.isfinite(result)
    elif array.dtype.kind in "iub" and dtype.kind in "iub":
        result = array.astype(dtype)
        lost = result != array
    else:
        return array
    if lost.any():
        raise UsageError(
            f"input {info.name!r} is {array.dtype} and holds {array[lost].flat[0]}, "
            f"which does not fit into the model's {info.dtype}"
        )
    tell(f"input {info.name!r} is converted from {array.dtype} to the model's {info.dtype}")
    return result
