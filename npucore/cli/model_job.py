"""The options that the `model` commands share, and what they come to."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from npucore.cli.console import say
from npucore.cli.model_files import Sources
from npucore.cli.options import (
    FILE,
    chosen_outputs,
    chosen_soc,
    device_options,
    report_option,
    stacked,
)
from npucore.contract.errors import UsageError
from npucore.contract.hardware import SaturationMode
from npucore.contract.options import Options

if TYPE_CHECKING:
    from npucore.cli.recording import Recording
    from npucore.contract.outputs import Output
    from npucore.graph import Graph, Precision

_SATURATION = {"saturate": SaturationMode.SATURATE, "inf-nan": SaturationMode.INF_NAN}

# Adds the parameters that `Job` takes.
job_options = stacked(
    click.argument("model", type=FILE),
    click.option(
        "--inputs",
        metavar="FILE",
        type=FILE,
        help="An .npz file with an array for each input. Without it, the inputs are random.",
    ),
    click.option("--seed", metavar="N", type=int, help="Seeds the random inputs.  [default: 0]"),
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
        type=click.Choice(list(_SATURATION), case_sensitive=False),
        help="What an overflow gives. The default is the SoC's.",
    ),
    device_options,
    report_option,
)


@dataclass(frozen=True, kw_only=True)
class Job:
    """A model, its inputs and its arithmetic, as the command line names them."""

    model: str
    inputs: str | None
    seed: int | None
    dim: tuple[str, ...]
    precision: str | None
    keep_dtype: str | None
    mix_list: str | None
    hf32: bool | None
    saturation: str | None
    soc: str | None
    backend: str | None
    report: str | None

    def sources(self, *others: str | None) -> Sources:
        return Sources(self.model, self.inputs, self.keep_dtype, self.mix_list, self.soc, *others)

    @contextmanager
    def started(
        self, options: Options, outputs: Mapping[str, "Output"], sources: Sources
    ) -> Iterator["Recording"]:
        """Add the report to `outputs`, which go by their options, then set up the device."""
        from npucore.cli.recording import record
        from npucore.device import current_device

        soc = chosen_soc(self.soc, self.backend)
        dump = options.dump.path if options.dump else None
        outputs = chosen_outputs(self.report, outputs, sources, dump)
        with record(soc, options, outputs) as recording, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            if self.saturation is not None:
                current_device().saturation_mode = _SATURATION[self.saturation]
            yield recording
            recording.finished = True

    def arithmetic(self) -> "Precision":
        from npucore.device import current_device
        from npucore.graph import KeepList, MixList, Precision
        from npucore.graph._engine import resolve_mode

        precision = Precision(
            self.precision,
            keep=() if self.keep_dtype is None else KeepList.read(self.keep_dtype),
            mix_list=None if self.mix_list is None else MixList.read(self.mix_list),
            hf32=self.hf32,
        )
        mode = resolve_mode(precision, current_device())
        if self.mix_list is not None and "mix" not in mode:
            raise UsageError(f"--mix-list needs a mixed-precision mode, and {mode} is none")
        return precision

    def load(self) -> tuple["Graph", dict[str, Any]]:
        from npucore.cli.model_arrays import read_arrays
        from npucore.graph import Graph

        if self.inputs is not None and (self.dim or self.seed is not None):
            raise UsageError("--seed and --dim are for random inputs; leave them or --inputs out")
        dims = _dimensions(self.dim)
        arrays = None if self.inputs is None else read_arrays(self.inputs)
        graph = Graph.load(self.model)
        if arrays is not None:
            try:
                return graph, graph.check_feeds(arrays)
            except UsageError as error:
                raise UsageError(f"{self.inputs}: {error}") from None
        feeds = graph.random_feeds(self.seed or 0, dims)
        if feeds:
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in feeds.items())
            say(f"no --inputs, so using random ones with seed {self.seed or 0}: {shapes}")
        return graph, feeds


def _dimensions(given: tuple[str, ...]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for entry in filter(None, map(str.strip, ",".join(given).split(","))):
        name, _, size = (part.strip() for part in entry.rpartition("="))
        if not name or not size.isdecimal() or len(size) > 18:
            raise UsageError(f"--dim takes NAME=SIZE, such as batch=8, not {entry[:80]!r}")
        if sizes.setdefault(name, int(size)) != int(size):
            raise UsageError(f"--dim gives {name} two sizes")
    return sizes
