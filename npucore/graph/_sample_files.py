"""Finds which of the user's files make up each sample of a model's inputs."""

import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from npucore.graph._array_files import Tell, in_order
from npucore.graph._graph import Graph
from npucore.graph._messages import some_names
from npucore.graph._shapes import input_named
from npucore.support.errors import UsageError
from npucore.support.files import explained

# An .npz file, or a file for each input.
Sample = Path | Mapping[str, Path]

MAX_DEPTH = 2
_SINGLE = (".npy", ".bin", ".raw", ".pb")
SUFFIXES = (".npz", *_SINGLE)
_CLUTTER = re.compile(
    r"\..*|__MACOSX|Thumbs\.db|desktop\.ini|(README|LICENSE)(\.(md|txt|rst))?", re.IGNORECASE
)
# What people call the files that they keep beside a sample's inputs.
_RESULTS = ("output", "outputs", "golden", "expected", "label", "labels")
_NUMBERED = re.compile(r"(?:input|arr)_?([0-9]{1,4})")


def named_paths(given: Iterable[str]) -> list[tuple[str, Path]]:
    """The entries of `--inputs`, each with the name before its `=`, if it has one."""
    found = []
    for text in given:
        parts = [text] if os.path.lexists(text) else filter(None, map(str.strip, text.split(",")))
        for part in parts:
            name, equals, path = part.partition("=")
            if os.path.lexists(part) or not equals:
                name, path = "", part
            if not path.strip():
                raise UsageError(f"--inputs {part} needs a file after the =")
            found.append((name.strip(), Path(os.path.expanduser(path.strip() if name else path))))  # noqa: PTH111
    return found


def find_samples(graph: Graph, given: Iterable[str], tell: Tell) -> dict[str, Sample]:
    """The samples by name, in natural order. One that is not from a folder has an empty name."""
    entries = named_paths(given)
    if not entries:
        raise UsageError("--inputs needs a file or a folder")
    for _, path in entries:
        with explained(f"cannot read the inputs {path}"):
            mode = path.stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # it may never end
            raise UsageError(f"cannot read the inputs {path}: it is neither a file nor a folder")
    paths, finder = [path for _, path in entries], _Finder(graph, tell)
    samples: dict[str, Sample]
    if any(name for name, _ in entries):
        samples = finder.paired(finder.assigned(entries))
    elif all(map(_is_archive, paths)):
        samples = {str(path) if len(paths) > 1 else "": path for path in paths}
    elif len(paths) == 1 and paths[0].is_dir():
        samples = finder.without_results(finder.in_folder(paths[0], paths[0]))
        if not samples:
            held = f", only {some_names([p.name for p in finder.unread])}" if finder.unread else ""
            raise UsageError(
                f"the folder {paths[0]} holds no sample{held}; give it .npz files, or .npy or .bin "
                f"files or subfolders that are named after the inputs, {some_names(finder.names)}"
            )
    elif len(paths) > len(finder.names) == 1 and not any(
        p.is_dir() or _is_archive(p) for p in paths
    ):
        samples = {str(path): {finder.names[0]: path} for path in paths}
    else:
        samples = finder.paired(finder.assigned(entries))
    if finder.unread:
        tell(f"warning: not read as samples: {some_names([str(p) for p in finder.unread])}")
    return samples


