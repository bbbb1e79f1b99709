"""The pytest plugin. It does nothing until asked.

Every pytest run loads this module, so the rest of npucore is imported only on demand. It must also
load on releases of pytest that are too old to run it.
"""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from npucore.device import Device

_OLDEST_PYTEST = (8, 2)
_STARTED = "npucore-bench"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npucore", "running pyasc kernels on a simulated NPU")
    group.addoption(
        "--npu-soc",
        action="append",
        metavar="SOCS",
        help="Run each test once on each of these SoCs, with `import asc` giving npucore's pyasc: "
        "a comma list of names and platform .ini files, or all.",
    )
    group.addoption(
        "--npu-check",
        type=lambda mode: mode.strip().lower(),
        choices=("error", "warn", "off"),
        help="error (the default): a faulty launch raises. warn: the test goes on, and fails at "
        "its end. off: skip the checks.",
    )
    group.addoption(
        "--npu-ignore",
        action="append",
        metavar="KIND",
        help="Silence this kind of finding. Repeat it, or give a comma list.",
    )
    group.addoption("--npu-report", metavar="FILE", help="Write the findings as JSON.")
    parser.addini("npu_soc", "The SoCs to test on when --npu-soc is not given.", type="linelist")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may import asc.
    _start_if_asked(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "npu_soc(*names, exclude=(), reason=None): under --npu-soc, skip this test on all but "
        "these SoCs or backends, and on the excluded ones.",
    )
    if not _start_if_asked(config, config.option):
        for name in ("check", "ignore", "report"):
            if config.getoption(f"npu_{name}") is not None:
                raise pytest.UsageError(f"--npu-{name} needs --npu-soc")
        return

    from npucore.testing._bench import BENCH
    from npucore.testing._running import Running
    from npucore.testing._settings import chosen_report
    from npucore.testing._summary import Summary

    bench = config.stash[BENCH]
    config.pluginmanager.register(Running(bench), "npucore-running")
    if sent := getattr(config, "workerinput", {}).get("npucore"):
        bench.change(bench.settings.in_worker(sent))
        return
    path = bench.settings.report
    report = None if path is None else bench.run.guard(chosen_report(config, path))
    config.pluginmanager.register(Summary(bench, report), "npucore-summary")


@pytest.fixture
def npu_device(request: pytest.FixtureRequest) -> Iterator[Device]:
    """A fresh npucore Device of the test's SoC, on which the test and its threads launch."""
    from npucore.device import Device
    from npucore.device.scopes import current_scope, in_every_thread
    from npucore.platform import installed_socs
    from npucore.testing._marker import why_not_on

    soc = current_scope().soc
    if reason := why_not_on(soc, request.node):  # only without --npu-soc, which skips earlier
        free = [] if current_scope().pinned_by else installed_socs()
        if not (suitable := [each for each in free if not why_not_on(each, request.node)]):
            pytest.skip(reason)
        soc = suitable[0]
    with Device(soc) as device, in_every_thread(current_scope()):
        yield device


def _start_if_asked(config: pytest.Config, given: Namespace) -> bool:
    plugins = config.pluginmanager
    if not plugins.has_plugin(_STARTED) and (given.npu_soc or config.getini("npu_soc")):
        if getattr(pytest, "version_tuple", ()) < _OLDEST_PYTEST:
            oldest = ".".join(map(str, _OLDEST_PYTEST))
            raise pytest.UsageError(
                f"--npu-soc needs pytest {oldest} or later, and this is {pytest.__version__}"
            )
        # pytest means to rewrite the asserts of a plugin's whole package, which takes seconds in
        # each process that has no cached copy. It has no public way to be told not to.
        getattr(plugins.rewrite_hook, "_must_rewrite", set()).discard("npucore")

        from npucore.testing._bench import BENCH, Bench
        from npucore.testing._settings import read_settings

        bench = config.stash[BENCH] = Bench(read_settings(config, given))
        # Threads and exit handlers may launch until the process ends, so the bench stays for them.
        config.add_cleanup(lambda: None if _is_the_program(config) else bench.close())
        plugins.register(bench, _STARTED)
    return plugins.has_plugin(_STARTED)


def _is_the_program(config: pytest.Config) -> bool:
    """Whether the process ends with this session, and was not merely calling `pytest.main`."""
    started = Path(next(iter(sys.argv), ""))
    name = started.parent.name if started.name == "__main__.py" else started.name
    is_pytest = name.removesuffix(".exe") in ("pytest", "py.test")
    as_typed = config.invocation_params.args == tuple(sys.argv[1:])
    return hasattr(config, "workerinput") or (is_pytest and as_typed)
