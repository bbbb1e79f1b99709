"""Choosing each core's share of a product, and the base blocks within it.

Kernels often assume that shares are equal and hold whole base tiles, so such cuts always win.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import lcm

from npucore.ascendc.matmul.tiling import Shape
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS
from npucore.numerics.sizes import ceil_div, round_up

_LARGEST_BASE = 256
SUM_BYTES = 4


class TilingError(Exception):
    """A tiler refuses a call, for which Ascend C returns -1. The message says why."""


@dataclass
class Wish:
    """What the user asks of one size. Anything below 1 is left open."""

    fixed: int = -1
    lowest: int = -1
    highest: int = -1
    multiple: int = -1

    def allows(self, size: int) -> bool:
        return size >= self.lowest and (self.highest <= 0 or size <= self.highest)


@dataclass(frozen=True, kw_only=True)
class Room:
    """The bytes on offer, and those that each element takes."""

    l0a: int
    l0b: int
    l0c: int
    l1: int
    # None where the memory plays no part.
    ub: int | None
    # Tiles of C that the library keeps in UB for itself, beside those of the kernel.
    own_tiles: int
    bias_table: int | None
    a: int
    b: int
    c: int
    # Per column, for the bias and the quantisation words.
    l1_per_column: int

    def l1_used(self, base: Shape, depth: int) -> int:
        blocks = (base.m * self.a + base.n * self.b) * base.k
        return depth * blocks + base.n * self.l1_per_column

    def holds(self, base: Shape, depth: int, ub_tiles: int) -> bool:
        m, n, k = base
        return (
            depth * m * k * self.a <= self.l0a
            and depth * n * k * self.b <= self.l0b
            and m * n * SUM_BYTES <= self.l0c
            and self.l1_used(base, depth) <= self.l1
            and (self.ub is None or (ub_tiles + self.own_tiles) * m * n * self.c <= self.ub)
            and (self.bias_table is None or n * SUM_BYTES <= self.bias_table)
        )


def choose_share(
    shape: Shape,
    cores: int,
    units: Shape,
    wishes: Sequence[Wish],
    base: Sequence[Wish],
    cut_k: bool,
) -> Shape:
    """The smallest share that needs at most `cores`. K is cut only where that is asked for."""
    limits = (cores, cores, cores if cut_k else 1)
    options = [
        _shares(size, limit, lcm(unit, max(tile.fixed, 1), max(wish.multiple, 1)), wish)
        for size, limit, unit, wish, tile in zip(shape, limits, units, wishes, base, strict=True)
    ]
    if not all(options):
        raise TilingError("no share of the matrices lies within [[set_single_range]]")

    def cost(share: Shape) -> tuple[int, ...]:
        return share.m * share.n * share.k, -share.k, share.m + share.n, share.m

    # Where the wishes need more cores than there are, take the fewest that meet them.
    budget = max(cores, share_count(shape, Shape(*map(max, options))))
    return min((Shape(*sizes) for sizes in _within(budget, shape, options)), key=cost)


def _within(
    cores: int, sizes: Sequence[int], options: Sequence[list[int]]
) -> Iterator[tuple[int, ...]]:
    """Each choice of a share for every axis that needs at most `cores`. Options ascend."""
    if not sizes:
        yield ()
        return
    for share in reversed(options[0]):
        parts = ceil_div(sizes[0], share)
        if parts > cores:
            return
        for rest in _within(cores // parts, sizes[1:], options[1:]):
            yield share, *rest


def share_count(shape: Shape, share: Shape) -> int:
    m, n, k = (ceil_div(size, part) for size, part in zip(shape, share, strict=True))
    return m * n * k


def _shares(size: int, most: int, unit: int, wish: Wish) -> list[int]:
    if wish.fixed > 0:
        return [min(wish.fixed, size)]
    steps = ceil_div(size, unit)
    shares = {min(ceil_div(steps, parts) * unit, size) for parts in range(1, min(most, steps) + 1)}
    if wish.highest >= unit:
        shares.add(min(wish.highest // unit * unit, size))
    allowed = sorted(share for share in shares if wish.allows(share) or share == size < wish.lowest)
    even = [share for share in allowed if size % share == 0]
    return even if even and size % unit == 0 else allowed


def choose_base(share: Shape, units: Shape, wishes: Sequence[Wish], room: Room) -> Shape:
    """The largest base tile that fits, with two in UB unless the user fixed its size."""
    heights, widths, depths = map(_bases, share, units, wishes)
    if not (heights and widths and depths):
        raise TilingError("no base block lies within [[set_split_range]]")

    def merit(tile: tuple[int, int]) -> tuple[int, ...]:
        m, n = tile
        return (share.m % m == 0) + (share.n % n == 0), m * n, -m - n

    tiles = sorted(product(heights, widths), key=merit, reverse=True)
    for buffers, ub_tiles in ((2, 2), (1, 2), (2, 1), (1, 1)):
        for m, n in tiles:
            for k in reversed(depths):
                if room.holds(Shape(m, n, k), buffers, ub_tiles):
                    return Shape(m, n, k)
    raise TilingError(
        f"even a base block of {heights[0]} x {widths[0]} x {depths[0]} does not fit the buffers"
    )


def _bases(size: int, unit: int, wish: Wish) -> list[int]:
    if wish.fixed > 0:
        return [wish.fixed]
    least = max(round_up(wish.lowest, unit), unit)
    largest = max(min(round_up(size, unit), _LARGEST_BASE), least)
    return [base for base in range(least, largest + 1, unit) if wish.allows(base)]


def units_for(a_bytes: int, a_transposed: bool, b_transposed: bool) -> Shape:
    """What sizes must be multiples of, so that blocks are whole fractals."""
    wide = max(BLOCK_BYTES // a_bytes, FRACTAL_ROWS)
    return Shape(
        wide if a_transposed else FRACTAL_ROWS, FRACTAL_ROWS if b_transposed else wide, wide
    )
