"""A command's exit status, and the failures of the host that any command can meet."""

import errno
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from npucore.cli.console import say
from npucore.support.errors import NpuError

EXCEPTION_STATUS = 1
USAGE_STATUS = 2
FINDINGS_STATUS = 3
# As the `timeout` command has it.
TIMEOUT_STATUS = 124
INTERRUPT_STATUS = 130

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
# The loader, the interpreter's threads and C++ tell of a lack of memory only in words.
_NO_MEMORY = (
    "failed to map segment",
    "cannot map zero-fill",
    "Cannot allocate memory",
    "can't start new thread",
    "bad_alloc",
    "Failed to allocate memory",
)

_verdicts: list[Callable[[], object]] = []


def fail_if(has_errors: Callable[[], object]) -> None:
    """End this command with status 3 if that holds then, whatever else has gone wrong."""
    _verdicts.append(has_errors)


def final_status(command: Callable[[], object]) -> int | str | None:
    """Run a command, say in one line why it failed, and return what `sys.exit` takes."""
    _verdicts.clear()
    status: int | str | None = 0
    try:
        command()
    except SystemExit as request:
        status = request.code
    except BaseException as error:
        status = explain(error)
    for stream in (sys.stdout, sys.__stdout__, sys.stderr, sys.__stderr__):
        try:
            with suppress(AttributeError, ValueError):  # gone, or closed by the script
                stream.flush()  # type: ignore[union-attr]
        except OSError as error:
            status = status or explain(error)
            # Python would try again as it exits, and then give a status of its own.
            with suppress(OSError, AttributeError):
                stream.close()  # type: ignore[union-attr]
    return FINDINGS_STATUS if any(has_errors() for has_errors in _verdicts) else status


def explain(error: BaseException) -> int:
    """Say what ended a command, and return the exit status for that."""
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPT_STATUS
    if isinstance(error, BrokenPipeError):  # the reader has seen enough
        return EXCEPTION_STATUS
    if isinstance(error, NpuError):
        say(str(error))
    elif cause := shortage(error):
        say(cause)
    elif isinstance(error, OSError):
        say(": ".join(str(part) for part in (error.filename, error.strerror or error) if part))
    else:
        with suppress(OSError, ValueError):
            traceback.print_exception(error)
        return EXCEPTION_STATUS
    return USAGE_STATUS


def shortage(error: BaseException | None) -> str | None:
    """What the host has run out of, if that is the error or its cause."""
    while error is not None:
        if isinstance(error, MemoryError):
            return ": ".join(filter(None, ["out of memory", str(error)]))
        # The interpreter can lack even the memory to make a `MemoryError`.
        if isinstance(error, SystemError) and re.search("without .*exception", str(error)):
            return f"Python has failed, probably for lack of memory: {error}"
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return f"cannot write {error.filename or 'the output'}: {error.strerror}"
        if isinstance(error, ImportError | OSError | RuntimeError):
            for line in str(error).splitlines():
                if any(words in line for words in _NO_MEMORY):
                    return f"out of memory: {line.strip().removeprefix('Original error was: ')}"
        error = error.__cause__
    return None
