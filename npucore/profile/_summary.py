"""The text of `--profile`: where the estimated time and the on-chip memory go."""

import linecache
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from npucore.contract.findings import Site
from npucore.diagnostics.report import printable, short_path
from npucore.profile._collector import Collector
from npucore.profile._totals import STREAM, Totals, track_order

NOTHING = "no kernel or graph ran to be timed"
KERNELS_SHOWN = 10
ROWS_SHOWN = 5
CODE_WIDTH = 70
BAR_WIDTH = 20
# Below this share, even the busiest pipe spends most of the launch waiting.
BUSY_ENOUGH = 0.5
ROLES = {
    "S": "scalar work",
    "MTE2": "copies from global memory",
    "MTE1": "loads into the cube's buffers",
    "M": "matrix products",
    "V": "vector arithmetic",
    "FIX": "copies of the cube's results",
    "MTE3": "copies to global memory",
}

Key = TypeVar("Key")


def summarize(collector: Collector) -> str:
    """A section for each kernel and graph, the longest first."""
    ranked = sorted(collector.totals.values(), key=lambda totals: -totals.duration)
    if not ranked:
        return NOTHING
    lines = ["Profile: all times are estimates, not measurements on a card."]
    for totals in ranked[:KERNELS_SHOWN]:
        most = _nodes(totals) if totals.is_graph else _bottleneck(totals)
        for part in (_heading(totals), _shares(totals), most, _waits(totals), _memory(totals)):
            if paragraph := list(part):
                lines += ["", *paragraph]
    if rest := ranked[KERNELS_SHOWN:]:
        time = _time(sum(totals.duration for totals in rest))
        lines += ["", f"{len(rest)} shorter kernels or graphs take {time} together."]
    return "\n".join(printable(line).rstrip() for line in lines)


def _heading(totals: Totals) -> Iterator[str]:
    kind, runs = ("graph", "runs") if totals.is_graph else ("kernel", "launches")
    text = f"{kind} {totals.name} on {totals.soc}: {_time(totals.duration)}"
    if totals.runs > 1:
        each = dict.fromkeys((_time(totals.shortest), _time(totals.longest)))
        text += f" in {totals.runs} {runs} of {' to '.join(each)}"
    yield text
    if totals.failures:
        which = "It" if totals.runs == 1 else f"{totals.failures} of them"
        yield f"  {which} failed: only the work before the error is timed."


def _shares(totals: Totals) -> Iterator[str]:
    rows: list[tuple[str, ...]] = []
    for track in sorted((track for track, time in totals.busy.items() if time), key=track_order):
        share = _ratio(totals.busy[track], totals.core_time[track.core])
        bar = "#" * round(share * BAR_WIDTH)
        if track.core == STREAM:
            rows.append((track.pipe, f"{share:.0%}", bar))
        else:
            busiest = _ratio(totals.busiest[track], totals.duration)
            cores = f"{totals.cores[track.core]} x {track.core}"
            rows.append((cores, track.pipe, f"{share:.0%}", f"{busiest:.0%}", bar))
    if totals.is_graph:
        yield from _table(("Engine", ">Share", ""), rows)
    else:
        yield from _table(("Cores", "Pipe", ">Busy", ">Busiest core", ""), rows)


def _bottleneck(totals: Totals) -> Iterator[str]:
    for track, time in _largest(totals.busiest, 1):
        share = _ratio(time, totals.duration)
        role = f" ({ROLES[track.pipe]})" if track.pipe in ROLES else ""
        yield f"  Bottleneck: {track.pipe} of {track.core}{role}, busy for {share:.0%} of the time."
        if share < BUSY_ENOUGH:
            yield "  No pipe is busy half the time: the rest goes to latency and waits."


def _nodes(totals: Totals) -> Iterator[str]:
    by_type: defaultdict[str, float] = defaultdict(float)
    for (_, op_type), time in totals.nodes.items():
        by_type[op_type] += time
    yield from _table(
        (">Time", ">Share", "Op", "Longest nodes"),
        [
            (_time(time), f"{_ratio(time, totals.duration):.0%}", op_type, name[-CODE_WIDTH:])
            for (name, op_type), time in _largest(totals.nodes, 2 * ROWS_SHOWN)
        ],
    )
    for op_type, time in _largest(by_type, 1):
        yield ""
        yield f"  Bottleneck: {op_type} nodes, {_ratio(time, totals.duration):.0%} of the time."


def _waits(totals: Totals) -> Iterator[str]:
    rows = [
        (_time(time), pipe, _place(site), _code(site))
        for (site, pipe), time in _largest(totals.waits, ROWS_SHOWN)
    ]
    if rows:
        yield "  Longest waits, summed over the cores:"
        yield from _table((">Wait", "Pipe", "Line", "Code"), rows)


def _memory(totals: Totals) -> Iterator[str]:
    budgets = [budget for budget in totals.budgets.values() if budget.used]
    if budgets:
        yield "  On-chip memory, on the core that uses most:"
    for budget in budgets:
        share = _ratio(budget.used, budget.capacity)
        yield f"  {budget.space}: {budget.used:,} of {budget.capacity:,} bytes ({share:.0%})"
        buffers = sorted(budget.buffers, key=lambda buffer: -buffer.size)
        rows = [
            (f"{each.size:,}", each.name, _place(each.site), _code(each.site))
            for each in buffers[:ROWS_SHOWN]
        ]
        if rest := buffers[ROWS_SHOWN:]:
            rows.append((f"{sum(each.size for each in rest):,}", f"{len(rest)} more", "", ""))
        yield from (f"  {line}" for line in list(_table((">", "", "", ""), rows))[1:])


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligned columns. A heading that starts with `>` aligns its column to the right."""
    lines = [[heading.lstrip(">") for heading in headings], *rows] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(headings, line, widths, strict=True)
        yield "".join(
            f"  {cell:{'>' if heading[:1] == '>' else '<'}{width}}"
            for heading, cell, width in cells
        )


def _largest(times: Mapping[Key, float], count: int) -> list[tuple[Key, float]]:
    return sorted((item for item in times.items() if item[1]), key=lambda item: -item[1])[:count]


def _place(site: Site | None) -> str:
    return "" if site is None else f"{short_path(site[0])}:{site[1]}"


def _code(site: Site | None) -> str:
    code = "" if site is None else linecache.getline(*site).strip()
    return code if len(code) <= CODE_WIDTH else code[: CODE_WIDTH - 3] + "..."


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _time(microseconds: float) -> str:
    return f"{microseconds / 1000:,.2f} ms" if microseconds >= 10_000 else f"{microseconds:.2f} us"
