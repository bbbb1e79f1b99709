"""`--trace`, `--plot` and `--profile`, which ask for a timeline."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import click

from npucore.cli.options import FILE, stacked

if TYPE_CHECKING:
    from npucore.diagnostics.outputs import Output

# Adds the parameters `trace`, `plot` and `profile`.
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


def profile_outputs(
    trace: str | None, plot: str | None, inputs: Iterable[str | None]
) -> dict[str, "Output"]:
    """The files that the options ask for, refused now if one cannot work or would cost a file."""
    from npucore.diagnostics.outputs import chosen_output

    outputs = {}
    if trace is not None:
        from npucore.profile.outputs import trace_output

        outputs["--trace"] = trace_output(trace, inputs)
    if plot is not None:
        from npucore.diagnostics.pictures import PLOT, plot_format

        outputs["--plot"] = chosen_output("--plot", plot, PLOT, inputs)
        plot_format(plot)
    return outputs


def profiling(
    outputs: Mapping[str, "Output"], summary: bool, is_whole: Callable[[], bool] = lambda: True
) -> AbstractContextManager[None]:
    """Time the block's launches and graph runs, and hand them out however it ends."""
    trace, plot = outputs.get("--trace"), outputs.get("--plot")
    if not (trace or plot or summary):
        return nullcontext()
    from npucore.profile.outputs import recorded

    return recorded(trace, plot, summary=summary, is_whole=is_whole)
