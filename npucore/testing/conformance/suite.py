"""Runs each family's checks on a backend's SoCs, and gathers what they say."""

import logging
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize

import npucore
from npucore.contract.hardware import Soc
from npucore.platform.catalog import find_backend
from npucore.plugins import Backend, registry
from npucore.support.errors import BackendError, NpuError
from npucore.testing.conformance import dump, graph, launch, memory, platform
from npucore.testing.conformance.check import Check, Inapplicable

# In the order of what needs what.
_FAMILIES = (
    ("platform", platform.CHECKS),
    ("kernel launch", launch.TABLE_CHECKS),
    ("memory", memory.TABLE_CHECKS),
    ("kernel launch", launch.RUN_CHECKS),
    ("memory", memory.RUN_CHECKS),
    ("dump", dump.CHECKS),
    ("graph session", graph.CHECKS),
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
    for family, checks in _FAMILIES:
        for check in checks:
            if cause := next((blamed[each] for each in check.needs if each in blamed), None):
                blamed[check.title] = cause
                result = Result(family, check.title, Outcome.SKIPPED, (f"fix {cause!r} first",))
            elif (result := _run(family, check, backend)).outcome is Outcome.FAILED:
                blamed[check.title] = check.title
            results.append(result)
    families = [family for family, _ in _FAMILIES]
    return sorted(results, key=lambda result: families.index(result.family))


def _run(family: str, check: Check, backend: Backend) -> Result:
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
    if problems:
        notes = (_located(text, names, len(backend.socs)) for text, names in problems.items())
        return Result(family, check.title, Outcome.FAILED, tuple(notes))
    if len(reasons) == len(socs):
        return Result(family, check.title, Outcome.SKIPPED, (reasons[0],))
    return Result(family, check.title, Outcome.PASSED)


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
