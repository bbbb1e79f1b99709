"""`npucore info`."""

import click

from npucore.cli.console import json_option, print_json, print_table
from npucore.platform import query


@click.command("info")
@click.argument("soc")
@click.argument("key", required=False)
@json_option
def command(soc: str, key: str | None, as_json: bool) -> None:
    """Show a SoC's device and instruction tables.

    SOC is a name or a vendor platform .ini file. KEY picks one device query, such as AICORE_CNT,
    or one intrinsic, such as vadd. A dash, or null in JSON, means that the SoC has no value.
    """
    answers = query(soc, key)
    device, tables = answers["device"], answers["instructions"]
    intrinsics = [(core, *row) for core, table in tables.items() for row in table.items()]
    if as_json:
        print_json(answers)
    elif device and key is not None:
        (value,) = device.values()
        click.echo(value or "-")
    else:
        if key is None:
            print_table(("Query", "Value"), device.items())
            click.echo()
        print_table(("Core type", "Intrinsic", "Types"), intrinsics)
