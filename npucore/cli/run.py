"""`npucore run`."""

import gc
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

from npucore.cli.console import say
from npucore.cli.options import (
    check_option,
    chosen_dump,
    chosen_outputs,
    chosen_soc,
    device_options,
    dump_options,
    ignore_option,
    profile_options,
    profile_outputs,
    profiling,
    report_option,
    several_socs,
)
from npucore.cli.script import Module, Script, Text
from npucore.contract.options import CheckMode, Options, known_kinds
from npucore.diagnostics.outputs import files_named_in
from npucore.support.errors import UsageError

# Far below what any platform's timers can hold.
LONGEST_TIMEOUT = 1_000_000


class _LikePython(click.Command):
    """Takes `-mMODULE` and `-cTEXT` too. As in Python, what follows them is the program's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (each for each in self.params if isinstance(each, click.Option))
        with_value = {name for each in options if not each.is_flag for name in each.opts}
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] not in ("-", "--"):
            if joined := re.fullmatch(r"(-[uB]*[mc])(.+)", args[at], re.DOTALL):
                args = [*args[:at], joined[1], "--", joined[2], *args[at + 1 :]]
                break
            if python := re.match(r"-[uB]*([bdEiIOPqsSvWxX])", args[at]):
                ctx.fail(f"-{python[1]} is Python's: write python -{python[1]} -m npucore run ...")
            at += 1 + (args[at] in with_value)
        return super().parse_args(ctx, args)


@click.command("run", cls=_LikePython, context_settings={"allow_interspersed_args": False})
@device_options
@check_option
@ignore_option
@report_option
@dump_options
@profile_options
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    help="Stop the script after this long, as Ctrl-C would, and show where each core was.",
)
@click.option("--full-traceback", is_flag=True, help="Keep npucore's own frames in a traceback.")
@click.option("-m", "as_module", is_flag=True, help="SCRIPT is a module's name, as with python -m.")
@click.option("-c", "as_text", is_flag=True, help="SCRIPT is the program, as with python -c.")
@click.option("-u", "unbuffered", is_flag=True, help="Do not buffer its output, as with python -u.")
@click.option("-B", "no_bytecode", is_flag=True, help="Write no .pyc files, as with python -B.")
@click.argument("script", type=click.Path(readable=False))
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def command(
    *,
    soc: str | None,
    backend: str | None,
    check: str,
    ignore: tuple[str, ...],
    report: str | None,
    dump: str | None,
    acl_config: str | None,
    trace: str | None,
    plot: str | None,
    profile: bool,
    timeout: float | None,
    full_traceback: bool,
    as_module: bool,
    as_text: bool,
    unbuffered: bool,
    no_bytecode: bool,
    script: str,
    arguments: tuple[str, ...],
) -> None:
    """Run SCRIPT as Python would, with `import asc` giving npucore's pyasc.

    Everything after SCRIPT is the script's. The exit status is 3 if there was an error finding,
    2 for a wrong call, 124 after a timeout, and otherwise the script's.

    With `--soc all` or a comma list, it runs once on each SoC and prints a line for each.
    """
    if timeout is not None and not 0 < timeout <= LONGEST_TIMEOUT:
        limits = f"above 0 and at most {LONGEST_TIMEOUT:,}"
        raise UsageError(f"--timeout takes a number of seconds {limits}, not {timeout:,.15g}")
    if as_module and as_text:
        raise UsageError("give either -m or -c, not both")
    program: Module | Script | Text = Module(script) if as_module else Script(script)
    if as_text or (script == "-" and not as_module):
        program = Text(script if as_text else None)
    with _kept_for_good():
        from npucore.cli.ending import Ending
        from npucore.cli.execution import execute, prepare_process
        from npucore.cli.recording import record

        several = several_socs(soc, backend)
        chosen = None if several else chosen_soc(soc, backend)
        options = _checking(check, ignore)
        inputs = [program.locate(), soc, acl_config, *files_named_in(arguments)]
        if not several:
            if isinstance(program, Script):
                _warn_of_late_options(Path(script), arguments)
            outputs = chosen_outputs(report, profile_outputs(trace, plot, inputs), inputs, dump)
            options = replace(options, dump=chosen_dump(dump, acl_config))
    if several:
        from npucore.cli.every_soc import Job, run_on_each

        flags = {"--profile": profile, "--full-traceback": full_traceback, "-B": no_bytecode}
        flags |= {"-m": as_module, "-c": as_text}
        shared = [f"--check={options.check}", *(f"--ignore={kinds}" for kinds in ignore)]
        shared += [flag for flag, given in flags.items() if given]
        shared += [] if timeout is None else [f"--timeout={timeout}"]
        job = Job(
            arguments=[*shared, "--", script, *arguments],
            script=None if as_module or as_text else script,
            inputs=inputs,
            report=report,
            dump=dump,
            acl_config=acl_config,
            trace=trace,
            plot=plot,
        )
        sys.exit(run_on_each(several, job, options))
    sys.dont_write_bytecode |= no_bytecode
    if unbuffered and isinstance(sys.stdout, io.TextIOWrapper):
        raw = io.FileIO(sys.stdout.fileno(), "w", closefd=False)
        text = {"encoding": sys.stdout.encoding, "errors": sys.stdout.errors}
        sys.stdout = io.TextIOWrapper(raw, write_through=True, **text)  # type: ignore[arg-type]
    prepare_process(chosen, soc)
    with record(chosen, options, outputs) as recording, Ending(recording, timeout) as ending:
        timing = profiling(recording.outputs, profile, lambda: not ending.is_abrupt)
        ending.outputs.enter_context(timing)
        status = execute(partial(program.run, arguments), recording, ending, full_traceback)
        if (trace or plot or profile) and recording.journal.has_guest_launches:
            say("warning: the timeline leaves out the launches of other processes")
    sys.exit(status)


def _checking(check: str, ignore: tuple[str, ...]) -> Options:
    """A run that another one has started follows that one's, unless it is told otherwise."""
    from npucore.device.scopes import current_scope

    outer = current_scope().options
    given = click.get_current_context().get_parameter_source("check") is not ParameterSource.DEFAULT
    mode = CheckMode(check) if given else outer.check
    return Options(check=mode, ignore=outer.ignore | known_kinds(ignore))


def _warn_of_late_options(script: Path, arguments: tuple[str, ...]) -> None:
    """A script that reads no arguments would drop `--soc` silently, and run on the wrong SoC."""
    ours = {name for option in command.params for name in option.opts if name.startswith("--")}
    late = [word for each in arguments if (word := each.partition("=")[0]) in ours]
    if not late or not script.is_file():
        return
    text = script.read_bytes()
    if late[0].encode() not in text and b"argv" not in text:
        say(
            f"{late[0]} comes after {script}, so it goes to the script; if it is meant for "
            f"npucore, put it before {script}"
        )


@contextmanager
def _kept_for_good() -> Iterator[None]:
    """Spare the cycle collector our modules: searching them takes a fifth of a short run."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()
