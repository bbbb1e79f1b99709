"""From what a tiler has been told to the fields of a tiling."""

from typing import NamedTuple

from npucore.asc.adv._typed import INT32_MAX
from npucore.asc.lib.host._enums import DataType, MatrixTraverse
from npucore.asc.lib.host._search import (
    NoTilingError,
    Room,
    Wish,
    choose_base,
    choose_share,
    share_count,
    units_for,
)
from npucore.ascendc.matmul.plan import Shape
from npucore.contract.hardware import Space
from npucore.numerics.sizes import round_up

_BYTES = {
    DataType.DT_FLOAT: 4,
    DataType.DT_INT32: 4,
    DataType.DT_FLOAT16: 2,
    DataType.DT_BF16: 2,
    DataType.DT_BFLOAT16: 2,
    DataType.DT_INT8: 1,
    DataType.DT_UINT8: 1,
}
_QUANT_WORD_BYTES = 8


class Solution(NamedTuple):
    """The whole product, one core's share of it, the base block, and the tiling's fields."""

    shape: Shape
    share: Shape
    base: Shape
    fields: dict[str, int]


class Request:
    """What the setters of one tiler have asked for. `sizes` are the buffers' bytes on offer."""

    def __init__(self, sizes: dict[Space, int]) -> None:
        self.sizes = sizes
        self.cores = 1
        self.cut_k = False
        self.types = dict.fromkeys(("a", "b", "c", "bias"), DataType.DT_FLOAT)
        self.transposed = {"a": False, "b": False}
        self.c_in_ub = self.bias = self.quant_vector = False
        self.traverse = MatrixTraverse.NOSET
        self.shape: Shape | None = None
        self.share_wishes = [Wish(), Wish(), Wish()]
        self.base_wishes = [Wish(), Wish(), Wish()]
        # Fields that go into the tiling as they are given.
        self.given: dict[str, int] = {}

    def solve(self) -> Solution:
        """Raises `NoTilingError` if nothing meets the request."""
        shape, room = self._problem(), self._room()
        units = units_for(room.a, self.transposed["a"], self.transposed["b"])
        for axis, size, unit, wish in zip("mn", shape, units, self.base_wishes, strict=False):
            if wish.fixed > round_up(size, unit):
                raise NoTilingError(
                    f"set_fix_split asks for {wish.fixed}, but {axis} is only {size}"
                )
        # A batch's matrices follow one another whole, so no core can take part of one.
        batched = "batch_num" in self.given or "c_layout_info_b" in self.given
        cores = 1 if batched else self.cores
        share = choose_share(shape, cores, units, self.share_wishes, self.base_wishes, self.cut_k)
        if share_count(shape, share) > INT32_MAX:
            raise NoTilingError("shares this small need more cores than used_core_num can count")
        base = choose_base(share, units, self.base_wishes, room)
        buffers = 2 if room.holds(base, 2, 0) else 1
        fields = {
            "used_core_num": share_count(shape, share),
            **dict(zip(("m", "n", "k_a", "k_b"), (*shape, shape.k), strict=True)),
            **{f"single_core_{axis}": size for axis, size in share._asdict().items()},
            **{f"base_{axis}": size for axis, size in base._asdict().items()},
            **dict.fromkeys(("depth_a1", "depth_b1", "db_l0a", "db_l0b"), buffers),
            **dict.fromkeys(("step_m", "step_n", "step_k_a", "step_k_b", "db_l0c"), 1),
            **dict.fromkeys(("batch_m", "batch_n", "single_batch_m", "single_batch_n"), 1),
            "is_bias": self.bias,
            "iterate_order": self.traverse is MatrixTraverse.FIRSTN,
            "share_l1_size": room.l1_used(base, buffers),
            "share_l0c_size": base.m * base.n * _BYTES[DataType.DT_FLOAT],
            **self.given,
        }
        return Solution(shape, share, base, fields)

    def _problem(self) -> Shape:
        """Each size from `set_shape`, or else `set_org_shape`, or else `set_single_shape`."""
        given = self.given
        whole = (
            given.get("m", 0),
            given.get("n", 0),
            min(given.get("k_a", 0), given.get("k_b", 0)),
        )
        sizes = zip(self.shape or (-1, -1, -1), whole, self.share_wishes, strict=True)
        shape = Shape(*((org or wish.fixed) if own == -1 else own for own, org, wish in sizes))
        if min(shape) <= 0:
            raise NoTilingError("set_shape has not given a positive m, n and k")
        return shape

    def _room(self) -> Room:
        for name, data_type in self.types.items():
            if data_type not in _BYTES:
                raise NoTilingError(f"{name} is {data_type.name}, which no Matmul here takes")
        sizes, size = self.sizes, {name: _BYTES[kind] for name, kind in self.types.items()}
        # With no bias table there is no fixpipe either, and every result passes through UB.
        through_ub = self.c_in_ub or Space.BT not in sizes
        return Room(
            l0a=sizes[Space.L0A],
            l0b=sizes[Space.L0B],
            l0c=sizes[Space.L0C],
            l1=sizes[Space.L1],
            ub=sizes[Space.UB] if through_ub else None,
            own_tiles=self.c_in_ub and Space.BT not in sizes,
            bias_table=sizes.get(Space.BT) if self.bias else None,
            a=size["a"],
            b=size["b"],
            c=size["c"],
            l1_per_column=self.bias * size["bias"] + self.quant_vector * _QUANT_WORD_BYTES,
        )
