"""The tiler classes. Where Ascend C's call returns -1, theirs raises `TilingError`."""

from typing import NamedTuple

from npucore.ascendc.matmul.tiling import LAYOUT_FIELDS, Shape, TCubeTiling
from npucore.ascendc.tiler.enums import (
    CubeFormat,
    DataType,
    DequantType,
    MatrixMadType,
    MatrixTraverse,
    ScheduleType,
    TPosition,
)
from npucore.ascendc.tiler.search import (
    SUM_BYTES,
    Room,
    TilingError,
    Wish,
    choose_base,
    choose_share,
    share_count,
    units_for,
)
from npucore.contract.hardware import FRACTAL_ROWS, Soc, Space
from npucore.device import current_device
from npucore.machine.chip import Chip
from npucore.numerics.sizes import ceil_div, round_up
from npucore.platform import find_soc
from npucore.plugins import registry

_IN_UB = (TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)
# The search grows with the cores on offer, and no SoC comes near this.
_MOST_CORES = 4096
_QUANT_WORD_BYTES = 8
_BYTES = {
    DataType.DT_FLOAT: 4,
    DataType.DT_INT32: 4,
    DataType.DT_FLOAT16: 2,
    DataType.DT_BF16: 2,
    DataType.DT_BFLOAT16: 2,
    DataType.DT_INT8: 1,
    DataType.DT_UINT8: 1,
}


class PlatformAscendC:
    """A SoC's core count and buffer sizes."""

    def __init__(self, soc: Soc) -> None:
        if not isinstance(soc, Soc):
            raise TypeError("a PlatformAscendC comes from PlatformAscendCManager")
        self._cores = int(soc.device["AICORE_CNT"])
        self._sizes = Chip(soc, registry()).memory_map.sizes


def get_instance(soc_version: str | None = None) -> PlatformAscendC:
    """The named SoC, or else the one in use."""
    return PlatformAscendC(find_soc(soc_version) if soc_version else current_device().soc)


class MatmulConfigParams(NamedTuple):
    """The kernel's template, as far as it affects the tiling."""

    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    traverse: MatrixTraverse = MatrixTraverse.NOSET
    en_vec_nd2nz: bool = False


class _Solution(NamedTuple):
    """The product that was tiled, one core's share of it, and the base block."""

    shape: Shape
    share: Shape
    base: Shape

    @property
    def grid(self) -> tuple[int, int, int]:
        shape, share, _ = self
        return share_count(shape, share), ceil_div(shape.m, share.m), ceil_div(shape.n, share.n)


