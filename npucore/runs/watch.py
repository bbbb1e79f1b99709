"""Keeps a run's outputs from replacing a file that its script turns out to use.

A report takes the place of the earlier one at once, so that a killed run leaves no stale verdict.
The earlier one is kept, and comes back if the script reaches for it.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

from npucore.diagnostics.outputs import Output, files_named_in
from npucore.runs.mailbox import Mailbox, digest
from npucore.support.errors import UsageError
from npucore.support.files import atomic_write

_EVENTS = frozenset({"open", "os.rename", "subprocess.Popen"})
_WRITING = os.O_WRONLY | os.O_RDWR

_watched: list["Watched"] = []
_thread = threading.local()


@dataclass(frozen=True)
class Watched(Output):
    """An output in the care of all the processes that share `mailbox`."""

    mailbox: Mailbox
    # The device and inode of the file that was there, if it has other names too.
    linked: tuple[int, ...] = ()
    # What was there, if the run's folder had no room for it.
    _kept: list[bytes] = field(default_factory=list, compare=False)

    @classmethod
    def of(cls, output: Output, mailbox: Mailbox) -> Self:
        status = _status(output.path)
        linked = _identity(status) if status and status.st_nlink > 1 else ()
        return cls(output.label, output.path, output.kind, mailbox, linked)

    @property
    def is_ours(self) -> bool:
        """Whether the file is as a process of this run has written it."""
        return self.mailbox.is_flagged(self._stamp())

    @contextmanager
    def replacing(self) -> Iterator[None]:
        with _unwatched(), self.mailbox.locked():
            if self.mailbox.is_flagged(self._name("used")):
                self._give_back()
                if self.path.exists():
                    raise UsageError(
                        f"{self.label} would overwrite a file that the run itself uses; "
                        "give another name"
                    )
            elif not self.is_ours:
                self.require_replaceable()
                self._keep()
            yield
            self.mailbox.flag(self._stamp())

    def notice(self, status: os.stat_result, *, reading: bool) -> None:
        """The script is about to use the file that has this status."""
        current = _status(self.path)
        if _identity(status) not in (self.linked, current and _identity(current)):
            return
        with self.mailbox.locked():
            # It may look at the run's own checkpoint, if that has displaced nothing.
            if not (reading and self.is_ours and not self._kept and not self._copy.exists()):
                self.mailbox.flag(self._name("used"))
                self._give_back()

    @property
    def _copy(self) -> Path:
        return self.mailbox.folder / self._name("kept")

    def _keep(self) -> None:
        if self.kind.has_checkpoints and self.path.is_file():
            content = self.path.read_bytes()
            try:
                with atomic_write(self._copy) as file:
                    file.write(content)
            except UsageError:
                self._kept[:] = [content]

    def _give_back(self) -> None:
        if not self.is_ours:
            return
        if self._kept or self._copy.exists():
            with atomic_write(self.path) as file:
                file.write(self._kept.pop() if self._kept else self._copy.read_bytes())
            self._copy.unlink(missing_ok=True)
        else:
            os.truncate(self.path, 0)

    def _name(self, fact: str) -> str:
        return f"{fact}-{digest(str(self.path))}"

    def _stamp(self) -> str:
        status = _status(self.path)
        return f"wrote-{digest(status and (status.st_ino, status.st_size, status.st_mtime_ns))}"


@contextmanager
def watching(output: Watched) -> Iterator[None]:
    """Notice when this process opens or moves the file, or names it to a program."""
    _listen()
    _watched.append(output)
    try:
        yield
    finally:
        _watched.remove(output)


@cache
def _listen() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watched or getattr(_thread, "is_ours", False):
        return
    with _unwatched(), suppress(OSError, UsageError):
        for path, reading in _uses(event, arguments):
            if status := _status(path):
                for output in tuple(_watched):
                    output.notice(status, reading=reading)


def _uses(event: str, arguments: tuple[Any, ...]) -> list[tuple[Any, bool]]:
    """The files that an event concerns, each with whether it is only read."""
    if event == "open":
        path, _, flags = arguments
        return [] if isinstance(path, int) else [(path, not flags & _WRITING)]
    if event == "subprocess.Popen":
        _, command, folder, _ = arguments
        words = [command] if isinstance(command, str | bytes | os.PathLike) else command
        names = files_named_in(part for word in words for part in _with_parts(os.fsdecode(word)))
        return [(Path(os.fsdecode(folder or "."), name), True) for name in names]
    source, target, *folders = arguments
    return [(source, True), (target, False)] if folders == [-1, -1] else []


def _with_parts(word: str) -> set[str]:
    """A word may be a whole command for a shell."""
    return {word, *word.split()}


@contextmanager
def _unwatched() -> Iterator[None]:
    before, _thread.is_ours = getattr(_thread, "is_ours", False), True
    try:
        yield
    finally:
        _thread.is_ours = before


def _status(path: Any) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 (it may be bytes)
    except (OSError, ValueError, TypeError):
        return None


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino
