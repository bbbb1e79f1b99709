"""`npucore run`."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from npucore.cli.console import say
from npucore.cli.dumping import chosen_dump, dump_options
from npucore.cli.main import USAGE_STATUS
from npucore.cli.options import (
    check_option,
    chosen_soc,
    device_options,
    ignore_option,
    report_option,
    several_socs,
)
from npucore.cli.profiling import chosen_profiling, profile_options
from npucore.cli.script import Module, Script, wait_for_threads
from npucore.cli.tracebacks import one_line_cause, user_traceback
from npucore.contract.errors import KernelError, NotModelledError, NpuError, UsageError
from npucore.contract.options import CheckMode, Options

if TYPE_CHECKING:
    from npucore.cli.recording import Recording

EXCEPTION_STATUS = 1
INTERRUPT_STATUS = 130
# Far below what any platform's timers can hold.
LONGEST_TIMEOUT = 1_000_000


@click.command("run", context_settings={"allow_interspersed_args": False})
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
    script: str,
    arguments: tuple[str, ...],
) -> None:
    """Run SCRIPT as Python would, with `import asc` giving npucore's pyasc.

    Everything after SCRIPT is the script's. The exit status is 3 if there was an error finding,
    2 for a wrong call, 124 after a timeout, and otherwise the script's.

    With `--soc all` or a comma list, it runs once on each SoC and prints a line for each.
    """
    with _kept_for_good():
        from npucore.asc._alias import install_alias
        from npucore.cli.children import cover_children
        from npucore.cli.ending import Ending
        from npucore.cli.recording import output_path, record
        from npucore.cli.stopping import Stopper, end_launches
        from npucore.contract.options import known_kinds

    if timeout is not None and not 0 < timeout <= LONGEST_TIMEOUT:
        limits = f"above 0 and at most {LONGEST_TIMEOUT:,}"
        raise UsageError(f"--timeout takes a number of seconds {limits}, not {timeout:,.15g}")
    several = several_socs(soc, backend)
    chosen = None if several else chosen_soc(soc, backend)
    ignored = known_kinds(ignore)
    program = Module(script) if as_module else Script(script)
    inputs = [program.locate(), soc, acl_config, *arguments]
    if several:
        from npucore.cli.every_soc import Job, run_on_each

        flags = {"--profile": profile, "--full-traceback": full_traceback, "-m": as_module}
        shared = [f"--check={check}", *(f"--ignore={kinds}" for kinds in ignore)]
        shared += [flag for flag, given in flags.items() if given]
        shared += [] if timeout is None else [f"--timeout={timeout}"]
        job = Job(
            arguments=[*shared, "--", script, *arguments],
            script=None if as_module else script,
            inputs=inputs,
            report=report,
            dump=dump,
            acl_config=acl_config,
            trace=trace,
            plot=plot,
        )
        sys.exit(run_on_each(several, job))
    if not as_module:
        _warn_of_late_options(Path(script), arguments)
    report_path = None if report is None else output_path("--report", report, inputs)
    profiling = chosen_profiling(trace, plot, profile, inputs, report_path)
    options = Options(check=CheckMode(check), ignore=ignored, dump=chosen_dump(dump, acl_config))
    install_alias()  # never undone: exit handlers and threads may still import it
    cover_children(chosen, options)
    with record(chosen, options, report_path) as recording, Ending(recording, timeout) as ending:
        ending.outputs.enter_context(profiling.recorded())
        status = INTERRUPT_STATUS
        with suppress(KeyboardInterrupt), Stopper(timeout, ending.give_up) as stopper:
            try:
                program.run(arguments)
                status = 0
            except SystemExit as request:
                status = _requested_status(request)
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt):
                    end_launches()
                status = _explain(error, recording, full_traceback=full_traceback)
            try:
                wait_for_threads()
            except KeyboardInterrupt:
                status = INTERRUPT_STATUS
                end_launches()
        if stopper.timed_out:
            end_launches()
            status = ending.time_out()
    sys.exit(recording.status(status))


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
    finally:
        gc.freeze()
        gc.enable()


def _requested_status(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    print(request.code, file=sys.stderr)
    return EXCEPTION_STATUS


def _explain(error: BaseException, recording: "Recording", *, full_traceback: bool) -> int:
    """Say why the script ended, and return the exit status for that."""
    from npucore.cli.recording import FINDINGS_STATUS
    from npucore.cli.soc_process import tell_parent

    tell_parent(error)
    if full_traceback:
        sys.excepthook(type(error), error, error.__traceback__)
    elif isinstance(error, KernelError):
        # This process's own findings are already printed; a child's error is news to the journal.
        if not recording.status():
            recording.console.problem(one_line_cause(error))
    elif isinstance(error, NpuError):
        recording.console.problem(one_line_cause(error))
    elif sys.excepthook is not sys.__excepthook__:
        sys.excepthook(type(error), error, error.__traceback__)
    else:
        recording.console.traceback(user_traceback(error))

    if isinstance(error, KernelError):
        return FINDINGS_STATUS
    if isinstance(error, NpuError) and not isinstance(error, NotModelledError):
        return USAGE_STATUS
    return INTERRUPT_STATUS if isinstance(error, KeyboardInterrupt) else EXCEPTION_STATUS
