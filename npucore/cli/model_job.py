"""The options that the `model` commands share, and what they come to."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import click

from npucore.cli.console import progress_bar, say
from npucore.cli.options import (
    FILE,
    chosen_outputs,
    chosen_soc,
    device_options,
    report_option,
    stacked,
)
from npucore.contract.hardware import SATURATION_NAMES
from npucore.contract.options import Options
from npucore.diagnostics.outputs import Output, require_distinct
from npucore.support.errors import UsageError

if TYPE_CHECKING:
    from npucore.cli.recording import Recording
    from npucore.graph import Graph, Precision
    from npucore.graph.files import Sources

Result = TypeVar("Result")

# Adds the parameters that `Job` takes.
job_options = stacked(
    click.argument("model", type=FILE, required=False),
    click.option(
        "--inputs",
        "--input",
        metavar="PATH",
        type=FILE,
        multiple=True,
        help="An .npz file; an .npy or raw .bin file for each input, as A,B or as NAME=FILE; or a "
        "folder of samples. Without it, the inputs are random.",
    ),
    click.option(
        "--seed",
        metavar="N",
        type=click.IntRange(min=0),
        default=0,
        help="Seeds the random inputs and the model's random nodes.  [default: 0]",
    ),
    click.option(
        "--tolerance",
        metavar="X",
        type=float,
        help="The relative error that an output may have.  [default: 0.01]",
    ),
    click.option(
        "--dim",
        metavar="NAME=SIZE",
        multiple=True,
        help="Sizes a dynamic dimension of the random inputs. Repeat it, or give a comma list.",
    ),
    click.option(
        "--precision",
        metavar="MODE",
        help="A precision mode, such as force_fp16, allow_mix_precision or origin. The default "
        "is the SoC's for inference.",
    ),
    click.option("--keep-dtype", metavar="FILE", type=FILE, help="Nodes that keep their type."),
    click.option("--mix-list", metavar="FILE", type=FILE, help="A modify_mixlist JSON file."),
    click.option("--hf32/--no-hf32", default=None, help="HF32 for Conv and MatMul, or neither."),
    click.option(
        "--saturation",
        type=click.Choice(list(SATURATION_NAMES), case_sensitive=False),
        help="What an overflow gives. The default is the SoC's.",
    ),
    click.option("--signature", metavar="NAME", help="The signature of a SavedModel to run."),
    device_options,
    report_option,
)


@dataclass(frozen=True, kw_only=True)
class Job:
    """A model, its inputs and its arithmetic, as the command line names them."""

    model: str
    inputs: tuple[str, ...]
    seed: int
    tolerance: float | None
    dim: tuple[str, ...]
    precision: str | None
    keep_dtype: str | None
    mix_list: str | None
    hf32: bool | None
    saturation: str | None
    soc: str | None
    backend: str | None
    report: str | None
    signature: str | None
    # ATC's flags that have no option of ours.
    atc: Mapping[str, Any]

    @property
    def limit(self) -> float:
        """The tolerance."""
        from npucore.graph.porting import checked_tolerance

        return checked_tolerance(self.tolerance)

    def is_om_name(self, output: str, suffixes: tuple[str, ...]) -> bool:
        """Whether `--output` is ATC's. No ATC command line is without `--framework`."""
        name = output.lower()
        is_ours = not name or name.endswith((*suffixes, "/", os.sep)) or name.startswith("/dev/")
        return name.endswith(".om") or ("framework" in self.atc and not is_ours)

    def sources(self, *others: str | None) -> "Sources":
        from npucore.graph.files import Sources

        return Sources(self.model, self.inputs, self.keep_dtype, self.mix_list, self.soc, *others)

    @contextmanager
    def started(
        self,
        options: Options,
        outputs: Mapping[str, Output],
        sources: "Sources",
        later: str | None = None,
    ) -> Iterator["Recording"]:
        """Add the report to `outputs`, which go by their options, then set up the device.

        `later` is an `--output` that can be looked at only once the samples are known.
        """
        from npucore.cli.recording import record
        from npucore.device import current_device

        soc = chosen_soc(self.soc, self.backend)
        dump = options.dump.path if options.dump else None
        outputs = chosen_outputs(self.report, outputs, sources, dump)
        if later:
            require_distinct([*outputs.items(), ("--output", later)])
        with record(soc, options, outputs) as recording, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            if self.saturation is not None:
                current_device().saturation_mode = SATURATION_NAMES[self.saturation]
            yield recording
            recording.finished = True

    def arithmetic(self) -> "Precision":
        from npucore.graph.porting import precision_as_atc

        return precision_as_atc(self.precision, self.keep_dtype, self.mix_list, self.hf32, self.atc)

    def load(self) -> tuple["Graph", Mapping[str, dict[str, Any]]]:
        """The graph, and the feeds of each sample by its name. A lone one has an empty name."""
        from npucore.graph.porting import file_samples, load_as_atc, random_samples

        if self.inputs and self.dim:
            raise UsageError(
                "--dim is for random inputs; leave it or --inputs out. --input_shape sizes raw data"
            )
        dims, tell = _dimensions(self.dim), cache(say)
        graph, shapes = load_as_atc(self.model, self.atc, self.signature, tell)
        if self.inputs:
            return graph, file_samples(graph, shapes, self.inputs, tell)
        return graph, random_samples(graph, shapes, self.seed, dims, tell)

    def judged_by(self, judge: Callable[..., Result]) -> Result:
        """Call `check` or `tune` on the model, with a progress bar."""
        from npucore.graph import Samples

        precision, (graph, feeds) = self.arithmetic(), self.load()
        with progress_bar("Compiling") as bar:
            samples, limit = Samples(feeds), self.limit
            return judge(graph, samples, precision, tolerance=limit, seed=self.seed, progress=bar)


def _dimensions(given: tuple[str, ...]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for entry in filter(None, map(str.strip, ",".join(given).split(","))):
        name, _, size = (part.strip() for part in entry.rpartition("="))
        if not name or not size.isdecimal() or len(size) > 18:
            raise UsageError(f"--dim takes NAME=SIZE, such as batch=8, not {entry[:80]!r}")
        if sizes.setdefault(name, int(size)) != int(size):
            raise UsageError(f"--dim gives {name} two sizes")
    return sizes
