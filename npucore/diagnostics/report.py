"""Findings as JSON for programs, and as text for people."""

import json
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal, Self

from npucore.contract.findings import Caller, Finding, Location, Severity
from npucore.support.errors import UsageError

FORMAT = 1
# Past this many different remarks on one source line, the text form only counts the rest.
REMARKS_PER_LINE = 4
# Of a longer chain of calls, it shows the innermost ones and the outermost.
CALLS_SHOWN = 4

# What a piece of text is, so that a terminal can colour it.
Role = Literal["error", "warning", "message", "margin", "path", "source", "remark", "hint", "plain"]
Line = list[tuple[Role, str]]


@dataclass(frozen=True)
class Report:
    """The SoCs that ran something, what was found on them, and whether the run got to its end."""

    socs: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    finished: bool = False

    def to_json(self) -> str:
        content = {"format": FORMAT, "finished": self.finished, **asdict(self)}
        return json.dumps(content, indent=2) + "\n"

    def write(self, path: os.PathLike[str]) -> None:
        from npucore.support.files import atomic_write  # `npucore --help` loads this module

        with atomic_write(path) as file:
            file.write(self.to_json().encode())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a report. Unknown keys are ignored, and unknown kinds are kept as strings."""
        try:
            data = json.loads(text)
            if data["format"] != FORMAT:
                raise ValueError(f"its format is {data['format']!r}, not {FORMAT}")
            findings = tuple(map(finding_from, data["findings"]))
            return cls(tuple(data["socs"]), findings, data.get("finished") is True)
        except KeyError as error:
            raise UsageError(f"not an npucore report: it lacks the key {error}") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise UsageError(f"not an npucore report: {error}") from None


def finding_from(data: Mapping[str, Any]) -> Finding:
    """A finding that has been through JSON."""
    severity = Severity(data["severity"])
    locations = tuple(map(_location_from, data["locations"]))
    return Finding(**_known(Finding, {**data, "severity": severity, "locations": locations}))


def _location_from(data: Mapping[str, Any]) -> Location:
    callers = [Caller(**_known(Caller, caller)) for caller in dict(data).get("callers", ())]
    return Location(**_known(Location, {**data, "callers": callers}))


def _known(record: type, data: Mapping[str, Any]) -> dict[str, Any]:
    given = {field.name: data[field.name] for field in fields(record) if field.name in data}
    return {name: tuple(it) if isinstance(it, list) else it for name, it in given.items()}


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal written as an escape."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def short_path(file: str) -> str:
    """`file` relative to the working directory, if it lies below that."""
    try:
        return str(Path(file).relative_to(Path.cwd()))
    except (ValueError, OSError):
        return file


def format_finding(finding: Finding) -> str:
    """The plain-text form of a finding, with no final newline."""
    return "\n".join("".join(text for _, text in line) for line in finding_lines(finding))


def finding_lines(finding: Finding) -> list[Line]:
    """The lines of `format_finding`, in pieces that are safe to print."""
    level: Role = "error" if finding.severity == Severity.ERROR else "warning"
    width = max((len(str(place.line)) for place in finding.locations), default=1)
    lines: list[Line] = [
        [(level, f"{finding.severity}[{finding.kind}]"), ("message", f": {finding.message}")],
        *_excerpts(finding.locations, width),
        [("margin", f" {'':{width}} = "), ("plain", _circumstances(finding))],
    ]
    if finding.hint:
        lines.append([("margin", f" {'':{width}} = "), ("hint", "hint: "), ("plain", finding.hint)])
    return [[(role, printable(text)) for role, text in line] for line in lines]


def _excerpts(locations: Iterable[Location], width: int) -> Iterator[Line]:
    by_site: dict[tuple[str, int], list[Location]] = defaultdict(list)
    for place in locations:
        by_site[place.file, place.line].append(place)
    for (file, number), places in by_site.items():
        yield [("margin", f" {'':{width}}--> "), ("path", f"{short_path(file)}:{number}")]
        if source := linecache.getline(file, number).strip().expandtabs(4):
            yield [("margin", f" {number:{width}} | "), ("source", source)]
        for remark in _remarks(file, places):
            yield [("margin", f" {'':{width}} | "), ("remark", remark)]


def _remarks(file: str, places: Iterable[Location]) -> Iterator[str]:
    """What happened on one line, and the calls that led there. Cores that did the same share it."""
    alike: dict[tuple[str | None, str, tuple[Caller, ...]], list[str]] = defaultdict(list)
    for place in places:
        alike[place.pipe, place.note, place.callers].extend([place.core] if place.core else [])
    remarks: dict[str, list[str]] = {}
    for (pipe, note, callers), cores in alike.items():
        who = ", ".join(filter(None, [_fold_cores(cores), pipe and f"pipe {pipe}"]))
        chains = remarks.setdefault(": ".join(filter(None, [who, note])), [])
        chains += [_chain(file, callers)] if callers else []
    shown = REMARKS_PER_LINE if len(remarks) > REMARKS_PER_LINE + 1 else len(remarks)
    for remark, chains in islice(remarks.items(), shown):
        if remark:
            yield f"^ {remark}"
        for number, chain in enumerate(chains):
            yield f"  {'also ' * bool(number)}called {chain}"
    if shown < len(remarks):
        yield f"^ and {len(remarks) - shown} more at this line"


def _chain(file: str, callers: Iterable[Caller]) -> str:
    """Such as "from line 12, from main.py:40". A call names its file if that is not `file`."""
    calls = []
    for caller in callers:
        place = "line " if caller.file == file else f"{short_path(caller.file)}:"
        calls.append(f"from {place}{caller.line}")
    if len(calls) > CALLS_SHOWN:
        calls[CALLS_SHOWN - 1 : -1] = ["..."]
    return ", ".join(calls)


def _fold_cores(cores: Iterable[str]) -> str:
    """Core names, with each run of three or more written as `AIV_0..AIV_7`."""
    names = sorted(set(cores), key=_family_and_number)
    parts = []
    for _, run in groupby(enumerate(names), lambda item: _run_key(*item)):
        members = [name for _, name in run]
        parts += [f"{members[0]}..{members[-1]}"] if len(members) > 2 else members
    return ", ".join(parts)


def _family_and_number(core: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.*?)(\d+)", core)
    return (match[1], int(match[2])) if match else (core, -1)


def _run_key(position: int, core: str) -> tuple[str, int]:
    family, number = _family_and_number(core)
    return family, number - position


def _circumstances(finding: Finding) -> str:
    kernel = f"in kernel {finding.kernel} " if finding.kernel else ""
    node = f"at node {finding.node} " if finding.node else ""
    parts = [f"{kernel}{node}on {finding.soc}"]
    if finding.count > 1:
        parts.append(f"{finding.count} times")
    if finding.vendor_code:
        parts.append(f"vendor code {finding.vendor_code}")
    return ", ".join(parts)
