"""What every picture needs: a format that can be drawn, and labels that stay text."""

from importlib.util import find_spec
from pathlib import Path

from npucore.contract.errors import UsageError
from npucore.contract.files import PathName
from npucore.contract.report import printable

FORMATS = ("png", "svg", "pdf")
NAME_WIDTH = 60


def plot_format(path: PathName) -> str:
    """The format that `path` asks for. Raises `UsageError` if it cannot be drawn."""
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in FORMATS:
        raise UsageError(f"cannot draw {path}: a plot's name must end in .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        raise UsageError("a plot needs matplotlib: pip install 'npucore[plot]'")
    return suffix


def plain(name: str, width: int = NAME_WIDTH) -> str:
    """The end of a name, which tells most, with no dollar sign left to start a formula."""
    text = printable(name)
    return (text if len(text) <= width else "…" + text[1 - width :]).replace("$", r"\$")
