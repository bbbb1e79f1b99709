"""The plugin's options, checked, and their way to the workers of pytest-xdist."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pytest

from npucore.contract.hardware import Soc
from npucore.contract.options import Options, known_kinds
from npucore.device.scopes import current_scope
from npucore.diagnostics.outputs import REPORT, Output, chosen_output, require_distinct
from npucore.diagnostics.report import printable
from npucore.platform.choices import Choice, choose_socs, split_list
from npucore.support.errors import NpuError, UsageError


@dataclass(frozen=True)
class Settings:
    socs: list[Choice]
    options: Options
    report: Path | None
    # Whether `npucore run --soc` chose the SoC, which a worker cannot see for itself.
    inherited: bool = False

    def for_worker(self) -> dict[str, Any]:
        """What an enclosing `npucore run` may have added, in types that xdist can send."""
        sent: dict[str, Any] = {
            "check": self.options.check.value,
            "ignore": sorted(map(str, self.options.ignore)),
        }
        if self.inherited:
            soc = self.socs[0].soc
            sent["soc"] = {
                "name": soc.name,
                "backend": soc.backend,
                "device": dict(soc.device),
                "instructions": {core: dict(table) for core, table in soc.instructions.items()},
            }
        return sent

    def in_worker(self, sent: dict[str, Any]) -> Self:
        options = replace(self.options, check=sent["check"], ignore=frozenset(sent["ignore"]))
        socs = [Choice(Soc(**sent["soc"]), sent["soc"]["name"])] if "soc" in sent else self.socs
        return replace(self, socs=socs, options=options, report=None)


def read_settings(config: pytest.Config, given: Namespace) -> Settings:
    """The command line outranks an enclosing `npucore run`, and that the configuration file."""
    outer, here = current_scope(), config.invocation_params.dir
    in_run = outer.run_journal is not None
    inherited = in_run and not given.npu_soc and outer.soc_given_by is not None
    if given.npu_soc:
        with _blaming("--npu-soc"):
            socs = choose_socs(entry for text in given.npu_soc for entry in split_list(text, here))
    elif inherited:
        socs = [Choice(outer.soc, outer.soc.name)]
    else:
        folder = config.inipath.parent if config.inipath else here
        with _blaming("npu_soc"):
            socs = choose_socs(split_list("\n".join(config.getini("npu_soc")), folder))
    with _blaming("--npu-ignore"):
        ignore = outer.options.ignore | known_kinds(given.npu_ignore or ())
    options = replace(outer.options, check=given.npu_check or outer.options.check, ignore=ignore)
    report = None if given.npu_report is None else here / given.npu_report
    return Settings(socs, options, report, inherited)


def chosen_report(config: pytest.Config, path: Path) -> Output:
    """Refused now if it cannot be written, or would cost a file."""
    here = config.invocation_params.dir
    tests = (here / name.partition("::")[0] for name in config.args)
    others = {"--junitxml": "xmlpath", "--log-file": "log_file", "--debug": "debug"}
    with _blaming("--npu-report"):
        # `--npu-report test_add.py` is a forgotten file name.
        if path.suffix.lower() in {".py", ".ini", ".toml", ".cfg"}:
            raise UsageError(f"--npu-report writes JSON; it will not write {path}")
        report = chosen_output("--npu-report", path, REPORT, [config.inipath, *tests])
        for option, name in others.items():
            if file := config.getoption(name, None):
                require_distinct([("--npu-report", report), (option, here / file)])
    return report


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except NpuError as error:
        message = str(error) if str(error).startswith(option) else f"{option}: {error}"
        raise pytest.UsageError(printable(message)) from None
