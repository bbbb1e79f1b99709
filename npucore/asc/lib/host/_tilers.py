"""The tiler classes. A setter returns 0, or -1 if it refuses its arguments."""

import warnings
from dataclasses import dataclass
from functools import partial

from npucore.asc._calls import Call
from npucore.asc._overloads import overloaded
from npucore.asc.adv._matmul.tiling import TCubeTiling
from npucore.asc.adv._typed import typed, typed_fields
from npucore.asc.lib.host._enums import (
    CubeFormat,
    DataType,
    DequantType,
    MatrixMadType,
    MatrixTraverse,
    ScheduleType,
    TPosition,
)
from npucore.asc.lib.host._platform import PlatformAscendC
from npucore.asc.lib.host._request import Request, Solution
from npucore.asc.lib.host._search import (
    NoTilingError,
    Wish,
    share_count,
)
from npucore.ascendc.matmul.plan import Shape
from npucore.contract.hardware import FRACTAL_ROWS, Space
from npucore.numerics.sizes import ceil_div

_IN_UB = (TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)
# The search grows with the cores on offer, and no SoC comes near this.
_MOST_CORES = 4096


def _strict(method: Call, name: str = "") -> Call:
    """As strict as pyasc's C++ bindings, which take no number for an enumeration's member."""
    return typed(method, name or method.__name__, members_only=True)


@partial(typed_fields, members_only=True)
@dataclass
class MatmulConfigParams:
    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    traverse: MatrixTraverse = MatrixTraverse.NOSET
    en_vec_nd2nz: bool = False


def _refuse(call: str, why: object) -> int:
    """Scripts seldom read the status, so say it aloud as well."""
    warnings.warn(f"{call} returns -1: {why}", RuntimeWarning, stacklevel=2)
    return -1


def _wish(wishes: list[Wish], field: str, *values: int) -> int:
    for wish, value in zip(wishes, values, strict=True):
        setattr(wish, field, value)
    return 0


