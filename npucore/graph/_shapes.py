"""The shapes that ATC's `--input_shape` and its gears allow for a model's inputs."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Self

from npucore.graph._values import ValueInfo
from npucore.support.errors import UsageError, did_you_mean

MAX_GEARS = 256
ANY_SIZE = range(2**63 - 1)
# The sizes that each dimension may have, by input.
Sizes = Mapping[str, tuple[range, ...]]

_SHAPE_FLAGS = ("input_shape", "input_shape_range")
_SIZE = re.compile(r"(?P<low>[0-9]{1,18})(?:\s*~\s*(?P<high>[0-9]{1,18}|-1))?")
# As a Chinese keyboard types them.
_WIDE_MARKS = str.maketrans("\uff1a\uff0c\uff1b\uff5e", ":,;~")


@dataclass(frozen=True)
class InputShapes:
    """`gears` has one entry for each gear, by a name for it; or just one, whose name is empty."""

    gears: Mapping[str, Sizes]
    # The flags as the user gave them, for messages.
    source: str = ""
    # The inputs whose raw data is float16, whatever the model's type.
    halves: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, inputs: Sequence[ValueInfo], flags: Mapping[str, str]) -> Self:
        """Read those of ATC's `flags` that are about shapes."""
        shape_flag = _only_one(flags, _SHAPE_FLAGS)
        gear_flag = _only_one(flags, ("dynamic_dims", "dynamic_batch_size", "dynamic_image_size"))
        if gear_flag and shape_flag != "input_shape":
            raise UsageError(f"--{gear_flag} needs --input_shape, with -1 for the sizes it gives")
        if not shape_flag:
            return cls({"": {}})
        sizes = _sizes(inputs, f"--{shape_flag}", flags[shape_flag])
        gears = _gears(sizes, gear_flag, flags[gear_flag]) if gear_flag else {"": sizes}
        given = (f'--{flag}="{_cut(flags[flag])}"' for flag in (shape_flag, gear_flag) if flag)
        return cls(gears, " with ".join(given))

    def require(self, feeds: Mapping[str, Any]) -> None:
        """Refuse arrays that a model converted with these flags would refuse."""
        shapes = {name: value.shape for name, value in feeds.items() if hasattr(value, "shape")}
        misfits = [
            [n for n, sizes in gear.items() if n in shapes and not _fits(shapes[n], sizes)]
            for gear in self.gears.values()
        ]
        if all(misfits):
            names = dict.fromkeys(name for misfit in misfits for name in misfit)
            found = ", ".join(f"input {n!r} has the shape {list(shapes[n])}" for n in names)
            fit = "does not fit" if "" in self.gears else "fits no gear of"
            raise UsageError(f"{found}, which {fit} {self.source}")


def _fits(shape: Sequence[int], sizes: Sequence[range]) -> bool:
    return len(shape) == len(sizes) and all(map(range.__contains__, sizes, shape))


def completed(gear: Sizes, inputs: Sequence[ValueInfo]) -> Sizes:
    """With the model's own shapes for the other inputs, which share its named dimensions."""
    named: dict[str, set[range]] = {}
    for info in inputs:
        for dim, sizes in zip(info.shape or (), gear.get(info.name, ()), strict=False):
            if isinstance(dim, str):
                named.setdefault(dim, set()).add(sizes)

    def sizes_of(dim: int | str | None) -> range:
        if isinstance(dim, int):
            return range(dim, dim + 1)
        found = named.get(dim or "", ())
        return next(iter(found)) if len(found) == 1 else ANY_SIZE

    own = {info.name: tuple(map(sizes_of, info.shape)) for info in inputs if info.shape is not None}
    return {**own, **gear}


def shown(sizes: Sequence[range]) -> str:
    """As ATC writes a shape."""

    def one(size: range) -> str:
        if size.stop == ANY_SIZE.stop:
            return f"{size.start}~-1" if size.start else "-1"
        return str(size.start) if len(size) == 1 else f"{size.start}~{size[-1]}"

    return f"[{', '.join(map(one, sizes))}]"


def entries(text: str) -> list[str]:
    """The parts of one of ATC's lists."""
    return [part.strip() for part in text.translate(_WIDE_MARKS).split(";") if part.strip()]


def find_name(name: str, known: Collection[str]) -> str | None:
    """TensorFlow's `x` and `x:0` are one tensor. Letter case counts only to tell two apart."""
    if name in known:
        return name
    wanted = name.removesuffix(":0").casefold()
    found = [other for other in known if other.removesuffix(":0").casefold() == wanted]
    return found[0] if len(found) == 1 else None


