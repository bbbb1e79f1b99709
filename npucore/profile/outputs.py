"""A command's trace, picture and summary."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TextIO

from npucore.diagnostics.outputs import FileKind
from npucore.diagnostics.report import printable
from npucore.profile._active import collectors
from npucore.profile._collector import Collector
from npucore.profile._plot import draw
from npucore.profile._summary import NOTHING, summarize
from npucore.profile._trace import TraceFile
from npucore.support.files import PathName

_ENDS_BYTES = 1 << 16


def _is_trace(file: BinaryIO) -> bool:
    """Other tools write this format too. Ours names its maker at the end, perhaps reformatted."""
    start = file.read(_ENDS_BYTES)
    file.seek(max(0, file.seek(0, os.SEEK_END) - _ENDS_BYTES))
    ends = b"".join((start + file.read()).split())
    return ends.startswith(b"{") and b'"traceEvents":[' in ends and b'"generator":"npucore"' in ends


TRACE = FileKind("an npucore trace", _is_trace, has_checkpoints=True)


@contextmanager
def recorded(
    trace: PathName | None, plot: PathName | None, *, summary: bool, is_whole: Callable[[], bool]
) -> Iterator[None]:
    """Collect while the block runs, then write each output, even if the block or another fails."""
    collector = Collector(keeps_slices=trace is not None or plot is not None)
    process, stream = os.getpid(), sys.stderr  # a script may fork, or replace the stream
    file = None if trace is None else TraceFile(collector, trace)
    collectors.append(collector)
    try:
        yield
    finally:
        collectors.remove(collector)
        if os.getpid() == process:
            with ExitStack() as outputs:
                if plot is not None:
                    outputs.callback(draw, collector, plot)
                outputs.callback(_tell, collector, stream, summary=summary)
                if file is not None:
                    outputs.callback(file.finish, is_whole=is_whole())


def _tell(collector: Collector, stream: TextIO | None, *, summary: bool) -> None:
    notes = collector.notes or ([] if collector.totals else [NOTHING])
    lines = [summarize(collector)] if summary and collector.totals else []
    lines += [f"npucore: warning: {printable(note)}" for note in notes]
    with suppress(OSError, ValueError, AttributeError):  # closed, or never there
        sys.stdout.flush()
    if stream is not None:
        with suppress(OSError, ValueError):
            stream.writelines(f"{line}\n" for line in lines)
            stream.flush()
