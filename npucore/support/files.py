"""Reading users' text files, and writing files so that a failure leaves the old contents."""

import errno
import os
import re
import shutil
import stat
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from npucore.support.errors import UsageError
from npucore.support.leftovers import new_draft

PathName = str | os.PathLike[str]


class Guarded(os.PathLike[str]):
    """A path that has a say in whether `atomic_write` replaces it."""

    @abstractmethod
    def replacing(self) -> AbstractContextManager[None]:
        """Encloses the very moment of replacing. Raises `UsageError` to prevent it."""


def read_text(path: PathName, what: str, limit: int) -> str:
    """A UTF-8 file of at most `limit` bytes. `what` names it in errors."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the {what} {os.fspath(path)}: {reason}") from None
    if len(content) > limit:
        raise UsageError(f"the {what} {os.fspath(path)} is larger than {limit >> 20} MiB")
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode("utf-8-sig")
    raise UsageError(f"the {what} {os.fspath(path)} is not UTF-8 text; save it as UTF-8")


@contextmanager
def atomic_write(path: PathName) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` once the block ends without an error.

    A symbolic link stays a link, and an existing file keeps its permissions. A device, a pipe or
    this process's own output cannot be replaced, so it is written directly.
    """
    with explained(f"cannot write {os.fspath(path)}"):
        if (descriptor := _own_stream(path)) is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(ValueError):  # closed by the program
                    stream.flush()
            # Opening it again would start a second offset, and overwrite what was printed.
            with open(descriptor, "wb", closefd=False) as file:
                yield file
        elif _is_special(path):
            with Path(path).open("wb") as file:
                yield file
        else:
            target = _replaceable(path)
            with _draft_beside(target) as (draft, file):
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                if sys.platform == "win32":  # it cannot rename an open file
                    file.close()
                with path.replacing() if isinstance(path, Guarded) else nullcontext():
                    draft.replace(target)


def require_writable(path: PathName) -> None:
    """Raise the `UsageError` that `atomic_write` would, before any work is spent."""
    with explained(f"cannot write {os.fspath(path)}"):
        if _own_stream(path) is not None:
            return
        if _is_special(path):
            _require_permission(path)
            return
        with _draft_beside(_replaceable(path)):
            pass


def is_stream(path: PathName) -> bool:
    """Whether a second `atomic_write` would add to the first, rather than replace it."""
    with explained(f"cannot write {os.fspath(path)}"):
        return _own_stream(path) is not None or _is_special(path)


def make_folder(folder: Path) -> None:
    """Create a folder and those above it, unless they exist."""
    with explained(f"cannot create {folder}"):
        folder.mkdir(parents=True, exist_ok=True)


def claim_numbered(folder: Path, form: str, create: Callable[[Path], None]) -> Path:
    """Create the first of `form.format(1)`, `form.format(2)`... that no process has taken."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            create(path := folder / form.format(number))
            break
    return path


def safe_stem(graph_name: str) -> str:
    """The start of a file name that is safe whatever a graph is called."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", graph_name)[:64].strip("_-") or "graph"


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn an `OSError` into a `UsageError` that says `failure`, and then the system's reason."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{failure}: {error.strerror or error}") from error
    except UnicodeEncodeError as error:
        reason = f"this system's file names are in {error.encoding}; set PYTHONUTF8=1"
        raise UsageError(f"{failure}: {reason}") from None


def _own_stream(path: PathName) -> int | None:
    """The descriptor of standard output or error, if `path` is that very file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(Path(path).stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _is_special(path: PathName) -> bool:
    try:
        mode = Path(path).stat().st_mode
    except FileNotFoundError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _replaceable(path: PathName) -> Path:
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, "that names a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, f"there is no folder {target.parent}")
    if target.exists():
        _require_permission(target)
    return target


def _require_permission(path: PathName) -> None:
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")


@contextmanager
def _draft_beside(target: Path) -> Iterator[tuple[Path, BinaryIO]]:
    draft, descriptor = new_draft(target.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield draft, file
    finally:
        draft.unlink(missing_ok=True)
