"""Standard error for remarks and findings: coloured on a terminal, plain anywhere else."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from npucore.contract.findings import Finding, Severity
from npucore.diagnostics.report import Line, Role, finding_lines, printable

STYLES: dict[Role, str] = {
    "error": "bold red",
    "warning": "bold yellow",
    "message": "bold",
    "margin": "blue",
    "path": "underline",
    "remark": "cyan",
    "hint": "bold green",
}


class Console:
    def __init__(self, stream: TextIO) -> None:
        self._own_stream = stream
        # The same in all processes that write to one stream.
        self.identity = _identity(stream)

    @property
    def _stream(self) -> TextIO:
        """A daemon closes every descriptor, and the number of ours may then be its own file's."""
        is_ours = _identity(self._own_stream) == self.identity
        return self._own_stream if is_ours else sys.stderr or io.StringIO()

    def finding(self, finding: Finding) -> None:
        self._write([*finding_lines(finding), []])

    def problem(self, message: str) -> None:
        self._write([[("error", "npucore: "), ("plain", printable(message))]])

    def traceback(self, text: str) -> None:
        """Print a traceback as Python would, in the script's own words."""
        self._write([[("plain", line)] for line in text.splitlines()])

    def summary(self, findings: Iterable[Finding], silenced: int = 0) -> None:
        """Count the findings. A clean run prints nothing."""
        severities = [finding.severity for finding in findings]
        counts = [
            f"{count} {severity}{'s' * (count > 1)}"
            for severity in Severity
            if (count := severities.count(severity))
        ]
        if silenced:
            counts.append(f"{silenced} silenced")
        if counts:
            level: Role = "error" if Severity.ERROR in severities else "warning"
            self._write([[(level, f"npucore: {', '.join(counts)}")]])

    def _write(self, lines: list[Line]) -> None:
        # What the script printed comes first. A stream that is gone must not cost the report.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError, AttributeError):
                stream.flush()
        with suppress(OSError, ValueError):
            if self._stream.isatty():
                self._write_styled(lines)
            else:
                self._stream.writelines("".join(text for _, text in line) + "\n" for line in lines)
            self._stream.flush()

    def _write_styled(self, lines: list[Line]) -> None:
        from rich.console import Console as RichConsole
        from rich.text import Text

        terminal = RichConsole(file=self._stream, soft_wrap=True)
        for line in lines:
            terminal.print(Text.assemble(*((text, STYLES.get(role, "")) for role, text in line)))


def _identity(stream: TextIO) -> list[int] | None:
    try:
        status = os.fstat(stream.fileno())
    except (OSError, ValueError):
        return None
    return [status.st_dev, status.st_ino]


@contextmanager
def open_console() -> Iterator[Console]:
    """Standard error as it is now, even if a script (pytest, for one) later redirects it."""
    try:
        descriptor = os.dup(sys.stderr.fileno())
    except (OSError, ValueError, AttributeError):  # it is no file, or was closed at the start
        descriptor = None
    if descriptor is None:
        yield Console(sys.stderr or io.StringIO())
        return
    stream = os.fdopen(descriptor, "w", -1, sys.stderr.encoding, "backslashreplace", closefd=False)
    console = Console(stream)
    try:
        yield console
    finally:
        is_ours = _identity(stream) == console.identity
        with suppress(OSError):
            stream.close()
        if is_ours:
            os.close(descriptor)
