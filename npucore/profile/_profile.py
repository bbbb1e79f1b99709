"""`Profile`: what `--trace`, `--plot` and `--profile` do, for a block of Python."""

import warnings
from typing import Self

from npucore.profile._active import collectors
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

    def __enter__(self) -> Self:
        if self._collector in collectors:
            raise UsageError("this Profile is collecting already; nest a second one instead")
        collectors.append(self._collector)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._collector in collectors:
            collectors.remove(self._collector)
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
