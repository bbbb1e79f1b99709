"""Temporary files, folders and shared memory, and clearing those that a killed process left.

Each has a random name of a fixed form, and its maker holds a lock on it. So one of that form that
belongs to this user, and that nobody holds, is a leftover. A folder must also have the file that
its maker held. Process ids would not tell: they are used again, and containers that share a folder
do not share them.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from npucore.support.locks import create_held, unless_held

# Where Linux keeps shared memory. Other systems cannot list theirs.
SEGMENT_FOLDER = Path("/dev/shm")

_DRAFT, _FOLDER, _SEGMENT = ".npucore-{}.tmp", "npucore-{}", "npucore_{}"
# In a scratch folder: the file that its maker holds, and the list of where it made drafts.
_HELD, _PLACES = "held", "places"

# The scratch folders of the runs that this process is part of.
run_folders: list[Path] = []
_drafted_in: set[tuple[Path, ...]] = set()


def segment_name() -> str:
    return _fresh(_SEGMENT)


def new_draft(folder: Path) -> tuple[Path, int]:
    """An empty file in `folder`, and the descriptor that holds it."""
    if (key := (folder, *run_folders)) not in _drafted_in:
        _drafted_in.add(key)
        _clear_files(folder, _DRAFT)
        # No later run may write here again, as with the folder of a dump.
        for scratch in run_folders:
            with suppress(OSError), (scratch / _PLACES).open("ab") as places:
                places.write(os.fsencode(folder) + b"\0")
    while True:
        draft = folder / _fresh(_DRAFT)
        if (descriptor := create_held(draft, 0o666)) is not None:
            return draft, descriptor


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder that lasts for the block. A forked child leaves it to its parent."""
    maker, descriptor = os.getpid(), None
    while descriptor is None:
        folder = _temporary_root() / _fresh(_FOLDER)
        folder.mkdir(0o700)
        descriptor = create_held(folder / _HELD)
    held = os.fstat(descriptor)
    try:
        yield folder
    finally:
        if os.getpid() == maker:
            # A script may close every descriptor, and this number may then be its own file's.
            with suppress(OSError):
                if os.path.samestat(held, os.fstat(descriptor)):
                    os.close(descriptor)
            shutil.rmtree(folder, ignore_errors=True)


def clear_leftovers() -> None:
    """Remove what this user's killed runs have left behind."""
    _clear_files(SEGMENT_FOLDER, _SEGMENT)
    for folder in _own(_temporary_root(), _FOLDER, stat.S_IFDIR):
        with suppress(OSError), unless_held(folder / _HELD):
            with suppress(FileNotFoundError):
                for place in (folder / _PLACES).read_bytes().split(b"\0")[:-1]:
                    _clear_files(Path(os.fsdecode(place)), _DRAFT)
            shutil.rmtree(folder)


def _clear_files(folder: Path, form: str) -> None:
    for path in _own(folder, form, stat.S_IFREG):
        with suppress(OSError), unless_held(path):
            path.unlink()


def _own(folder: Path, form: str, file_type: int) -> Iterator[Path]:
    """This user's entries with a name of that form. Links are not followed."""
    pattern = re.compile("[0-9a-f]{20}".join(map(re.escape, form.split("{}"))))
    names = []
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208 (a path for each would be slow)
    for name in filter(pattern.fullmatch, names):
        try:
            status = (folder / name).lstat()
        except OSError:
            continue
        mine = not hasattr(os, "geteuid") or status.st_uid == os.geteuid()
        if mine and stat.S_IFMT(status.st_mode) == file_type:
            yield folder / name


def _fresh(form: str) -> str:
    return form.format(os.urandom(10).hex())


def _temporary_root() -> Path:
    # `gettempdir` would fail on a full disk, and fix the folder before the script can choose one.
    named = (tempfile.tempdir, *map(os.environ.get, ("TMPDIR", "TEMP", "TMP")), "/tmp")
    usable = (folder for folder in named if folder and os.access(folder, os.W_OK | os.X_OK))
    return Path(next(usable, ".")).absolute()
