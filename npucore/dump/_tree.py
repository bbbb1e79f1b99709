"""Finding the dumps and the golden arrays under a path."""

import re
import shutil
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from npucore.dump._names import safe_name
from npucore.dump._reader import DumpFile, read_dump
from npucore.support.errors import NpuError, UsageError

# A tensor's role and index.
Slot = tuple[str, int]

_EXPORTED = re.compile(
    r"[^.]+\.(?P<op>[^.]+)\.\d+\.(\d+\.)?(?P<time>\d{1,20})"
    r"(\.4(\.\d+){3})?"  # an FFTS+ task's context, thread and device
    r"\.(?P<role>input|output)\.(?P<index>\d{1,9})(\.stored)?"
)
_INDEXED = re.compile(
    r"(?P<op>.+?)(\.(?P<role>input|output))?\.(?P<index>\d{1,9})(\.(?P<time>\d{10,20}))?"
)


def files_under(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"there is no file or folder {path}")
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("*") if each.is_file() and each.name[0] != ".")


def read_files(root: Path, files: list[Path]) -> tuple[list[DumpFile], list[str]]:
    """The tensor dumps in execution order, and why any file named like one is unreadable."""
    if root.is_file():
        return [read_dump(root)], []
    dumps, problems = [], []
    for file in files:
        if not file.name.startswith("Opdebug.Node_OpDebug."):
            try:
                dumps.append(read_dump(file))
            except NpuError as error:
                if file.name.rpartition(".")[2].isdecimal():
                    problems.append(str(error))
    return sorted(dumps, key=_moment), problems


def _moment(dump: DumpFile) -> tuple[int, ...]:
    """The time, and for dumps of the same time the step and the task."""
    folder = dump.path.parent.name
    numbers = [int(part) for part in dump.path.name.split(".")[2:5] if part.isdecimal()]
    step = int(folder) if folder.isdecimal() else 0
    return dump.dump_time or (numbers or [0])[-1], step, *numbers


def op_name_of(dump: DumpFile) -> str:
    """Older files name their operator only in the file's name."""
    parts = dump.path.name.split(".")
    return dump.op_name or (parts[1] if len(parts) > 1 and not parts[1].isdecimal() else parts[0])


@dataclass(frozen=True)
class GoldenArray:
    name: str
    path: Path
    member: str | None = None

    @property
    def is_stored(self) -> bool:
        """Whether `export` wrote it in the stored layout."""
        return self.name.endswith(".stored") and bool(_EXPORTED.fullmatch(self.name))

    def as_file(self, scratch: Path) -> Path:
        """The .npy file. An archive's member is copied out, so that it need not fit in memory."""
        if self.member is None:
            return self.path
        try:
            with (
                zipfile.ZipFile(self.path) as archive,
                archive.open(self.member) as source,
                scratch.open("wb") as copy,
            ):
                shutil.copyfileobj(source, copy)
        except Exception as error:  # zipfile and each decompressor have their own
            raise UsageError(f"cannot read {self.member} in {self.path}: {error}") from None
        return scratch

    def target(self, ops: Collection[str]) -> tuple[str, Slot, int]:
        """The operator's safe name and the tensor that the name means, and its time."""
        match = _EXPORTED.fullmatch(self.name) or _INDEXED.fullmatch(self.name)
        if match is None or safe_name(self.name) in ops:
            return safe_name(self.name), ("output", 0), 0
        slot = match["role"] or "output", int(match["index"])
        return safe_name(match["op"]), slot, int(match["time"] or 0)


def golden_arrays(path: Path, files: list[Path]) -> list[GoldenArray]:
    """The arrays among these files under `path`, or those in the archive that it is."""
    if path.is_dir() or path.suffix.lower() != ".npz":
        return [GoldenArray(file.stem, file) for file in files if file.suffix.lower() == ".npy"]
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise UsageError(f"cannot read {path} as an .npz file: {error}") from None
    return [GoldenArray(member.removesuffix(".npy"), path, member) for member in members]
