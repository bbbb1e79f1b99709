"""What every picture needs: a format that can be drawn, a figure, and labels that stay text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from npucore.contract.errors import UsageError
from npucore.contract.files import PathName, atomic_write
from npucore.contract.outputs import FileKind
from npucore.contract.report import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
NAME_WIDTH = 60
# The width in inches and the resolution of each picture. An earlier one is known by them.
TIMELINE, ERRORS = (13, 120), (11, 130)
_POINTS_PER_INCH = 72
_LARGEST_BYTES = 1 << 28
_WIDTHS = {b"<?xml": rb'<svg [^>]*?width="(\d+)pt"', b"%PDF": rb"/MediaBox \[ 0 0 (\d+) "}


def _is_plot(file: BinaryIO) -> bool:
    start = file.read(24)
    if start.startswith(b"\x89PNG"):
        widths = [inches * dpi for inches, dpi in (TIMELINE, ERRORS)]
        return int.from_bytes(start[16:20]) in widths and b"Matplotlib" in file.read(256)
    for magic, pattern in _WIDTHS.items():
        if start.startswith(magic):
            content = file.read(_LARGEST_BYTES)
            widths = [inches * _POINTS_PER_INCH for inches, _ in (TIMELINE, ERRORS)]
            width = re.search(pattern, content)
            return width is not None and int(width[1]) in widths and b"Matplotlib" in content
    return False


PLOT = FileKind("an npucore plot", _is_plot)


def plot_format(path: PathName) -> str:
    """The format that `path` asks for. Raises `UsageError` if it cannot be drawn."""
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in FORMATS:
        raise UsageError(f"cannot draw {path}: a plot's name must end in .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        from npucore.contract.installing import pip_install

        raise UsageError(f"a plot needs matplotlib; install it with: {pip_install('matplotlib')}")
    return suffix


@contextmanager
def picture(path: PathName, scale: tuple[int, int], height: float) -> Iterator["Figure"]:
    """A figure to draw on, which is saved as the block ends."""
    file_format = plot_format(path)
    from matplotlib import style
    from matplotlib.figure import Figure

    # The script's own settings, such as TeX for text, are not meant for this picture.
    with style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        width, dpi = scale
        figure = Figure(figsize=(width, height), dpi=dpi, layout="constrained")
        yield figure
        with atomic_write(path) as file:
            figure.savefig(file, format=file_format)


def plain(name: str, width: int = NAME_WIDTH) -> str:
    """The end of a name, which tells most, with no dollar sign left to start a formula."""
    text = printable(name)
    return (text if len(text) <= width else "…" + text[1 - width :]).replace("$", r"\$")
