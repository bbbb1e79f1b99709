"""The files that options name for a command's results, and what those may not replace."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import BinaryIO

from npucore.diagnostics.report import Report
from npucore.support.errors import UsageError
from npucore.support.files import Guarded, PathName, explained, is_stream, require_writable


@dataclass(frozen=True)
class FileKind:
    """A kind of output. `matches` tells by a file's content whether it is one."""

    name: str
    matches: Callable[[BinaryIO], bool]
    # Whether it is also written while the run goes on, so that a killed run leaves one.
    has_checkpoints: bool = False


def _is_report(file: BinaryIO) -> bool:
    with suppress(UsageError):
        if (start := file.read(4096)).lstrip().startswith(b"{") and b'"format"' in start:
            return Report.from_json(start + file.read()) is not None
    return False


REPORT = FileKind("an npucore report", _is_report, has_checkpoints=True)


@dataclass(frozen=True)
class Output(Guarded):
    """A file that `atomic_write` replaces only if it is empty, or an earlier one of its kind.

    `label` is the option with its value as the user typed it.
    """

    label: str
    path: Path
    kind: FileKind

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    @contextmanager
    def replacing(self) -> Iterator[None]:
        self.require_replaceable()
        yield

    def require_replaceable(self) -> None:
        with explained(f"{self.label}: cannot read the file that is there"):
            if not self.path.is_file() or not self.path.stat().st_size:
                return
            with self.path.open("rb") as file:
                if self.kind.matches(file):
                    return
        raise UsageError(
            f"{self.label} would overwrite a file that is not {self.kind.name}; "
            "give another name, or remove that file"
        )


def chosen_output(
    option: str, name: PathName, kind: FileKind, inputs: Iterable[PathName | None] = ()
) -> Output:
    """The output that an option asks for, refused now if it cannot work or would cost a file."""
    if not os.fspath(name):
        raise UsageError(f"{option} needs a file name")
    require_writable(name)
    output = Output(f"{option} {os.fspath(name)}", Path(name).absolute(), kind)
    require_unread(output, inputs)
    if not is_stream(output):
        output.require_replaceable()
    elif stat.S_ISBLK(output.path.stat().st_mode):
        raise UsageError(f"{output.label} would overwrite a disk")
    return output


def require_unread(output: Output, inputs: Iterable[PathName | None]) -> None:
    """Refuse an output that is one of `inputs`, or standard input, under any name."""
    if not output.path.is_file():
        return
    for source in filter(None, inputs):
        if _same_file(output, source):
            raise UsageError(f"{output.label} would overwrite the input {os.fspath(source)}")
    if _same_file(output, 0):
        raise UsageError(f"{output.label} would overwrite the standard input")


def require_distinct(named: Iterable[tuple[str, PathName]]) -> None:
    """Refuse two options that would write the same file. Each comes with its path."""
    for (first, one), (second, other) in combinations(named, 2):
        spellings = {os.path.normcase(os.path.realpath(path)) for path in (one, other)}
        if (len(spellings) == 1 or _same_file(one, other)) and not is_stream(one):
            raise UsageError(f"{first} and {second} name the same file")


def files_named_in(arguments: Iterable[str]) -> Iterator[str]:
    """What a program's arguments could name, as in `--input=FILE`, `-iFILE` or `@FILE`."""
    for argument in arguments:
        yield argument
        yield from argument.split("=", 1)[1:]
        if argument.startswith(("-", "@")) and not argument.startswith("--"):
            yield argument[1 + argument.startswith("-") :]


def _same_file(one: PathName, other: PathName | int) -> bool:
    with suppress(OSError, ValueError):  # any argument may be tried, and need not name a file
        return os.path.samestat(os.stat(one), os.stat(other))  # noqa: PTH116
    return False