class _Finder:
    def __init__(self, graph: Graph, tell: Tell) -> None:
        self.inputs, self._tell = graph.inputs, tell
        self.names = [info.name for info in graph.inputs]
        self.unread: list[Path] = []
        # Exporters number their outputs, as people number their samples.
        outputs = (name for info in graph.outputs if not (name := _plain(info.name)).isdecimal())
        self._results = {*_RESULTS, *outputs}
        self._by_plain: dict[str, list[str]] = {}
        for name in self.names:
            self._by_plain.setdefault(_plain(name), []).append(name)

    def assigned(self, entries: Sequence[tuple[str, Path]]) -> dict[str, Path]:
        """A path for each input: by the name given, else by the files' names, else in order."""
        chosen: dict[str, Path] = {}
        for name, path in (entry for entry in entries if entry[0]):
            if chosen.setdefault(input_named(name, self.inputs, "--inputs").name, path) != path:
                raise UsageError(f"--inputs gives {name!r} twice")
        paths = [path for name, path in entries if not name]
        left = [name for name in self.names if name not in chosen]
        called = [self._input_called(path) for path in paths]
        if len(set(called)) == len(paths) and set(called) <= set(left):
            return chosen | {str(name): path for name, path in zip(called, paths, strict=True)}
        if len(paths) != len(left):
            takes = ", ".join(map(str, self.inputs)) or "no input"
            raise UsageError(
                f"--inputs has {len(entries)} for a model that takes {takes}; give one file for "
                "each input, or a folder of samples"
            )
        for name, path, other in zip(left, paths, called, strict=True):
            if other not in (None, name):
                raise UsageError(
                    f"{path} is in the place of input {name!r}, but is named after {other!r}; "
                    "write each entry of --inputs as NAME=FILE"
                )
        ordered = dict(zip(left, paths, strict=True))
        if len(ordered) > 1:
            self._tell(in_order({name: str(path) for name, path in ordered.items()}))
        return chosen | ordered

    def paired(self, paths: Mapping[str, Path]) -> dict[str, Sample]:
        """From a folder for each input, as ais_bench takes them. A file serves every sample."""
        columns = {name: self._column(path) for name, path in paths.items() if path.is_dir()}
        for name, path in paths.items():
            if _is_archive(path):
                raise UsageError(f"input {name!r} needs an .npy or .bin file, not {path}")
        if not columns:
            return {"": paths}
        first, *others = columns
        stems = {name: [path.stem for path in files] for name, files in columns.items()}
        for other in others:
            if len(stems[other]) != len(stems[first]):
                raise UsageError(
                    f"{paths[first]} has {len(stems[first])} samples, and {paths[other]} has "
                    f"{len(stems[other])}"
                )
            if odd := _unmatched(stems[first], stems[other]):
                raise UsageError(
                    f"only one of {paths[first]} and {paths[other]} has the sample {odd!r}"
                )
        return {
            files[0].name: {**paths, **dict(zip(columns, files, strict=True))}
            for files in zip(*columns.values(), strict=True)
        }

    def in_folder(self, folder: Path, top: Path) -> dict[str, Sample]:
        """The samples in `folder` and below, by their paths from `top`."""
        listed = _listed(folder)
        folders = [path for path in listed if path.is_dir()]
        place = folder.relative_to(top)
        samples: dict[str, Sample]
        columns = {name: path for path in folders if (name := self._input_called(path, False))}
        if len(columns) == len(self.names) > 1:
            self.unread += (path for path in listed if path not in columns.values())
            samples = self.paired({name: columns[name] for name in self.names})
            return {(place / name).as_posix(): sample for name, sample in samples.items()}
        samples = self._from_files([path for path in listed if not path.is_dir()])
        samples = {(place / name).as_posix(): sample for name, sample in samples.items()}
        for inner in folders:
            if len(place.parts) < MAX_DEPTH and _listed(inner):
                samples |= self.in_folder(inner, top)
            else:
                self.unread.append(inner)
        return {"": samples["."]} if list(samples) == ["."] else samples

    def without_results(self, samples: dict[str, Sample]) -> dict[str, Sample]:
        """Any lone file could pass for a sample: `golden.bin` and `output/1.bin` too."""
        results = {}
        for name, sample in samples.items():
            file, *others = [sample] if isinstance(sample, Path) else sample.values()
            if not others and any(map(self._is_result, (file.stem, *Path(name).parent.parts))):
                results[name] = file
        if len(results) == len(samples):
            return samples
        self.unread += results.values()
        return {name: sample for name, sample in samples.items() if name not in results}

    def _is_result(self, name: str) -> bool:
        forms = {_plain(name), re.sub(r"^[0-9]+_|_?[0-9]+$", "", _plain(name))}
        return not forms.isdisjoint(self._results) and forms.isdisjoint(self._by_plain)

    def _from_files(self, files: Iterable[Path]) -> dict[str, Sample]:
        samples: dict[str, Sample] = {}
        groups: dict[str, dict[str, Path]] = {}
        for path in files:
            if path.suffix.lower() == ".npz":
                samples[path.name] = path
            elif path.suffix.lower() not in _SINGLE or not (part := self._part(path)):
                self.unread.append(path)
            else:
                sample, name = part
                samples[sample] = group = groups.setdefault(sample, {})
                if group.setdefault(name, path) != path:
                    raise UsageError(f"both {group[name]} and {path} could be input {name!r}")
        return samples

    def _part(self, path: Path) -> tuple[str, str] | None:
        """The sample that a file of one array belongs to, and its input."""
        stem, is_tensor = _plain(path.stem), path.suffix.lower() == ".pb"
        if len(self.names) == 1 and not is_tensor:
            return path.name, self.names[0]
        if name := self._input_called(path):
            return "", name
        if is_tensor:
            return None
        for plain in sorted(self._by_plain, key=len, reverse=True):
            rest = stem.removeprefix(f"{plain}_")
            rest = stem.removesuffix(f"_{plain}") if rest == stem else rest
            if rest != stem and len(self._by_plain[plain]) == 1:
                return rest, self._by_plain[plain][0]
        return None

    def _input_called(self, path: Path, by_number: bool = True) -> str | None:
        stem = path.name if path.is_dir() else path.stem
        numbered = _NUMBERED.fullmatch(stem.lower()) if by_number else None
        # ONNX's test data goes by number, even if an input is called `input.1`.
        if not (numbered and path.suffix.lower() == ".pb"):
            if stem in self.names:
                return stem
            if len(found := self._by_plain.get(_plain(stem), [])) == 1:
                return found[0]
        return next(iter(self.names[int(numbered[1]) :]), None) if numbered else None

    def _column(self, folder: Path) -> list[Path]:
        files: list[Path] = []
        for path in _listed(folder):
            is_array = path.suffix.lower() in _SINGLE and not path.is_dir()
            (files if is_array else self.unread).append(path)
        if not files:
            raise UsageError(f"the folder {folder} holds no .npy or .bin file")
        return files