class MatmulApiTilingBase:
    """What all three tilers offer."""

    def __init__(self, platform: PlatformAscendC, /) -> None:
        if not isinstance(platform, PlatformAscendC):
            raise TypeError(f"{type(self).__name__} takes the result of get_ascendc_platform()")
        self._platform = platform
        self._request = Request(dict(platform._sizes))
        self._solution: Solution | None = None

    @_strict
    def set_a_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool
    ) -> int:
        self._request.types["a"], self._request.transposed["a"] = data_type, is_trans
        return 0

    @_strict
    def set_b_type(
        self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool
    ) -> int:
        self._request.types["b"], self._request.transposed["b"] = data_type, is_trans
        return 0

    @_strict
    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        self._request.types["c"], self._request.c_in_ub = data_type, pos in _IN_UB
        return 0

    @_strict
    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        self._request.types["bias"] = data_type
        return 0

    @_strict
    def enable_bias(self, is_bias_in: bool = False) -> int:
        self._request.bias = is_bias_in
        return 0

    @_strict
    def set_shape(self, m: int, n: int, k: int) -> int:
        """The product to be tiled, which may be part of the whole matrices."""
        self._request.shape = Shape(m, n, k)
        return 0

    @overloaded
    @_strict
    def set_org_shape(self, org_m_in: int, org_n_in: int, org_k_in: int) -> int:
        """The sizes of the whole matrices."""
        return self._give("set_org_shape", m=org_m_in, n=org_n_in, k_a=org_k_in, k_b=org_k_in)

    @set_org_shape.form
    @partial(_strict, name="set_org_shape")
    def _org_shape_with_two_k(
        self, org_m_in: int, org_n_in: int, org_ka_in: int, org_kb_in: int
    ) -> int:
        return self._give("set_org_shape", m=org_m_in, n=org_n_in, k_a=org_ka_in, k_b=org_kb_in)

    @_strict
    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._layout("a", b=b, s=s, n=n, g=g, d=d)

    @_strict
    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._layout("b", b=b, s=s, n=n, g=g, d=d)

    @_strict
    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._layout("c", b=b, s1=s, n=n, g=g, s2=d)

    @_strict
    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        return (
            self.set_a_layout(batch_a, m, 1, 1, k)
            or self.set_b_layout(batch_b, n, 1, 1, k)
            or self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)
        )

    @_strict
    def set_batch_num(self, batch: int) -> int:
        return self._give("set_batch_num", batch_num=batch)

    @_strict
    def set_buffer_space(
        self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1
    ) -> int:
        """The bytes that the product may use. -1 means all."""
        asked = {Space.L1: l1_size, Space.L0C: l0_c_size, Space.UB: ub_size, Space.BT: bt_size}
        if min(asked.values()) < -1:
            return _refuse("set_buffer_space", "a size is negative")
        for space, size in self._platform._sizes.items():
            limit = asked.get(space, -1)
            self._request.sizes[space] = size if limit == -1 else min(size, limit)
        return 0

    @_strict
    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        if any(
            size != -1 and (size <= 0 or size % FRACTAL_ROWS) for size in (base_m_in, base_n_in)
        ):
            return _refuse("set_fix_split", f"base m and n must be multiples of {FRACTAL_ROWS}")
        return _wish(self._request.base_wishes, "fixed", base_m_in, base_n_in, base_k_in)

    @_strict
    def set_split_range(
        self,
        max_base_m: int = -1,
        max_base_n: int = -1,
        max_base_k: int = -1,
        min_base_m: int = -1,
        min_base_n: int = -1,
        min_base_k: int = -1,
    ) -> int:
        _wish(self._request.base_wishes, "highest", max_base_m, max_base_n, max_base_k)
        return _wish(self._request.base_wishes, "lowest", min_base_m, min_base_n, min_base_k)

    @_strict
    def set_traverse(self, traverse: MatrixTraverse) -> int:
        self._request.traverse = traverse
        return 0

    @_strict
    def set_dequant_type(self, dequant_type: DequantType) -> int:
        self._request.quant_vector = dequant_type == DequantType.TENSOR
        return 0

    @_strict
    def set_double_buffer(
        self,
        a: bool,
        b: bool,
        c: bool,
        bias: bool,
        trans_nd2nz: bool = True,
        trans_nz2nd: bool = True,
    ) -> int:
        """Changes no result: blocks are doubled whenever they fit."""
        return 0

    @_strict
    def set_mad_type(self, mad_type: MatrixMadType) -> int:
        """Changes no result: the kernel turns HF32 on."""
        return 0

    @_strict
    def set_sparse(self, is_sparce_in: bool = False) -> int:  # pyasc's spelling
        """Changes no result: a dense tiling leaves room for a sparse B."""
        return 0

    @overloaded
    @_strict
    def set_matmul_config_params(
        self,
        mm_config_type: int = 1,
        enable_l1_cache_ub: bool = False,
        schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT,
        traverse: MatrixTraverse = MatrixTraverse.NOSET,
        en_vec_nd2nz: bool = False,
    ) -> None:
        """Only the order of an outer product counts."""
        if schedule_type is ScheduleType.OUTER_PRODUCT and traverse:
            self._request.traverse = traverse

    @set_matmul_config_params.form
    @partial(_strict, name="set_matmul_config_params")
    def _config_from_record(self, config_params: MatmulConfigParams) -> None:
        self.set_matmul_config_params(**vars(config_params))

    def get_base_m(self) -> int:
        return self._base(0)

    def get_base_n(self) -> int:
        return self._base(1)

    def get_base_k(self) -> int:
        return self._base(2)

    @_strict
    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Fill `tiling` and return 0, or leave it alone and return -1."""
        try:
            self._solution = self._request.solve()
        except NoTilingError as why:
            self._solution = None
            return _refuse("get_tiling", why)
        for name in tiling.struct_fields:
            setattr(tiling, name, self._solution.fields.get(name, 0))
        return 0

    def _base(self, axis: int) -> int:
        if self._solution is None:
            return self._request.base_wishes[axis].fixed
        return self._solution.base[axis]

    def _grid(self) -> tuple[int, int, int] | None:
        if self._solution is None:
            return None
        shape, share = self._solution.shape, self._solution.share
        return share_count(shape, share), ceil_div(shape.m, share.m), ceil_div(shape.n, share.n)

    def _layout(self, operand: str, **sizes: int) -> int:
        fields = {f"{operand}_layout_info_{axis}": size for axis, size in sizes.items()}
        return self._give(f"set_{operand}_layout", **fields)

    def _give(self, call: str, **fields: int) -> int:
        if min(fields.values()) <= 0:
            return _refuse(call, "sizes must be positive")
        self._request.given |= fields
        return 0


class MatmulApiTiling(MatmulApiTilingBase):
    """Tiles a product for one core."""


class BatchMatmulTiling(MatmulApiTilingBase):
    """Tiles a batch of products for one core."""

    def get_core_num(self) -> tuple[int, ...] | None:
        """The cores in all, along M, along N, and along the batches of A and of B."""
        grid = self._grid()
        return None if grid is None else (*grid, 1, 1)


class MultiCoreMatmulTiling(MatmulApiTilingBase):
    """Shares a product among cores, and tiles each share."""

    def __init__(self, platform: PlatformAscendC, /) -> None:
        super().__init__(platform)
        self._request.cores = platform._cores

    @_strict
    def set_dim(self, dim: int) -> int:
        """The most cores to use."""
        if dim <= 0:
            return _refuse("set_dim", "the number of cores must be positive")
        self._request.cores = min(dim, _MOST_CORES)
        return 0

    @_strict
    def enable_multi_core_split_k(self, flag: bool) -> None:
        self._request.cut_k = flag

    @_strict
    def set_single_shape(
        self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1
    ) -> int:
        return _wish(self._request.share_wishes, "fixed", single_m_in, single_n_in, single_k_in)

    @_strict
    def set_single_range(
        self,
        max_m: int = -1,
        max_n: int = -1,
        max_k: int = -1,
        min_m: int = -1,
        min_n: int = -1,
        min_k: int = -1,
    ) -> int:
        _wish(self._request.share_wishes, "highest", max_m, max_n, max_k)
        return _wish(self._request.share_wishes, "lowest", min_m, min_n, min_k)

    @_strict
    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> int:
        return _wish(self._request.share_wishes, "multiple", align_m, align_n, align_k)

    def get_single_shape(self) -> tuple[int, ...] | None:
        return None if self._solution is None else tuple(self._solution.share)

    def get_core_num(self) -> tuple[int, int, int] | None:
        """The cores in all, along M and along N."""
        return self._grid()
