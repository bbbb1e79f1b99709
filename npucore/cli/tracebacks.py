"""A script's exceptions, told in terms of the script."""

import os
from pathlib import Path
from traceback import FrameSummary, TracebackException, extract_tb

import npucore
from npucore.diagnostics.report import short_path

_HIDDEN = (f"{Path(npucore.__file__).parent}{os.sep}", "<frozen importlib.")


def user_traceback(error: BaseException) -> str:
    """The usual traceback, less npucore's frames."""
    summary = TracebackException.from_exception(error)
    pending = [summary]
    while pending:
        each = pending.pop()
        each.stack[:] = filter(_is_users, each.stack)
        pending += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])
    return "".join(summary.format())


def one_line_cause(error: BaseException, message: str | None = None) -> str:
    """The message, by default the error's own, after the user's line that led to it."""
    frames = list(filter(_is_users, extract_tb(error.__traceback__)))
    # A library, such as contextlib, may stand between the user's call and the error.
    for is_library in (_is_standard, lambda frame: "site-packages" in frame.filename):
        frames = [frame for frame in frames if not is_library(frame)] or frames
    place = f"{short_path(frames[-1].filename)}:{frames[-1].lineno}: " if frames else ""
    notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
    return f"{place}{message or error}{notes}"


def _is_users(frame: FrameSummary) -> bool:
    return not frame.filename.startswith(_HIDDEN)


def _is_standard(frame: FrameSummary) -> bool:
    path = Path(frame.filename)
    return path.is_relative_to(Path(os.__file__).parent) and "site-packages" not in path.parts