def _unmatched(first: Sequence[str], second: Sequence[str]) -> str | None:
    """A name that has no partner, in two folders whose other names show how they pair."""
    for ours, theirs in ((first, second), (_own_parts(first), _own_parts(second))):
        if shared := set(ours) & set(theirs):
            keyed = zip((*ours, *theirs), (*first, *second), strict=True)
            return min((name for key, name in keyed if key not in shared), default=None)
    return None


def _own_parts(stems: Sequence[str]) -> list[str]:
    """Without the words at the start and the end that all have: `7` for `ids_007`."""
    words = [re.findall(r"(?<![0-9])0*([0-9]+)|([^\W\d_]+)", stem) for stem in stems]
    for end in (0, -1):
        while all(words) and len({each[end] for each in words}) == 1:
            for each in words:
                del each[end]
    return list(map(str, words))


def _is_archive(path: Path) -> bool:
    """An .npz file may have any name, but the names of the other formats."""
    if path.suffix.lower() in _SINGLE or path.is_dir():
        return False
    if path.suffix:
        return True
    with explained(f"cannot read the inputs {path}"), path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def _listed(folder: Path) -> list[Path]:
    def natural(path: Path) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", path.stem.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    with explained(f"cannot read the folder {folder}"):
        return sorted((p for p in folder.iterdir() if not _CLUTTER.fullmatch(p.name)), key=natural)


def _plain(name: str) -> str:
    """What is left of a name in a file's name."""
    return re.sub(r"[\W_]+", "_", name.removesuffix(":0")).strip("_").casefold()
