"""`npucore backends`."""

import click

from npucore.cli.tables import json_option, print_json, print_table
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
    # A SoC that is claimed twice fails the command only now, since the list helps to mend it.
    installed_socs()
