"""`npucore backends`."""

from collections import Counter
from dataclasses import asdict

import click

from npucore.cli.console import json_option, print_json, print_table
from npucore.cli.status import fail_if
from npucore.diagnostics.report import printable
from npucore.platform import installed_socs
from npucore.plugins import registry


@click.group("backends", invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List the installed backends, with their versions and SoCs."""
    if ctx.invoked_subcommand is not None:
        return
    backends = registry().backends
    socs = {name: [soc.name for soc in backend.socs] for name, backend in backends.items()}
    if as_json:
        print_json(
            [
                {
                    "backend": name,
                    "package": backend.package,
                    "version": backend.version,
                    "api_version": backend.info.api_version,
                    "default_soc": backend.info.default_soc,
                    "socs": socs[name],
                }
                for name, backend in backends.items()
            ]
        )
    else:
        print_table(
            ("Backend", "Package", "Version", "Default SoC", "SoCs"),
            (
                (name, each.package, each.version, each.info.default_soc, " ".join(socs[name]))
                for name, each in backends.items()
            ),
        )
    # A SoC that is claimed twice fails the command only now, since the list helps to fix it.
    installed_socs()


@command.command("verify")
@click.argument("name")
@json_option
@click.pass_context
def verify(ctx: click.Context, name: str, as_json: bool) -> None:
    """Run the conformance suite on the backend NAME, and say what it got wrong."""
    from npucore.testing import conformance  # loads onnxruntime, which the list does not need

    results = conformance.verify(name)
    failed = [each for each in results if each.outcome is conformance.Outcome.FAILED]
    fail_if(lambda: failed)
    if as_json or (ctx.parent and ctx.parent.params["as_json"]):
        print_json([asdict(each) for each in results])
    else:
        rows = []
        for each in results:
            excuse = f": {each.notes[0]}" if each.outcome is conformance.Outcome.SKIPPED else ""
            rows.append((each.family, each.check, each.outcome + excuse))
        print_table(("Family", "Check", "Result"), rows)
        for each in failed:
            click.echo(f"\n{each.family}: {each.check}")
            for note in each.notes:
                click.echo(f"  {printable(note)}")
        counts = Counter(each.outcome for each in results)
        click.echo("\n" + ", ".join(f"{counts[each]} {each}" for each in conformance.Outcome))
