"""Each thread's pending error and warning messages, and the wording that they share."""

import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from npucore.support.errors import NpuError, UsageError

MAX_MESSAGES = 100
MAX_NAMES_SHOWN = 10
_OUR_FRAMES = ("npucore.", "contextlib")


class GraphWarning(UserWarning):
    """The runtime or a session went on, but perhaps not as its caller meant."""


class _Pending(threading.local):
    def __init__(self) -> None:
        self.errors: deque[str] = deque(maxlen=MAX_MESSAGES)
        self.warnings: deque[str] = deque(maxlen=MAX_MESSAGES)


_pending = _Pending()


def get_error_message() -> str:
    """Return and clear the errors of this thread's runtime and session calls, oldest first."""
    return _take(_pending.errors)


def get_warning_message() -> str:
    """Return and clear the warnings of this thread's runtime and session calls, oldest first."""
    return _take(_pending.warnings)


def note_error(error: BaseException) -> None:
    """Keep an error's text. One that passes through nested calls counts once."""
    if not _pending.errors or _pending.errors[-1] != str(error):
        _pending.errors.append(str(error))


@contextmanager
def noting_errors() -> Iterator[None]:
    """Keep the text of an `NpuError` on its way out. Also a decorator."""
    try:
        yield
    except NpuError as error:
        note_error(error)
        raise


def warn(message: str, category: type[Warning] = GraphWarning) -> None:
    """Keep a warning's text, and show it at the line that called npucore."""
    _pending.warnings.append(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OUR_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _take(messages: deque[str]) -> str:
    text = "\n".join(messages)
    messages.clear()
    return text


def some_names(names: Sequence[str]) -> str:
    """The first few names, for a message, and a count of the rest."""
    shown = ", ".join(repr(name[:200]) for name in names[:MAX_NAMES_SHOWN])
    rest = len(names) - MAX_NAMES_SHOWN
    return f"{shown} and {rest} more" if rest > 0 else shown


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Start the message of a `UsageError` with its subject."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{subject}: {error}") from None
