"""Timelines as a picture: a row for each pipe of a few cores, and a bar for every other core."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from npucore.diagnostics.pictures import TIMELINE, picture, plain
from npucore.profile._collector import Collector
from npucore.profile._summary import NOTHING
from npucore.profile._timeline import Slice, Timeline, TotalsKey, Track
from npucore.profile._totals import STREAM, family, track_order
from npucore.support.files import PathName

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

PANELS = 4
MAX_ARROWS = 150
# Panels share a time axis, to be compared, unless one is this many times as long as another.
COMPARABLE = 4
WIDTH = TIMELINE[0]
ROW_INCHES, CORE_INCHES, MARGIN_INCHES = 0.34, 0.022, 1.25
# How many characters of a slice's name fit across the whole time axis.
CHARACTERS = 170
# Pale enough for black text.
COLOURS = (
    *("#7fb3de", "#f7b267", "#8fce8a", "#ee8f8f", "#bca5dc"),
    *("#7fd6d2", "#e3d36b", "#f0aed6", "#c4a08c"),
)
CORE_COLOURS = ("#6b7a8f", "#a3b0c2")
OTHER, INK = "#c8c8c8", "#333333"


def draw(collector: Collector, path: PathName) -> None:
    """Draw the longest run of each of the kernels and graphs that take most time."""
    longest: dict[TotalsKey, Timeline] = {}
    for timeline in list(collector.timelines):
        key = timeline.key
        if timeline.duration > (longest[key].duration if key in longest else 0):
            longest[key] = timeline
    chosen = sorted(longest, key=lambda key: -collector.totals[key].duration)[:PANELS]
    panels = [_Panel(longest[key], collector.totals[key].runs) for key in longest if key in chosen]
    spans = [panel.span for panel in panels]
    if spans and max(spans) <= COMPARABLE * min(spans):
        for panel in panels:
            panel.span = max(spans)
    colours = _palette(panels)
    footer = "Estimated by npucore, not measured on a card."
    if any(piece.site for key in chosen for piece in longest[key].slices):
        footer += " :N is a source line; an arrow is a flag, and pale if it came early."
    if more := len(collector.totals) - len(panels):
        footer += f" {more} more kernels or graphs are not drawn."

    heights = [*([panel.inches for panel in panels] or [1.0]), 0.3]
    with picture(path, TIMELINE, sum(heights)) as figure:
        parts = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
        for panel, part in zip(panels, parts, strict=False):
            panel.draw(part, colours)
        if not panels:
            reason = "nothing that ran takes any time" if collector.totals else NOTHING
            parts[0].text(0.5, 0.5, plain(next(iter(collector.notes), reason), 140), ha="center")
        parts[-1].text(0.5, 0.4, footer, ha="center", fontsize=9, color=INK)


def _palette(panels: Iterable["_Panel"]) -> dict[str, str]:
    """One colour for a kind of work in all panels, for those that fill most of the picture."""
    widths: defaultdict[str, float] = defaultdict(float)
    for panel in panels:
        for piece in panel.slices:
            widths[_kind(piece)] += (piece.stop - piece.start) / panel.span
    return dict(zip(sorted(widths, key=lambda kind: -widths[kind]), COLOURS, strict=False))


class _Panel:
    """One run. Cores of a kind mostly do the same, so only the last to finish gets its pipes."""

    def __init__(self, timeline: Timeline, runs: int) -> None:
        self._timeline, self._runs = timeline, runs
        kept = max((piece.stop for piece in timeline.slices), default=0)
        self.span = (kept if timeline.dropped else timeline.duration) or 1.0
        by_core: defaultdict[str, list[Slice]] = defaultdict(list)
        for piece in timeline.slices:
            by_core[piece.track.core].append(piece)
        names = sorted(by_core, key=lambda core: track_order(Track(core, "")))
        self._cores = {core: by_core[core] for core in names if core != STREAM}
        last: dict[str, str] = {}
        for core in sorted(names, key=lambda core: -max(each.stop for each in by_core[core])):
            last.setdefault(family(core), core)
        self.slices = [piece for core in last.values() for piece in by_core[core]]
        tracks = sorted({piece.track for piece in self.slices}, key=track_order)
        self._rows = {track: row for row, track in enumerate(tracks)}
        self._has_overview = len(names) > len(last) and STREAM not in names

        self._heights = [ROW_INCHES * (max(2, len(tracks)) + bool(timeline.marks))]
        if self._has_overview:
            self._heights.append(min(2.4, max(0.6, CORE_INCHES * len(self._cores))))
        self.inches = sum(self._heights) + MARGIN_INCHES

    def draw(self, figure: "SubFigure", colours: Mapping[str, str]) -> None:
        from matplotlib.patches import Patch

        grid = figure.subplots(
            len(self._heights), sharex=True, height_ratios=self._heights, squeeze=False
        )
        pipes, lowest = grid[0, 0], grid[-1, 0]
        self._draw_pipes(pipes, colours)
        self._draw_arrows(pipes)
        self._draw_marks(pipes)
        if self._has_overview:
            self._draw_cores(lowest)
        pipes.set_title(self._title(), loc="left", fontsize=11, pad=8)
        lowest.set(xlim=(-0.005 * self.span, 1.005 * self.span), xlabel="estimated time (µs)")
        kinds = set(map(_kind, self.slices))
        keys = {plain(kind, 22): colour for kind, colour in colours.items() if kind in kinds}
        if kinds - colours.keys():
            keys["other"] = OTHER
        if keys:
            handles = [Patch(color=colour) for colour in keys.values()]
            figure.legend(
                handles, list(keys), loc="outside lower center", ncols=10, frameon=False, fontsize=8
            )

    def _title(self) -> str:
        timeline = self._timeline
        parts = [f"{plain(timeline.name)} on {plain(timeline.soc)}: {timeline.duration:,.2f} µs"]
        if timeline.failed:
            parts[0] += " until it failed"
        if self._runs > 1:
            parts.append(f"the longest of {self._runs} runs")
        if self._has_overview:
            parts.append(f"{len(self._cores)} cores; the pipes are those of the last to finish")
        if timeline.dropped:
            parts.append("only its start is drawn")
        return "; ".join(parts)

    def _draw_pipes(self, axes: "Axes", colours: Mapping[str, str]) -> None:
        bars: defaultdict[tuple[int, str], list[Slice]] = defaultdict(list)
        for piece in self.slices:
            row = self._rows[piece.track]
            bars[row, colours.get(_kind(piece), OTHER)].append(piece)
            room = int((piece.stop - piece.start) / self.span * CHARACTERS)
            if text := _caption(piece, room):
                middle = (piece.start + piece.stop) / 2
                axes.text(middle, row, text, ha="center", va="center", fontsize=7, zorder=4)
        for (row, colour), pieces in bars.items():
            # An outline would hide a slice that is hardly wider than it.
            wide = [each for each in pieces if each.stop - each.start > self.span / 300]
            axes.broken_barh(self._merged(pieces), (row - 0.32, 0.64), color=colour, linewidth=0)
            outlines = [(each.start, each.stop - each.start) for each in wide]
            axes.broken_barh(outlines, (row - 0.32, 0.64), fc="none", ec=INK, linewidth=0.3)
        names = [track.pipe if track.core == STREAM else " ".join(track) for track in self._rows]
        axes.set_yticks(range(len(names)), [plain(name, 24) for name in names], fontsize=9)
        axes.set_ylim(max(1, len(names)) - 0.5, -1.0 if self._timeline.marks else -0.5)
        tracks = list(self._rows)
        for row in range(1, len(tracks)):
            if tracks[row].core != tracks[row - 1].core:
                axes.axhline(row - 0.5, color=INK, linewidth=0.6)
        shares = axes.secondary_yaxis("right")
        busy, whole = self._timeline.busy, self._timeline.duration or 1.0
        texts = [f"{busy[track] / whole:.0%} busy" if track in busy else "" for track in tracks]
        shares.set_ticks(range(len(tracks)), texts, fontsize=8)
        shares.tick_params(length=0)
        axes.grid(axis="x", alpha=0.25)
        axes.set_axisbelow(True)

    def _draw_arrows(self, axes: "Axes") -> None:
        rows = self._rows
        arrows = [a for a in self._timeline.arrows if a.source in rows and a.target in rows]
        if len(arrows) > MAX_ARROWS:
            return
        pen = {"arrowstyle": "->", "color": INK, "lw": 0.6, "mutation_scale": 6}
        for arrow in arrows:
            source, target = rows[arrow.source], rows[arrow.target]
            edge = 0.32 if target > source else -0.32
            head, tail = (arrow.received, target - edge), (arrow.sent, source + edge)
            early = arrow.received - arrow.sent > self.span / 100
            look = {"shrinkA": 0, "shrinkB": 0, "alpha": 0.2 if early else 0.9}
            axes.annotate("", head, tail, arrowprops=pen | look)

    def _draw_marks(self, axes: "Axes") -> None:
        for index, mark in enumerate(self._timeline.marks):
            axes.axvline(mark.time, color="#c1272d", linestyle="--", linewidth=1)
            side = "left" if mark.time < self.span / 2 else "right"
            text, height = f" {plain(mark.name, 50)} ", -0.8 + 0.25 * (index % 2)
            axes.text(mark.time, height, text, ha=side, va="center", fontsize=7, color="#c1272d")

    def _draw_cores(self, axes: "Axes") -> None:
        names = list(self._cores)
        kinds = list(dict.fromkeys(map(family, names)))
        # Gaps between many thin rows would only flicker.
        height = 0.8 if len(names) <= 16 else 1.0
        for row, (core, pieces) in enumerate(self._cores.items()):
            colour = CORE_COLOURS[kinds.index(family(core)) % len(CORE_COLOURS)]
            band = (row - height / 2, height)
            axes.broken_barh(self._merged(pieces), band, color=colour, linewidth=0, aa=False)
        if height == 1:
            borders = [row - 0.5 for row in range(8, len(names), 8)]
            axes.hlines(borders, 0, self.span, color="white", linewidth=0.8)
        ticks = range(0, len(names), 8 if height == 1 else 1 + len(names) // 5)
        axes.set_yticks(ticks, [plain(names[row], 24) for row in ticks], fontsize=8)
        axes.set_ylim(len(names) - 0.5, -0.5)
        meaning = axes.secondary_yaxis("right")
        meaning.set_ticks([(len(names) - 1) / 2], ["any pipe\nbusy"], fontsize=8)
        meaning.tick_params(length=0)

    def _merged(self, pieces: Iterable[Slice]) -> Sequence[tuple[float, float]]:
        """Starts and widths, with no bar or gap too thin to see."""
        least = self.span / 3000
        bars: list[list[float]] = []
        for start, stop in sorted((piece.start, piece.stop) for piece in pieces):
            if bars and start - bars[-1][1] < least:
                bars[-1][1] = max(bars[-1][1], stop)
            else:
                bars.append([start, stop])
        return [(start, max(stop - start, 2 * least)) for start, stop in bars]


def _kind(piece: Slice) -> str:
    return str((piece.details or {}).get("op_type", piece.name))


def _caption(piece: Slice, room: int) -> str:
    """As much as fits of the slice's name and line."""
    if piece.site is None:
        return plain(piece.name, room) if room >= min(8, len(piece.name) + 1) else ""
    line = f":{piece.site[1]}"
    fitting = (text for text in (f"{piece.name} {line}", line) if len(text) <= room)
    return plain(next(fitting, ""))
