"""The vendor's names for dump files, made safe whatever an operator is called."""

import csv
import hashlib
import io
import re
import threading
from datetime import datetime
from pathlib import Path

from npucore.support.files import PathName, atomic_write, explained, make_folder

MAPPING_FILE = "mapping.csv"
_MAX_NAME_BYTES = 255
# The vendor replaces the first four. The rest are refused by Windows, act on a terminal, or
# cannot be encoded.
_UNSAFE = re.compile(r'[ ./\\<>:"|?*\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]')
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_mapping_lock = threading.Lock()


def safe_name(name: str) -> str:
    """An operator's, type's or model's name as one part of a file name. It is never empty."""
    return _UNSAFE.sub("_", name) or "_"


def short_name(name: str) -> str:
    """A stand-in for a safe name that is too long, which other long names do not share."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"{name[-20:]}~{digest[:16]}"


def safe_cell(text: str) -> str:
    """Text that a spreadsheet will show rather than run."""
    risky = text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky else text


def file_name(*parts: str | int) -> str:
    """The parts, each made safe, joined by dots: `file_name(type, name, task, stream, time)`."""
    return ".".join(safe_name(str(part)) for part in parts)


def millisecond_stamp(microseconds: int) -> str:
    """The local time as the names of exception dumps give it: YYYYmmddHHMMSSmmm."""
    seconds, rest = divmod(microseconds, 1_000_000)
    return f"{datetime.fromtimestamp(seconds):%Y%m%d%H%M%S}{rest // 1000:03}"


def dump_path(folder: PathName, *parts: str | int, suffix: str = "") -> Path:
    """Where the file named by `parts` goes. The folder is created.

    A name too long for a file system becomes a number, which the folder's mapping.csv explains.
    """
    folder = Path(folder)
    name = file_name(*parts) + suffix
    make_folder(folder)
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return folder / name
    number = str(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]))
    _add_mapping(folder / MAPPING_FILE, number + suffix, name)
    return folder / (number + suffix)


def _add_mapping(path: Path, number: str, name: str) -> None:
    row = io.StringIO()
    csv.writer(row, lineterminator="\n").writerow([number, safe_cell(name)])
    with _mapping_lock:
        with explained(f"cannot read {path}"):
            earlier = path.read_bytes().splitlines() if path.is_file() else []
        with atomic_write(path) as file:
            file.write(b"\n".join([*earlier, row.getvalue().encode()]))
