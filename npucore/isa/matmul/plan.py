"""What a Matmul object is told: its operands' types and its tiling."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from npucore.contract.findings import Kind
from npucore.contract.hardware import FRACTAL_ROWS, Space
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT32, INT32, DType

OP = "register_matmul"


class BatchLayout(StrEnum):
    """How the matrices of a batch lie in memory."""

    NONE = "NONE"
    NORMAL = "NORMAL"
    BSNGD = "BSNGD"
    SBNGD = "SBNGD"
    BNGS1S2 = "BNGS1S2"


@dataclass(frozen=True)
class OperandType:
    element: DType
    in_gm: bool
    fractal: bool
    may_transpose: bool
    layout: BatchLayout


@dataclass(frozen=True, kw_only=True)
class Signature:
    """What is fixed when the kernel is compiled."""

    a: OperandType
    b: OperandType
    c: OperandType
    bias: OperandType
    takes_bias: bool
    bias_per_batch: bool
    n_batch: bool
    channel_split: bool

    @property
    def accumulator(self) -> DType:
        return FLOAT32 if self.a.element.kind == "float" else INT32


class Shape(NamedTuple):
    m: int
    n: int
    k: int


class Whole(NamedTuple):
    """The sizes of the full matrices, which give the pitches."""

    m: int
    n: int
    k_a: int
    k_b: int
    c_width: int


class Axes(NamedTuple):
    """The sizes of a batched operand: batch, sequence, heads, groups and head size."""

    b: int
    s: int
    n: int
    g: int
    d: int


class Tile(NamedTuple):
    row: int
    column: int
    height: int
    width: int


@dataclass(kw_only=True)
class Tiling:
    whole: Whole
    single: Shape
    base: Shape
    step_m: int
    step_n: int
    n_first: bool
    has_bias: bool
    # How many base blocks L0A, L0B and L0C each hold.
    l0_buffers: tuple[int, int, int]
    a_axes: Axes
    b_axes: Axes
    c_axes: Axes

    @property
    def block(self) -> Tile:
        """All that one core computes."""
        return Tile(0, 0, self.single.m, self.single.n)

    def tiles(self) -> Iterator[Tile]:
        """The base tiles in the order of `iterate`."""
        (m, n, _), (base_m, base_n, _) = self.single, self.base
        rows, columns = range(0, m, base_m), range(0, n, base_n)
        if self.n_first:
            corners = _sweep(rows, columns, self.step_m)
        else:
            corners = ((row, column) for column, row in _sweep(columns, rows, self.step_n))
        return (Tile(r, c, min(base_m, m - r), min(base_n, n - c)) for r, c in corners)


def _sweep(slow: range, fast: range, step: int) -> Iterator[tuple[int, int]]:
    """All of `fast` for each group of `step` values of `slow`."""
    for first in range(0, len(slow), step):
        for along in fast:
            for across in slow[first : first + step]:
                yield across, along


def check_tiling(core: Core, signature: Signature, tiling: Tiling) -> None:
    m, n, k = tiling.base
    if min(m, n, k) <= 0:
        core.fail(
            Kind.BAD_PARAMETER,
            f"the tiling's base_m, base_n and base_k must be positive, but are {m}, {n} and {k}",
            "fill the tiling with get_tiling, and check that it returns 0",
        )
    if m % FRACTAL_ROWS or n % FRACTAL_ROWS:
        core.report(
            Kind.NOT_PORTABLE,
            f"base_m and base_n are {m} and {n}, but Matmul asks for multiples of {FRACTAL_ROWS}",
            "round them up; the last tile may be smaller",
        )
    blocks = (
        (Space.L0A, m, k, signature.a.element),
        (Space.L0B, k, n, signature.b.element),
        (Space.L0C, m, n, signature.accumulator),
    )
    for (space, height, width, element), count in zip(blocks, tiling.l0_buffers, strict=True):
        needed, size = count * height * width * element.size, core.launch.memory_map.sizes[space]
        if needed > size:
            core.fail(
                Kind.CAPACITY,
                f"the tiling puts {count} x {height} x {width} {element} in {space}: "
                f"{needed} bytes, and {core.launch.soc.name} has {size}",
                "choose smaller base_m, base_n or base_k",
            )
