"""The top of the command line. A subcommand's module loads only when it is called."""

import sys
from functools import partial
from importlib import import_module
from typing import Any

import click

from npucore.cli.console import escape_unencodable
from npucore.cli.status import INTERRUPT_STATUS, final_status
from npucore.diagnostics.report import printable
from npucore.support.errors import did_you_mean

# Each is the `command` of npucore/cli/<name>.py. The summaries stand here so that
# `--help` imports none of those modules.
COMMANDS = {
    "run": "Run a Python script or module, and check its kernels.",
    "model": "Run a model as a chip would, find what makes its outputs wrong, and fix it.",
    "dump": "Show, export and compare dump files, and validate an acl.json.",
    "socs": "List the SoCs that the installed backends provide.",
    "info": "Show a SoC's device and instruction tables.",
    "backends": "List the installed backends.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            if cmd_name.lower().endswith(".py"):
                ctx.fail(printable(f"to run a script, use: npucore run {cmd_name}"))
            ctx.fail(f"no command {cmd_name!r}{did_you_mean(cmd_name, COMMANDS)}")
        command: click.Command = import_module(f"npucore.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        sys.exit(final_status(partial(super().main, *arguments, **keywords)))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPT_STATUS)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="npucore", message="npucore %(version)s")
@click.pass_context
def main(ctx: click.Context) -> None:
    """An Ascend NPU in software: run pyasc kernels on a CPU and see what would go wrong."""
    from npucore.support.leftovers import clear_leftovers

    clear_leftovers()
    if ctx.invoked_subcommand != "run":  # a script gets the streams that Python would give it
        escape_unencodable()
