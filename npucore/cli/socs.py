"""`npucore socs`."""

import click

from npucore.cli.console import json_option, print_json, print_table
from npucore.platform import installed_socs

_COLUMNS = {
    "AI cores": "AICORE_CNT",
    "Vector cores": "VECTOR_CORE_CNT",
    "UB bytes": "AICORE_UB_SIZE",
    "Memory bytes": "MEMORY_SIZE",
}


@click.command("socs")
@json_option
def command(as_json: bool) -> None:
    """List the SoCs that the installed backends provide."""
    socs = installed_socs()
    if as_json:
        print_json([{"soc": soc.name, "backend": soc.backend} for soc in socs])
    else:
        print_table(
            ("SoC", "Backend", *_COLUMNS),
            ((soc.name, soc.backend, *map(soc.device.get, _COLUMNS.values())) for soc in socs),
        )
