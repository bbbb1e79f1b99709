"""`npucore dump`."""

import math
from codecs import BOM_UTF8
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from npucore.cli.console import json_option, print_json, say
from npucore.cli.options import read_and_warn
from npucore.cli.status import USAGE_STATUS, fail_if
from npucore.diagnostics.outputs import FileKind, chosen_output, require_unread
from npucore.diagnostics.report import printable
from npucore.support.errors import UsageError

_TABLE = FileKind(
    "the table of a comparison",
    lambda file: file.read(64).removeprefix(BOM_UTF8).startswith(b"op_name,role,index,verdict,"),
)
_PATH = click.Path(path_type=Path)
_order_option = click.option(
    "--original-format",
    metavar="NAME",
    help="The axis order, such as NCHW, of tensors whose files leave it open.",
)


@click.group("dump")
def command() -> None:
    """Show, export and compare dump files, and validate an acl.json."""


@command.command()
@click.argument("file", type=_PATH)
@json_option
def show(file: Path, as_json: bool) -> None:
    """List what a dump, an error-detail core or a table of statistics holds."""
    from npucore.cli.dump_results import print_description
    from npucore.dump.describe import describe

    (print_json if as_json else print_description)(describe(file))


@command.command()
@click.argument("dumps", type=_PATH)
@click.option("--output", required=True, type=_PATH, metavar="DIR", help="Where the files go.")
@click.option("--stored", is_flag=True, help="Keep the stored layout and its padding.")
@_order_option
def export(dumps: Path, output: Path, stored: bool, original_format: str | None) -> None:
    """Save the tensors of a dump, or of a folder of them, as .npy files."""
    from npucore.dump import export
    from npucore.dump.describe import latest_run

    for path, note in export(dumps, output, stored=stored, original_format=original_format).items():
        click.echo(printable(str(path)))
        if note:
            say(f"{path.name}: {note}")
    if (run := latest_run(dumps)).earlier:
        latest = ", ".join(run.paths)
        say(f"all {run.earlier + 1} runs in {dumps} are exported; the latest is {latest}")


@command.command()
@click.argument("dumps", type=_PATH)
@click.argument("golden", type=_PATH)
@click.option("--output", type=_PATH, metavar="FILE", help="Write every metric as CSV.")
@click.option(
    "--tolerance",
    default=0.01,
    show_default=True,
    help="The relative distance that a float tensor may have.",
)
@click.option("--subset", is_flag=True, help="DUMPS may lack a part of the golden run.")
@_order_option
@json_option
@click.pass_context
def compare(
    context: click.Context,
    dumps: Path,
    golden: Path,
    output: Path | None,
    tolerance: float,
    subset: bool,
    original_format: str | None,
    as_json: bool,
) -> None:
    """Compare DUMPS with other dumps, .npy files or an .npz file, and name the first divergence.

    The latest run of each side is compared. A divergence, or an op that DUMPS lacks, gives exit
    status 3.
    """
    from npucore.cli.dump_results import print_comparison
    from npucore.dump import compare

    table = None if output is None else chosen_output("--output", output, _TABLE, [dumps, golden])
    result = compare(
        dumps, golden, tolerance=tolerance, original_format=original_format, subset=subset
    )
    first = result.first_divergence
    unmatched = all(row.verdict == "unmatched" for row in result.tensors)
    failed = bool(first or (result.missing and not unmatched))
    fail_if(lambda: failed)
    if table is not None:
        require_unread(table, {name for it in result.tensors for name in (it.file, it.golden_file)})
        result.write_csv(table)
    if as_json:
        summary = {"passed": result.passed, "first_divergence": first and asdict(first)}
        print_json(_strict(summary | asdict(result)))
    else:
        print_comparison(result)
    for problem in result.unreadable:
        say(problem)
    if failed:
        return
    if all(row.verdict in ("skipped", "unmatched") for row in result.tensors):
        advice = "; name a golden array after its op, as OP or OP.INDEX, or after its argument"
        raise UsageError(f"no tensor could be compared{advice if unmatched else ''}")
    if not result.passed:
        say("the comparison is incomplete")
        context.exit(USAGE_STATUS)


@command.command()
@click.argument("acl_json", type=_PATH)
def validate(acl_json: Path) -> None:
    """Accept or refuse the dump configuration in an acl.json, by the vendor's rules."""
    read_and_warn(acl_json)
    click.echo(printable(f"{acl_json} is valid"))


def _strict(value: Any) -> Any:
    """JSON has no Inf or NaN, so they become strings."""
    if isinstance(value, dict):
        return {key: _strict(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(member) for member in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
