"""`npucore model`."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import click

from npucore.cli.atc import AtcCommand
from npucore.cli.console import progress_bar, say
from npucore.cli.model_job import Job, job_options
from npucore.cli.model_results import achieved, listing, missed, print_errors
from npucore.cli.options import (
    FILE,
    chosen_dump,
    dump_options,
    ignore_option,
    profile_options,
    profile_outputs,
    profiling,
)
from npucore.contract.options import CheckMode, Options, known_kinds
from npucore.diagnostics.outputs import chosen_output
from npucore.support.files import make_folder


@click.group("model")
def command() -> None:
    """Run a model as a chip would, find what makes its outputs wrong, and fix it."""


@command.command("run", cls=AtcCommand)
@job_options
@click.option(
    "--output",
    metavar="PATH",
    type=FILE,
    help="Write the outputs as an .npz file, or into a folder with one for each sample.",
)
@click.option(
    "--check",
    type=click.Choice([mode.value for mode in CheckMode], case_sensitive=False),
    default=CheckMode.ERROR.value,
    help="off: do not look for overflows. The run finishes in every mode.",
)
@ignore_option
@dump_options
@profile_options
def run_command(
    *,
    output: str | None,
    check: str,
    ignore: tuple[str, ...],
    dump: str | None,
    acl_config: str | None,
    trace: str | None,
    plot: str | None,
    profile: bool,
    **given: Any,
) -> None:
    """Run MODEL with the chip's arithmetic.

    A step that overflows, or gives Inf, NaN or a saturated value, is compared with float32. An
    output beyond the tolerance then gives exit status 3, and is still written. An overflow that
    harms no output is a warning. Only `check` finds an error that has no such sign.
    """
    from npucore.device import current_device
    from npucore.graph.batch import SampleJournal, run_samples
    from npucore.graph.files import saving

    job = Job(**given)
    if output is not None and job.is_om_name(output, (".npz",)):
        say(
            f"--output={output} names ATC's .om file, which is not built; to save the outputs, "
            "add --output FILE.npz or --output FOLDER/"
        )
        output = None
    sources = job.sources(acl_config)
    files = profile_outputs(trace, plot, sources)
    # An overflow must not raise, or the outputs would be lost.
    mode = CheckMode.OFF if check == CheckMode.OFF else CheckMode.WARN
    options = Options(check=mode, ignore=known_kinds(ignore), dump=chosen_dump(dump, acl_config))
    with job.started(options, files, sources, output) as recording:
        precision, limit = job.arithmetic(), job.limit
        graph, samples = job.load()
        if output is None:
            sink = listing()
        else:
            sink = saving(output, samples, sources, recording.outputs, say)
        found, done = SampleJournal(), count(1)  # the findings are printed once the bar has gone
        with profiling(recording.outputs, profile), sink as write:
            try:
                with progress_bar("Running") as progress:

                    def take(sample: str, outputs: Mapping[str, Any]) -> None:
                        write(sample, outputs)
                        progress("Running", next(done), len(samples))

                    run_samples(graph, samples, precision, limit, job.seed, found, take)
            finally:
                named = (map(found.named, each) for each in (found.findings, found.silenced))
                recording.journal.record(current_device().soc.name, *named)


@command.command("check", cls=AtcCommand)
@job_options
@click.option(
    "--top",
    metavar="N",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    help="How many nodes the table shows; 0 for all.",
)
@click.option("--plot", metavar="FILE", type=FILE, help="Draw the error, as .png, .svg or .pdf.")
@ignore_option
def check_command(*, top: int, plot: str | None, ignore: tuple[str, ...], **given: Any) -> None:
    """Compare MODEL's outputs with float32's.

    An output beyond the tolerance, of another shape, or with Inf or NaN gives exit status 3, and
    names the first node to blame. An overflow that harms no output is a warning.
    """
    from npucore.graph import check

    job, ignored = Job(**given), known_kinds(ignore)
    sources = job.sources()
    files = profile_outputs(None, plot, sources)
    with job.started(Options(ignore=ignored), files, sources) as recording:
        result = job.judged_by(check)
        try:
            print_errors(result, top)
        finally:  # a closed pipe must not cost the findings
            recording.journal.record(
                result.soc,
                [finding for finding in result.findings if finding.kind not in ignored],
                [finding for finding in result.findings if finding.kind in ignored],
            )
        if plot is not None:
            result.plot(recording.outputs["--plot"])


@command.command("tune", cls=AtcCommand)
@job_options
@click.option("--output", metavar="FILE", type=FILE, required=True, help="Write the list here.")
def tune_command(*, output: str, **given: Any) -> None:
    """Find few nodes of MODEL to keep in float32, as a list for --keep-dtype or for ATC.

    With the list, every output of every sample is within the tolerance. If no list achieves that,
    nothing is written and the exit status is 3.
    """
    from npucore.device import current_device
    from npucore.graph import tune
    from npucore.graph.files import keep_list_kind

    job = Job(**given)
    if job.is_om_name(output, (".cfg", ".conf", ".txt", ".list")):
        named, output = output, f"{output.removesuffix('.om')}_keep_dtype.cfg"
        say(f"--output={named} names ATC's .om file, which is not built; the list is {output}")
        make_folder(Path(output).parent)  # as ATC does
    sources = job.sources()
    file = chosen_output("--output", output, keep_list_kind(job.model), sources)
    with job.started(Options(), {"--output": file}, sources) as recording:
        soc = current_device().soc.name
        result = job.judged_by(tune)
        recording.journal.record(soc, [] if result.met else [missed(result, soc)])
        if result.met:
            result.keep.write(recording.outputs["--output"])
            say(f"wrote {output}: {achieved(result)}")
