"""The options that every command which runs something shares."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from npucore.cli.console import say
from npucore.contract.dump_config import DumpConfig, with_environment
from npucore.contract.options import CheckMode
from npucore.diagnostics.outputs import REPORT, Output, chosen_output, require_distinct
from npucore.support.errors import UsageError

if TYPE_CHECKING:
    from npucore.contract.hardware import Soc

Command = TypeVar("Command", bound=Callable[..., Any])

# Whether it can be read or written is for the code that opens it to say.
FILE = click.Path(readable=False)


def stacked(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for several options, which the help lists in this order."""

    def add_all(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_all


# Adds the parameters `soc` and `backend`; `chosen_soc` resolves them.
device_options = stacked(
    click.option(
        "--soc",
        metavar="NAME",
        help="A SoC's name, or a vendor platform .ini file. Overrides NPUCORE_SOC and the "
        "script's set_platform.",
    ),
    click.option("--backend", metavar="NAME", help="Use this backend's default SoC."),
)

check_option = click.option(
    "--check",
    type=click.Choice([mode.value for mode in CheckMode], case_sensitive=False),
    default=CheckMode.ERROR.value,
    show_default=True,
    help="error: a faulty launch finishes, then raises. warn: print and go on. "
    "off: skip the checks.",
)

ignore_option = click.option(
    "--ignore",
    metavar="KIND",
    multiple=True,
    help="Silence this kind of finding. Repeat it, or give a comma list.",
)

REPORT_OPTION = "--report"
report_option = click.option(
    REPORT_OPTION,
    metavar="FILE",
    type=FILE,
    help="Write the findings as JSON, however the run ends.",
)


def chosen_outputs(
    report: str | None,
    others: Mapping[str, Output],
    inputs: Iterable[str | None],
    dump: str | Path | None = None,
) -> dict[str, Output]:
    """The report and a command's other outputs, by their options. No two may name one file."""

    outputs = dict(others)
    if report is not None:
        outputs = {REPORT_OPTION: chosen_output(REPORT_OPTION, report, REPORT, inputs), **others}
    require_distinct([*outputs.items(), *([("--dump", dump)] if dump else [])])
    return outputs


def several_socs(soc: str | None, backend: str | None) -> list[str] | None:
    """The entries of `--soc`, if it is `all` or a list."""
    from npucore.platform.choices import ALL, split_list

    if soc is not None and backend is not None:
        raise UsageError("give either --soc or --backend, not both")
    entries = [] if soc is None else split_list(soc, Path())
    return entries if len(entries) > 1 or ALL in map(str.casefold, entries) else None


def chosen_soc(soc: str | None, backend: str | None) -> "Soc | None":
    """The SoC that the options ask for, or None to leave it to the environment and the script."""
    from npucore.device.scopes import SOC_VARIABLE
    from npucore.platform.catalog import backend_default_soc, find_soc

    if several_socs(soc, backend):
        raise UsageError(f"--soc {soc}: only `npucore run` takes several SoCs; name one")
    if soc is not None:
        return find_soc(soc.strip(", "))
    if backend is not None:
        return backend_default_soc(backend)
    if name := os.environ.get(SOC_VARIABLE, "").strip():
        try:
            find_soc(name)  # The device reads it too; a bad name is better refused now.
        except UsageError as error:
            raise UsageError(f"{SOC_VARIABLE}: {error}", error.status) from error
    return None


# Adds the parameters `dump` and `acl_config`; `chosen_dump` resolves them.
dump_options = stacked(
    click.option(
        "--dump",
        metavar="DIR",
        type=FILE,
        help="Dump the inputs and outputs of every kernel and node into this folder.",
    ),
    click.option("--acl-config", metavar="FILE", type=FILE, help="Dump as this acl.json says."),
)


def chosen_dump(dump: str | None, acl_config: str | None) -> DumpConfig | None:
    """The dumps that the options and the environment ask for, refused now if they cannot work."""
    if dump is not None and acl_config is not None:
        raise UsageError("give either --dump or --acl-config, not both")
    config = None
    if dump is not None:
        config = DumpConfig.everything(dump)
        _require_folder(dump)
    elif acl_config is not None:
        config, warned = read_and_warn(acl_config)
        if not (config.is_on or warned):
            say(
                f"warning: {acl_config} switches no dump on; that takes dump_list, "
                "dump_op_switch, dump_debug or dump_scene"
            )
    return with_environment(config)


def read_and_warn(path: str | Path) -> tuple[DumpConfig, bool]:
    """An acl.json's dumps, and whether a part of it that has no effect was named."""
    from npucore.dump import read_acl_config

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        config = read_acl_config(path)
    for warning in caught:
        say(f"warning: {warning.message}")
    return config, bool(caught)


def _require_folder(folder: str) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise UsageError(f"--dump needs a folder, and {folder} is a file") from None
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise UsageError(f"cannot dump into {folder}: it is read-only")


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
) -> dict[str, Output]:
    """The files that the options ask for, refused now if one cannot work or would cost a file."""

    outputs = {}
    if trace is not None:
        from npucore.profile.outputs import TRACE

        outputs["--trace"] = chosen_output("--trace", trace, TRACE, inputs)
    if plot is not None:
        from npucore.diagnostics.pictures import PLOT, plot_format

        outputs["--plot"] = chosen_output("--plot", plot, PLOT, inputs)
        plot_format(plot)
    return outputs


def profiling(
    outputs: Mapping[str, Output], summary: bool, is_whole: Callable[[], bool] = lambda: True
) -> AbstractContextManager[None]:
    """Time the block's launches and graph runs, and hand them out however it ends."""
    trace, plot = outputs.get("--trace"), outputs.get("--plot")
    if not (trace or plot or summary):
        return nullcontext()
    from npucore.profile.outputs import recorded

    return recorded(trace, plot, summary=summary, is_whole=is_whole)
