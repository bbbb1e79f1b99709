"""A command's trace, picture and summary."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

from npucore.diagnostics.outputs import Output, chosen_output
from npucore.diagnostics.report import printable
from npucore.profile._active import collecting
from npucore.profile._checkpoints import TraceFile
from npucore.profile._collector import Collector
from npucore.profile._plot import draw
from npucore.profile._summary import NOTHING, summarize
from npucore.profile._trace import TRACE
from npucore.support.files import PathName


def trace_output(name: PathName, inputs: Iterable[PathName | None]) -> Output:
    """The file that `--trace` asks for."""
    return chosen_output("--trace", name, TRACE, inputs)


@contextmanager
def recorded(
    trace: PathName | None, plot: PathName | None, *, summary: bool, is_whole: Callable[[], bool]
) -> Iterator[None]:
    """Collect while the block runs, then write each output, even if the block or another fails."""
    collector = Collector(keeps_slices=trace is not None or plot is not None)
    process, stream = os.getpid(), sys.stderr  # a script may fork, or replace the stream
    file = None if trace is None else TraceFile(collector, trace)
    try:
        with collecting(collector):
            yield
    finally:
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
