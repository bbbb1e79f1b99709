"""What every picture needs: a format that can be drawn, a figure, and labels that stay text."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from npucore.diagnostics.outputs import FileKind
from npucore.diagnostics.report import printable
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
NAME_WIDTH = 60
# The width in inches and the resolution of each picture.
TIMELINE, ERRORS = (13, 120), (11, 130)
_LARGEST_BYTES = 1 << 28
# In each picture's metadata, so that a later run knows it from the user's own.
_CREATOR = "npucore with Matplotlib"


def _is_plot(file: BinaryIO) -> bool:
    is_picture = file.read(5).startswith((b"\x89PNG", b"<?xml", b"%PDF"))
    return is_picture and _CREATOR.encode() in file.read(_LARGEST_BYTES)


PLOT = FileKind("an npucore plot", _is_plot)


def plot_format(path: PathName) -> str:
    """The format that `path` asks for. Raises `UsageError` if it cannot be drawn."""
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in FORMATS:
        raise UsageError(f"cannot draw {path}: a plot's name must end in .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        from npucore.support.installing import pip_install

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
            figure.savefig(file, format=file_format, metadata={"Creator": _CREATOR})


def plain(name: str, width: int = NAME_WIDTH) -> str:
    """The end of a name, which tells most, with no dollar sign left to start a formula."""
    text = printable(name)
    return (text if len(text) <= width else "…" + text[1 - width :]).replace("$", r"\$")
