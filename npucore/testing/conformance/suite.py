"""Runs each family's checks on a backend's SoCs, and gathers what they say."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize

import npucore
from npucore.contract.hardware import Soc
from npucore.platform.catalog import find_backend
from npucore.plugins import Backend, registry
from npucore.support.errors import BackendError, NpuError
from npucore.testing.conformance import dump, graph, instructions, launch, memory, platform
from npucore.testing.conformance.answers import Inapplicable, Problems


@dataclass(frozen=True)
class Check:
    family: str
    title: str
    run: Callable[[Soc], Problems]
    # The titles of checks that must not have failed, or this one would only repeat their failure.
    needs: tuple[str, ...] = ()
    # Whether the backend's default SoC stands for all, because the check takes long.
    default_soc_only: bool = False


_long = partial(Check, default_soc_only=True)
_TABLES = ("core rules", "core plans", "instruction set", "memory map")
_FOR_GRAPHS = ("core rules", "instruction set", "memory map", "graph rules", "graph passes")
_FOR_GRAPH_DUMPS = ("a graph in each mode", "a launch's dump")
# In the order of what needs what.
_CHECKS = (
    Check("platform", "identity", platform.identity),
    Check("platform", "device queries", platform.queries),
    Check("platform", "rates", platform.rates, ("device queries",)),
    Check("kernel launch", "core rules", launch.core_rules),
    Check("kernel launch", "core plans", launch.core_plans, ("core rules",)),
    Check("kernel launch", "FFTS rules", launch.ffts_rules, ("core rules",)),
    Check("kernel launch", "instruction set", instructions.table, ("core rules",)),
    Check("memory", "memory map", memory.memory_map, ("core rules",)),
    Check("kernel launch", "a vector kernel", launch.vector_kernel, _TABLES),
    Check("kernel launch", "a cube kernel", launch.cube_kernel, ("a vector kernel",)),
    Check("kernel launch", "a missing sync", launch.missing_sync, ("a vector kernel",)),
    Check("kernel launch", "kernel modes", launch.kernel_modes, ("a vector kernel", "FFTS rules")),
    Check("kernel launch", "arithmetic", instructions.arithmetic, ("a vector kernel",)),
    Check("kernel launch", "own instructions", instructions.added, ("a vector kernel",)),
    Check("memory", "bounds and alignment", memory.limits, ("a missing sync",)),
    Check("memory", "allocations", memory.allocations, ("a missing sync",)),
    _long("dump", "a launch's dump", dump.launch_dump, ("a missing sync",)),
    _long("dump", "a fault's dump", dump.fault_dump, ("a launch's dump",)),
    Check("graph session", "graph rules", graph.graph_rules),
    _long("graph session", "graph passes", graph.passes),
    _long("graph session", "a graph in each mode", graph.precision_modes, _FOR_GRAPHS),
    _long("graph session", "a graph's dump", graph.graph_dump, _FOR_GRAPH_DUMPS),
)


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    """One check. `notes` say what is wrong, or why it was skipped."""

    family: str
    check: str
    outcome: Outcome
    notes: tuple[str, ...] = ()


def verify(name: str) -> list[Result]:
    """Check the backend of this name. One that is unknown or not installed is an error."""
    try:
        backend = find_backend(name)
    except BackendError:
        for entry, reason in registry().failures.items():
            if entry.casefold() == name.strip().casefold():
                return [Result("platform", "loading", Outcome.FAILED, (reason,))]
        raise
    results = []
    # For each check that failed or could not run, the one whose failure is to blame.
    blamed: dict[str, str] = {}
    for check in _CHECKS:
        if cause := next((blamed[each] for each in check.needs if each in blamed), None):
            blamed[check.title] = cause
            outcome, notes = Outcome.SKIPPED, [f"fix {cause!r} first"]
        else:
            outcome, notes = _run(check, backend)
            if outcome is Outcome.FAILED:
                blamed[check.title] = check.title
        results.append(Result(check.family, check.title, outcome, tuple(notes)))
    families = [check.family for check in _CHECKS]
    return sorted(results, key=lambda result: families.index(result.family))


def _run(check: Check, backend: Backend) -> tuple[Outcome, list[str]]:
    socs: Sequence[Soc] = backend.socs
    if check.default_soc_only:
        socs = [soc for soc in socs if soc.name == backend.info.default_soc]
    problems: dict[str, list[str]] = {}
    reasons = []
    for soc in socs:
        found: list[str] = []
        with _warnings_into(found):
            try:
                found.extend(check.run(soc))
            except Inapplicable as reason:
                reasons.append(str(reason))
            except (Exception, SystemExit) as error:  # a backend's code may raise anything
                found.append(_explained(error))
        for problem in dict.fromkeys(found):
            # Most faults are the whole generation's, and are reported once.
            problems.setdefault(problem.replace(soc.name, "\0"), []).append(soc.name)
    if notes := [_located(text, names, len(backend.socs)) for text, names in problems.items()]:
        return Outcome.FAILED, notes
    if len(reasons) == len(socs):
        return Outcome.SKIPPED, reasons[:1]
    return Outcome.PASSED, []


def _located(text: str, socs: list[str], total: int) -> str:
    where = "every SoC" if len(socs) == total > 1 else ", ".join(socs)
    return f"{where}: " + text.replace("\0", socs[0])


def _explained(error: BaseException) -> str:
    """An error's words, and for one that is not ours the backend's line that raised it."""
    if isinstance(error, NpuError):
        return str(error)
    ours = Path(npucore.__file__).parent
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(ours)
        and not {"pluggy", "numpy", "contextlib.py"} & set(Path(frame.filename).parts)
    ]
    return repr(error) + (f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else "")


@contextmanager
def _warnings_into(problems: list[str]) -> Iterator[None]:
    """A sink or callback that fails is only logged in a real run. Here that is a problem."""
    logger, handler = logging.getLogger("npucore"), BufferingHandler(maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        problems.extend(each.getMessage().removeprefix("npucore: ") for each in handler.buffer)
