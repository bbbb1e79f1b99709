"""Draws a check's error along the graph."""

import math
from collections.abc import Sequence, Set
from typing import TYPE_CHECKING

from npucore.diagnostics.pictures import plain
from npucore.graph._survey import NodeError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Below float32's own rounding there is nothing to see.
FLOOR = 1e-8
# Up to this many nodes, each has its name on the axis.
NAMED_NODES = 30
RED, ORANGE, BLUE, GRAY = "#c1272d", "#e08a00", "#1f6fb2", "#777777"


def draw_errors(
    figure: "Figure",
    title: str,
    nodes: Sequence[NodeError],
    overflowed: Set[str],
    blamed: str | None,
) -> None:
    axes = figure.subplots()
    errors = [row.error.relative for row in nodes]
    finite = {at: error for at, error in enumerate(errors) if FLOOR < error < math.inf}
    top = 10 * max([1.0 if math.inf in errors else 1e-3, *finite.values()])
    bottom = min([1e-4, *finite.values()]) / 10
    size = 36 if len(errors) <= NAMED_NODES else 10

    def mark(points: dict[int, float], label: str, colour: str, marker: str) -> None:
        if points:
            heights = list(points.values())
            axes.scatter(list(points), heights, size, colour, marker=marker, label=label)

    exact = {at: bottom for at, error in enumerate(errors) if error <= FLOOR}
    broken = {at: top for at, error in enumerate(errors) if error == math.inf}
    mark(finite, "error of a node's output", BLUE, "o")
    mark(exact, "as in float32 (drawn at the bottom)", GRAY, "|")
    mark(broken, "Inf, NaN or another shape (drawn at the top)", RED, "x")
    heights = finite | exact | broken
    rings = [at for at, row in enumerate(nodes) if row.node in overflowed]
    if rings:
        ringed = [heights[at] for at in rings]
        axes.scatter(rings, ringed, 4 * size, "none", edgecolors=ORANGE, label="overflows")
    for at, row in enumerate(nodes):
        if row.node == blamed:
            label = f"first to blame: {plain(row.node)}"
            axes.axvline(at, color=ORANGE, linestyle="--", linewidth=1, zorder=0, label=label)

    axes.set(yscale="log", ylim=(bottom / 2, top * 2), ylabel="relative error against float32")
    axes.set_xlabel("node, in the order of the graph")
    axes.set_title(title)
    axes.grid(axis="y", alpha=0.3)
    if len(errors) <= NAMED_NODES:
        names = [plain(row.node, 24) for row in nodes]
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
    if errors:
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