class MatmulApiTilingBase:
    """What all three tilers offer."""

    def __init__(self, platform: PlatformAscendC, /) -> None:
        self._platform = platform
        self._sizes = dict(platform._sizes)
        self._cores = 1
        self._types = dict.fromkeys(("a", "b", "c", "bias"), DataType.DT_FLOAT)
        self._transposes_a = self._transposes_b = self._c_in_ub = False
        self._has_bias = self._has_quant_vector = self._cuts_k = False
        self._traverse = MatrixTraverse.NOSET
        self._shape = Shape(-1, -1, -1)
        self._share_wishes = [Wish(), Wish(), Wish()]
        self._base_wishes = [Wish(), Wish(), Wish()]
        # Fields that go into the tiling as they are given.
        self._given: dict[str, int] = {}
        self._solution: _Solution | None = None

    def set_a_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool
    ) -> None:
        self._types["a"], self._transposes_a = data_type, is_trans

    def set_b_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool
    ) -> None:
        self._types["b"], self._transposes_b = data_type, is_trans

    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> None:
        self._types["c"], self._c_in_ub = data_type, pos in _IN_UB

    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> None:
        self._types["bias"] = data_type

    def enable_bias(self, is_bias_in: bool = False) -> None:
        self._has_bias = is_bias_in

    def set_shape(self, m: int, n: int, k: int) -> None:
        """The product to be tiled, which may be part of the whole matrices."""
        self._shape = Shape(m, n, k)

    def set_org_shape(self, org_m_in: int, org_n_in: int, org_ka_in: int, org_kb_in: int) -> None:
        """The sizes of the whole matrices."""
        self._give(m=org_m_in, n=org_n_in, k_a=org_ka_in, k_b=org_kb_in)

    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> None:
        self._give_layout("a", b, s, n, g, d)

    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> None:
        self._give_layout("b", b, s, n, g, d)

    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> None:
        self._give_layout("c", b, s, n, g, d)

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> None:
        self._give_layout("a", batch_a, m, 1, 1, k)
        self._give_layout("b", batch_b, n, 1, 1, k)
        self._give_layout("c", max(batch_a, batch_b), m, 1, 1, n)

    def set_batch_num(self, batch: int) -> None:
        self._give(batch_num=batch)

    def set_buffer_space(
        self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1
    ) -> None:
        """The bytes that the product may use. -1 means all."""
        asked = {Space.L1: l1_size, Space.L0C: l0_c_size, Space.UB: ub_size, Space.BT: bt_size}
        if min(asked.values()) < -1:
            raise TilingError("a size is negative")
        for space, size in self._platform._sizes.items():
            limit = asked.get(space, -1)
            self._sizes[space] = size if limit == -1 else min(size, limit)

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> None:
        for size in (base_m_in, base_n_in):
            if size != -1 and (size <= 0 or size % FRACTAL_ROWS):
                raise TilingError(f"base m and n must be multiples of {FRACTAL_ROWS}")
        _wish(self._base_wishes, "fixed", base_m_in, base_n_in, base_k_in)

    def set_split_range(
        self,
        max_base_m: int = -1,
        max_base_n: int = -1,
        max_base_k: int = -1,
        min_base_m: int = -1,
        min_base_n: int = -1,
        min_base_k: int = -1,
    ) -> None:
        _wish(self._base_wishes, "highest", max_base_m, max_base_n, max_base_k)
        _wish(self._base_wishes, "lowest", min_base_m, min_base_n, min_base_k)

    def set_traverse(self, traverse: MatrixTraverse) -> None:
        self._traverse = traverse

    def set_dequant_type(self, dequant_type: DequantType) -> None:
        self._has_quant_vector = dequant_type is DequantType.TENSOR

    def set_double_buffer(
        self,
        a: bool,
        b: bool,
        c: bool,
        bias: bool,
        trans_nd2nz: bool = True,
        trans_nz2nd: bool = True,
    ) -> None:
        """Changes no result: blocks are doubled whenever they fit."""

    def set_mad_type(self, mad_type: MatrixMadType) -> None:
        """Changes no result: the kernel turns HF32 on."""

    def set_sparse(self, is_sparse_in: bool = False) -> None:
        """Changes no result: a dense tiling leaves room for a sparse B."""

    def set_matmul_config_params(self, config_params: MatmulConfigParams) -> None:
        """Only the order of an outer product counts."""
        if config_params.schedule_type is ScheduleType.OUTER_PRODUCT and config_params.traverse:
            self._traverse = config_params.traverse

    def get_base_m(self) -> int:
        return self._base().m

    def get_base_n(self) -> int:
        return self._base().n

    def get_base_k(self) -> int:
        return self._base().k

    def get_tiling(self) -> TCubeTiling:
        self._solution = None
        shape, room = self._problem(), self._room()
        _, share, base = self._solution = self._solve(shape, room)
        buffers = 2 if room.holds(base, 2, 0) else 1
        return TCubeTiling(
            used_core_num=share_count(shape, share),
            **dict(zip(("m", "n", "k_a", "k_b"), (*shape, shape.k), strict=True)),
            **{f"single_core_{axis}": size for axis, size in share._asdict().items()},
            **{f"base_{axis}": size for axis, size in base._asdict().items()},
            **dict.fromkeys(("depth_a1", "depth_b1", "db_l0a", "db_l0b"), buffers),
            **dict.fromkeys(("step_m", "step_n", "step_k_a", "step_k_b", "db_l0c"), 1),
            **dict.fromkeys(("batch_m", "batch_n", "single_batch_m", "single_batch_n"), 1),
            is_bias=int(self._has_bias),
            iterate_order=int(self._traverse is MatrixTraverse.FIRSTN),
            share_l1_size=room.l1_used(base, buffers),
            share_l0c_size=base.m * base.n * SUM_BYTES,
        )._replace(**self._given)

    def _give(self, **fields: int) -> None:
        if min(fields.values()) <= 0:
            raise TilingError("sizes must be positive")
        self._given |= fields

    def _give_layout(self, operand: str, *sizes: int) -> None:
        self._give(**dict(zip(LAYOUT_FIELDS[operand], sizes, strict=True)))

    def _base(self) -> Shape:
        if self._solution is None:
            return Shape(*(wish.fixed for wish in self._base_wishes))
        return self._solution.base

    def _problem(self) -> Shape:
        """Each size from SetShape, or else SetOrgShape, or else SetSingleShape."""
        m, n, k_a, k_b = (self._given.get(name, 0) for name in ("m", "n", "k_a", "k_b"))
        sizes = zip(self._shape, (m, n, min(k_a, k_b)), self._share_wishes, strict=True)
        shape = Shape(*((org or wish.fixed) if own == -1 else own for own, org, wish in sizes))
        if min(shape) <= 0:
            raise TilingError("[[set_shape]] has not given a positive m, n and k")
        return shape

    def _room(self) -> Room:
        for name, data_type in self._types.items():
            if data_type not in _BYTES:
                raise TilingError(f"{name} is {data_type.name}, which no Matmul here takes")
        sizes, (a, b, c, bias) = self._sizes, (_BYTES[kind] for kind in self._types.values())
        # With no bias table there is no fixpipe either, and every result passes through UB.
        has_fixpipe = Space.BT in sizes
        return Room(
            l0a=sizes[Space.L0A],
            l0b=sizes[Space.L0B],
            l0c=sizes[Space.L0C],
            l1=sizes[Space.L1],
            ub=sizes[Space.UB] if self._c_in_ub or not has_fixpipe else None,
            own_tiles=self._c_in_ub and not has_fixpipe,
            bias_table=sizes.get(Space.BT) if self._has_bias else None,
            a=a,
            b=b,
            c=c,
            l1_per_column=self._has_bias * bias + self._has_quant_vector * _QUANT_WORD_BYTES,
        )

    def _solve(self, shape: Shape, room: Room) -> _Solution:
        units = units_for(room.a, self._transposes_a, self._transposes_b)
        shares, bases = self._share_wishes, self._base_wishes
        for axis, size, unit, wish in zip("mn", shape, units, bases, strict=False):
            if wish.fixed > round_up(size, unit):
                raise TilingError(
                    f"[[set_fix_split]] asks for {wish.fixed}, but {axis} is only {size}"
                )
        # A batch's matrices follow one another whole, so no core can take part of one.
        batched = "batch_num" in self._given or "c_layout_info_b" in self._given
        cores = 1 if batched else self._cores
        share = choose_share(shape, cores, units, shares, bases, self._cuts_k)
        if share_count(shape, share) >= 2**31:
            raise TilingError("shares this small need more cores than [[used_core_num]] can count")
        return _Solution(shape, share, choose_base(share, units, bases, room))


