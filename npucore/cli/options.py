"""The options that every command which runs something shares."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from npucore.contract.options import CheckMode
from npucore.support.errors import UsageError

if TYPE_CHECKING:
    from npucore.contract.hardware import Soc
    from npucore.diagnostics.outputs import Output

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

report_option = click.option(
    "--report",
    metavar="FILE",
    type=FILE,
    help="Write the findings as JSON, however the run ends.",
)


def chosen_outputs(
    report: str | None,
    others: Mapping[str, "Output"],
    inputs: Iterable[str | None],
    dump: str | Path | None = None,
) -> dict[str, "Output"]:
    """The report and a command's other outputs, by their options. No two may name one file."""
    from npucore.diagnostics.outputs import REPORT, chosen_output, require_distinct

    first = (
        {} if report is None else {"--report": chosen_output("--report", report, REPORT, inputs)}
    )
    outputs = {**first, **others}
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
