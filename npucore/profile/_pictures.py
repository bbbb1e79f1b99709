"""What every picture needs: a format that can be drawn, a figure, and labels that stay text."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from npucore.contract.errors import UsageError
from npucore.contract.files import PathName, atomic_write
from npucore.contract.report import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
NAME_WIDTH = 60


def plot_format(path: PathName) -> str:
    """The format that `path` asks for. Raises `UsageError` if it cannot be drawn."""
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in FORMATS:
        raise UsageError(f"cannot draw {path}: a plot's name must end in .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        raise UsageError("a plot needs matplotlib: pip install 'npucore[plot]'")
    return suffix


@contextmanager
def picture(path: PathName, inches: tuple[float, float], dpi: int) -> Iterator["Figure"]:
    """A figure to draw on, which is saved as the block ends."""
    file_format = plot_format(path)
    from matplotlib import style
    from matplotlib.figure import Figure

    # The script's own settings, such as TeX for text, are not meant for this picture.
    with style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=inches, dpi=dpi, layout="constrained")
        yield figure
        with atomic_write(path) as file:
            figure.savefig(file, format=file_format)


def plain(name: str, width: int = NAME_WIDTH) -> str:
    """The end of a name, which tells most, with no dollar sign left to start a formula."""
    text = printable(name)
    return (text if len(text) <= width else "…" + text[1 - width :]).replace("$", r"\$")
