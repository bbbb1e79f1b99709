"""Exception-dump callbacks: who is asked, and which of their answers count."""

import re
import threading
from collections.abc import Iterable
from typing import Any

from npucore.contract.dump import (
    MAX_NAME_BYTES,
    ExceptionCallback,
    ExceptionDumpInfo,
    ExceptionDumpMode,
    KernelFault,
)
from npucore.dump._sinks import only_logged
from npucore.support.errors import UsageError

_FORBIDDEN = re.compile(r"[/\\\x00-\x1f\x7f]|\.\.")
_registered: list[ExceptionCallback] = []
_lock = threading.Lock()


def register_exception_callback(callback: ExceptionCallback) -> ExceptionCallback:
    """Call `callback(fault)` before each args-exception dump. Registering twice does nothing."""
    if not callable(callback):
        raise UsageError(f"an exception callback must be a function, not {callback!r}")
    with _lock:
        if callback not in _registered:
            _registered.append(callback)
    return callback


def unregister_exception_callback(callback: ExceptionCallback) -> None:
    """Stop calling `callback`, if it was registered."""
    with _lock:
        if callback in _registered:
            _registered.remove(callback)


def consult(
    fault: KernelFault, of_plugins: Iterable[ExceptionCallback]
) -> tuple[ExceptionDumpMode, list[ExceptionDumpInfo]]:
    """The highest mode among the sound answers, and all of their sound records."""
    callbacks = [*of_plugins, *_registered]
    highest, kept = ExceptionDumpMode.NONE, []
    for place, callback in enumerate(callbacks):
        if callback in callbacks[:place]:
            continue
        who = f"exception callback {getattr(callback, '__name__', type(callback).__name__)}"
        with only_logged(f"{who} is ignored"):
            mode, records = _checked(callback(fault), slots=max(1, len(fault.cores)))
            highest = max(highest, mode)
            for record in records:
                with only_logged(f"a record of {who} is dropped"):
                    _check_name(record.kernel_name)
                    _check_name(record.display_name)
                    kept.append(record)
    return highest, kept


def _checked(answer: Any, slots: int) -> tuple[ExceptionDumpMode, list[ExceptionDumpInfo]]:
    match answer:
        case None:
            return ExceptionDumpMode.NONE, []
        case (mode, [*records]) if all(isinstance(each, ExceptionDumpInfo) for each in records):
            if mode not in list(ExceptionDumpMode):
                raise UsageError(f"{mode!r} is no ExceptionDumpMode")
            if len(records) > slots or (not records and mode != ExceptionDumpMode.NONE):
                raise UsageError(f"it gave {len(records)} records, and may give 1 to {slots}")
            return ExceptionDumpMode(mode), records
    raise UsageError("it must return None, or a mode and a list of ExceptionDumpInfo")


def _check_name(name: str) -> None:
    if len(name.encode()) >= MAX_NAME_BYTES:
        raise UsageError(f"a name must be shorter than {MAX_NAME_BYTES} bytes")
    if _FORBIDDEN.search(name):
        raise UsageError(f"the name {name!r} has a slash, two dots or a control character")
