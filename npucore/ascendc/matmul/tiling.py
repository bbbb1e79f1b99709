"""How a Matmul object cuts its work."""

from collections.abc import Iterator
from typing import NamedTuple


class Shape(NamedTuple):
    m: int
    n: int
    k: int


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


class TCubeTiling(NamedTuple):
    """A Matmul object's sizes and buffers. The host makes it, by hand or with a tiler."""

    used_core_num: int = 0
    m: int = 0
    n: int = 0
    k_a: int = 0
    k_b: int = 0
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    base_m: int = 0
    base_n: int = 0
    base_k: int = 0
    depth_a1: int = 0
    depth_b1: int = 0
    step_m: int = 0
    step_n: int = 0
    is_bias: int = 0
    trans_length: int = 0
    iterate_order: int = 0
    share_mode: int = 0
    share_l1_size: int = 0
    share_l0c_size: int = 0
    share_ub_size: int = 0
    batch_m: int = 0
    batch_n: int = 0
    single_batch_m: int = 0
    single_batch_n: int = 0
    step_k_a: int = 0
    step_k_b: int = 0
    depth_a_l1_cache_ub: int = 0
    depth_b_l1_cache_ub: int = 0
    db_l0a: int = 0
    db_l0b: int = 0
    db_l0c: int = 0
    a_layout_info_b: int = 0
    a_layout_info_s: int = 0
    a_layout_info_n: int = 0
    a_layout_info_g: int = 0
    a_layout_info_d: int = 0
    b_layout_info_b: int = 0
    b_layout_info_s: int = 0
    b_layout_info_n: int = 0
    b_layout_info_g: int = 0
    b_layout_info_d: int = 0
    c_layout_info_b: int = 0
    c_layout_info_s1: int = 0
    c_layout_info_n: int = 0
    c_layout_info_g: int = 0
    c_layout_info_s2: int = 0
    batch_num: int = 0

    @property
    def single(self) -> Shape:
        """One core's share of the product."""
        return Shape(self.single_core_m, self.single_core_n, self.single_core_k)

    @property
    def base(self) -> Shape:
        """What the cube multiplies at a time."""
        return Shape(self.base_m, self.base_n, self.base_k)

    @property
    def share_of_c(self) -> Tile:
        return Tile(0, 0, self.single_core_m, self.single_core_n)

    def axes(self, operand: str) -> Axes:
        """The batch layout of "a", "b" or "c"."""
        return Axes(*(getattr(self, name) for name in LAYOUT_FIELDS[operand]))

    def tiles(self) -> Iterator[Tile]:
        """The base tiles in the order of Iterate. Any order but 0 goes along N first."""
        (m, n, _), (base_m, base_n, _) = self.single, self.base
        rows, columns = range(0, m, base_m), range(0, n, base_n)
        if self.iterate_order:
            corners = _sweep(rows, columns, self.step_m)
        else:
            corners = ((row, column) for column, row in _sweep(columns, rows, self.step_n))
        return (Tile(r, c, min(base_m, m - r), min(base_n, n - c)) for r, c in corners)


# The fields that hold each operand's `Axes`.
LAYOUT_FIELDS = {
    operand: [name for name in TCubeTiling._fields if name.startswith(f"{operand}_layout_info_")]
    for operand in "abc"
}
# The fields of a MatmulApiStaticTiling, in which -1 leaves a value open.
STATIC_FIELDS = (
    *(name for name in TCubeTiling._fields if not name.endswith(("batch_m", "batch_n"))),
    "mx_type_para",
)


def _sweep(slow: range, fast: range, step: int) -> Iterator[tuple[int, int]]:
    """All of `fast` for each group of `step` values of `slow`."""
    for first in range(0, len(slow), step):
        for along in fast:
            for across in slow[first : first + step]:
                yield across, along
