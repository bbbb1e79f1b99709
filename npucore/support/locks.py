"""Locks on files. The system drops them when their process dies, however that happens."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def hold(descriptor: int) -> None:
        """Mark a file as in use while the descriptor is open. Windows does that by itself."""

    @contextmanager
    def unless_held(path: Path) -> Iterator[None]:
        """Raises `OSError` if a living process holds the file."""
        path.rename(path)
        yield

    @contextmanager
    def exclusively(descriptor: int) -> Iterator[None]:
        """Keep other processes out of the block."""
        msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
        try:
            yield
        finally:
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def hold(descriptor: int) -> None:
        """Mark a file as in use while the descriptor is open, here or in a forked child."""
        with suppress(OSError):  # where there are no locks, every file counts as held
            fcntl.flock(descriptor, fcntl.LOCK_EX)

    @contextmanager
    def unless_held(path: Path) -> Iterator[None]:
        """Raises `OSError` if a living process holds the file. None can take it in the block."""
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def exclusively(descriptor: int) -> Iterator[None]:
        """Keep other processes out of the block. A forked child does not inherit this lock."""
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


def create_held(path: Path, mode: int = 0o600) -> int | None:
    """Create a file and hold it. None if another process cleared it away in between."""
    flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    descriptor = os.open(path, flags, mode)
    hold(descriptor)
    if path.exists():
        return descriptor
    os.close(descriptor)
    return None