def input_named(name: str, inputs: Sequence[ValueInfo], flag: str) -> ValueInfo:
    by_name = {info.name: info for info in inputs}
    if (found := find_name(name, by_name)) is None:
        takes = f"; it takes {_cut(', '.join(map(str, inputs))) or 'none'}"
        advice = did_you_mean(name, by_name) or takes
        raise UsageError(f"{flag}: the model has no input {_cut(name)!r}{advice}")
    return by_name[found]


def _only_one(flags: Mapping[str, str], names: Iterable[str]) -> str:
    given = [name for name in names if name in flags]
    if len(given) > 1:
        raise UsageError(f"give either --{given[0]} or --{given[1]}, not both")
    return "".join(given)


def given_ranks(flags: Mapping[str, str]) -> dict[str, int]:
    """How many dimensions the flags give to each name, before any model is known."""
    flag = _only_one(flags, _SHAPE_FLAGS)
    return {name: len(sizes) for name, sizes in _listed(f"--{flag}", flags.get(flag, ""))}


def _listed(flag: str, text: str) -> Iterator[tuple[str, tuple[range, ...]]]:
    for entry in entries(text):
        name, _, dims = (part.strip(" []") for part in entry.rpartition(":"))
        if not name:
            raise UsageError(f'{flag} takes "NAME:1,3,224,224;NAME:1,8", not {_cut(entry)!r}')
        if dims != "-2":  # any number of dimensions
            listed = dims.removesuffix(",").split(",") if dims else []
            yield name, tuple(_size(size.strip(), flag, name) for size in listed)


def _sizes(inputs: Sequence[ValueInfo], flag: str, text: str) -> Sizes:
    found: dict[str, tuple[range, ...]] = {}
    for name, sizes in _listed(flag, text):
        info = input_named(name, inputs, flag)
        if info.kind != "tensor" or (info.shape is not None and len(info.shape) != len(sizes)):
            raise UsageError(f"{flag} gives the shape {shown(sizes)} to input {info}")
        if found.setdefault(info.name, sizes) != sizes:
            raise UsageError(f"{flag} gives {name!r} two shapes")
    return found


def _size(text: str, flag: str, name: str) -> range:
    if text == "-1":
        return ANY_SIZE
    if match := _SIZE.fullmatch(text):
        stop = ANY_SIZE.stop if match["high"] == "-1" else int(match["high"] or match["low"]) + 1
        if sizes := range(int(match["low"]), stop):
            return sizes
    raise UsageError(
        f"{flag}: {_cut(text)!r} in the shape of {name!r} is not a size, -1, or a range such as 1~8"
    )


def _gears(sizes: Sizes, flag: str, text: str) -> dict[str, Sizes]:
    opened = {name: count for name, shape in sizes.items() if (count := shape.count(ANY_SIZE))}
    if not opened:
        raise UsageError(f"--{flag} needs a -1 in --input_shape")
    width = {"dynamic_batch_size": 1, "dynamic_image_size": 2}.get(flag, sum(opened.values()))
    for name, count in opened.items():
        if flag == "dynamic_batch_size" and (count != 1 or sizes[name][0] != ANY_SIZE):
            raise UsageError(f"--{flag} needs a -1 for only the first dimension of {name!r}")
        if flag == "dynamic_image_size" and count != 2:
            raise UsageError(f"--{flag} needs a -1 for just the height and the width of {name!r}")
    listed = entries(text)
    if flag == "dynamic_batch_size":
        listed = entries(";".join(listed).replace(",", ";"))
    if not 0 < len(listed) <= MAX_GEARS:
        raise UsageError(f"--{flag} takes 1 to {MAX_GEARS} gears, not {len(listed)}")
    gears: dict[str, Sizes] = {}
    for gear in listed:
        numbers = [number.strip() for number in gear.split(",")]
        if len(numbers) != width or not all(re.fullmatch("[0-9]{1,18}", n) for n in numbers):
            raise UsageError(
                f"--{flag}: each gear needs {width} whole number{'s' * (width > 1)}, for the -1 in "
                f"--input_shape, and one is {_cut(gear)!r}"
            )
        fill = cycle(range(int(number), int(number) + 1) for number in numbers)
        name = "_".join(numbers) if width <= 4 else str(len(gears))
        gears[f"gear_{name}"] = {
            name: tuple(next(fill) if size == ANY_SIZE else size for size in shape)
            for name, shape in sizes.items()
        }
    return gears


def _cut(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:300]}..."
