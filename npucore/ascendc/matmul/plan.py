"""What a Matmul object is told: its operands' types and its tiling."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from npucore.contract.hardware import Space
from npucore.numerics.dtypes import FLOAT32, INT32, DType

OP = "register_matmul"


class BatchLayout(StrEnum):
    """How the matrices of a batch lie in memory."""

    NONE = "NONE"
    NORMAL = "NORMAL"
    BSNGD = "BSNGD"
    SBNGD = "SBNGD"
    BNGS1S2 = "BNGS1S2"


class Template(StrEnum):
    """The library's ways of filling L1. They give the same results, from different tilings."""

    NORM = "Norm"
    MDL = "MDL"
    BASIC = "BasicBlock"
    SHARED = "IBShare"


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
    c_in_l0c: bool
    template: Template
    special_mdl: bool
    # "m" or "n" if the MDL template loads ahead along that axis.
    preloads: str
    unit_flag: bool
    shares_l0: bool
    long_rows: bool
    batch_fits_l1: bool
    # How many buffers of `trans_length` bytes vector instructions change layouts in.
    trans_buffers: int

    @property
    def accumulator(self) -> DType:
        return FLOAT32 if self.a.element.kind == "float" else INT32

    @property
    def quantizes(self) -> bool:
        """Whether sums become C's type only with a scale."""
        element, accumulator = self.c.element, self.accumulator
        return not (element is accumulator or accumulator.kind == element.kind == "float")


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
    steps_k: tuple[int, int]
    # Any but 0 goes along N first.
    order: int
    has_bias: int
    # How many base blocks of A and of B L1 holds.
    depths: tuple[int, int]
    # The bytes that the library asks of the TPipe.
    shared: dict[Space, int]
    trans_length: int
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
        if self.order:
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
