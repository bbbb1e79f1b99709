"""`Profile`: what `--trace`, `--plot` and `--profile` do, for a block of Python."""

import warnings
from contextlib import ExitStack
from typing import Self

from npucore.profile._active import collecting
from npucore.profile._collector import Collector
from npucore.profile._plot import draw
from npucore.profile._summary import summarize
from npucore.profile._trace import write_trace
from npucore.support.errors import UsageError
from npucore.support.files import PathName


class Profile:
    """Estimates the time of each launch and graph run inside its `with` block, on any thread.

    Entering it again adds to what it holds. What it cannot time gives a `RuntimeWarning`.
    """

    def __init__(self) -> None:
        self._collector = Collector()
        self._entered: ExitStack | None = None

    def __enter__(self) -> Self:
        if self._entered is not None:
            raise UsageError("this Profile is collecting already; nest a second one instead")
        self._entered = ExitStack()
        self._entered.enter_context(collecting(self._collector))
        return self

    def __exit__(self, *exception: object) -> None:
        entered, self._entered = self._entered, None
        if entered is not None:
            entered.close()
        for note in self._collector.notes:
            warnings.warn(note, RuntimeWarning, stacklevel=2)

    @property
    def microseconds(self) -> float:
        """The estimated time of all launches and runs, one after another."""
        return sum(totals.duration for totals in list(self._collector.totals.values()))

    def summary(self) -> str:
        """The text that `--profile` prints."""
        return summarize(self._collector)

    def write_trace(self, path: PathName) -> None:
        """Write Chrome trace JSON, which Perfetto opens."""
        write_trace(self._collector, path)

    def plot(self, path: PathName) -> None:
        """Draw the timeline as .png, .svg or .pdf. Needs matplotlib."""
        draw(self._collector, path)
