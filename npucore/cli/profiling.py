"""`--trace`, `--plot` and `--profile`, which ask for a timeline."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import click

from npucore.cli.options import FILE, stacked
from npucore.contract.errors import UsageError

# Adds the parameters `trace`, `plot` and `profile`; `chosen_profiling` resolves them.
profile_options = stacked(
    click.option(
        "--trace",
        metavar="FILE",
        type=FILE,
        help="Write the estimated timeline as Chrome trace JSON, which Perfetto opens.",
    ),
    click.option(
        "--plot",
        metavar="FILE",
        type=FILE,
        help="Draw the estimated timeline, as .png, .svg or .pdf.",
    ),
    click.option(
        "--profile", is_flag=True, help="Print where the estimated time and the memory go."
    ),
)


@dataclass(frozen=True)
class Profiling:
    """What a command is to do with its timelines."""

    trace: Path | None = None
    plot: Path | None = None
    summary: bool = False

    @property
    def is_on(self) -> bool:
        return self != Profiling()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Time the block's launches and graph runs, and hand them out however it ends."""
        if not self.is_on:
            yield
            return
        from npucore.profile._outputs import recorded

        with recorded(self.trace, self.plot, summary=self.summary):
            yield


def chosen_profiling(
    trace: str | None,
    plot: str | None,
    profile: bool,
    inputs: Iterable[str | None] = (),
    report: Path | None = None,
) -> Profiling:
    """What the options ask for, refused now if it cannot work or would cost another file."""
    from npucore.cli.recording import output_path

    inputs = list(inputs)
    given = {"--trace": trace, "--plot": plot}
    paths = {
        option: output_path(option, path, inputs)
        for option, path in given.items()
        if path is not None
    }
    require_distinct(paths if report is None else {"--report": report, **paths})
    if plot is not None:
        from npucore.profile._pictures import plot_format

        plot_format(plot)
    return Profiling(paths.get("--trace"), paths.get("--plot"), profile)


def require_distinct(paths: Mapping[str, Path]) -> None:
    """Refuse two options that would write the same file."""
    from npucore.contract.files import is_stream

    for (first, one), (second, other) in combinations(paths.items(), 2):
        if one.resolve() == other.resolve() and not is_stream(one):
            raise UsageError(f"{first} and {second} name the same file")