class MatmulApiTiling(MatmulApiTilingBase):
    """Tiles a product for one core."""


class BatchMatmulTiling(MatmulApiTilingBase):
    """Tiles a batch of products for one core."""

    def get_core_num(self) -> tuple[int, ...] | None:
        """The cores in all, along M, along N, and along the batches of A and of B."""
        return None if self._solution is None else (*self._solution.grid, 1, 1)


class MultiCoreMatmulTiling(MatmulApiTilingBase):
    """Shares a product among cores, and tiles each share."""

    def __init__(self, platform: PlatformAscendC, /) -> None:
        super().__init__(platform)
        self._cores = platform._cores

    def set_dim(self, dim: int) -> None:
        """The most cores to use."""
        if dim <= 0:
            raise TilingError("the number of cores must be positive")
        self._cores = min(dim, _MOST_CORES)

    def enable_multi_core_split_k(self, flag: bool) -> None:
        self._cuts_k = flag

    def set_single_shape(
        self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1
    ) -> None:
        _wish(self._share_wishes, "fixed", single_m_in, single_n_in, single_k_in)

    def set_single_range(
        self,
        max_m: int = -1,
        max_n: int = -1,
        max_k: int = -1,
        min_m: int = -1,
        min_n: int = -1,
        min_k: int = -1,
    ) -> None:
        _wish(self._share_wishes, "highest", max_m, max_n, max_k)
        _wish(self._share_wishes, "lowest", min_m, min_n, min_k)

    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> None:
        _wish(self._share_wishes, "multiple", align_m, align_n, align_k)

    def get_single_shape(self) -> tuple[int, ...] | None:
        return None if self._solution is None else tuple(self._solution.share)

    def get_core_num(self) -> tuple[int, int, int] | None:
        """The cores in all, along M and along N."""
        return None if self._solution is None else self._solution.grid


def _wish(wishes: list[Wish], field: str, *values: int) -> None:
    for wish, value in zip(wishes, values, strict=True):
        setattr(wish, field, value)
