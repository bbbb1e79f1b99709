"""`--dump` and `--acl-config`, which switch dumps on."""

import os
import warnings
from pathlib import Path

import click

from npucore.cli.console import say
from npucore.cli.options import FILE, stacked
from npucore.contract.dump_config import DumpConfig, with_environment
from npucore.support.errors import UsageError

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
