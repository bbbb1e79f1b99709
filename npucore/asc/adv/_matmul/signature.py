"""From a Matmul's types and configuration to what the machine needs of them."""

from npucore.asc._dtypes import element_of
from npucore.asc._enums import BatchMode, CubeFormat, LayoutMode, MatmulPolicy, TPosition
from npucore.asc.adv._matmul.params import MatmulConfig, MatmulType
from npucore.ascendc.matmul.plan import BatchLayout, OperandType, Signature, Template, Tiling
from npucore.support.errors import NotModelledError

_UNMODELLED = (
    "enable_mix_dual_master",
    "intra_block_part_sum",
    "is_partial_output",
    "schedule_type",
    "batch_out_mode",
)
_FIXED_SIZES = ("single_core_m", "single_core_n", "single_core_k", "basic_m", "basic_n", "basic_k")


def signature_of(
    a: MatmulType, b: MatmulType, c: MatmulType, bias: MatmulType, config: MatmulConfig, policy: int
) -> Signature:
    for name in _UNMODELLED:
        if getattr(config, name):
            raise NotModelledError(
                f"a Matmul with {name}={getattr(config, name)!r} in its MatmulConfig"
            )
    if policy in (MatmulPolicy.TrianUpperMatmulPolicy, MatmulPolicy.TrianLowerMatmulPolicy):
        raise NotModelledError("a Matmul with a triangular policy")
    return Signature(
        a=_operand(a),
        b=_operand(b),
        c=_operand(c),
        bias=_operand(bias),
        takes_bias=bool(config.enable_set_bias),
        bias_per_batch=bool(config.is_bias_batch),
        n_batch=bool(config.is_n_batch),
        channel_split=bool(config.is_enable_channel_split),
        c_in_l0c=c.position == TPosition.CO1,
        template=_template(config),
        special_mdl=bool(config.do_special_mdl),
        preloads={1: "m", 2: "n"}.get(config.do_mte2_preload, ""),
        unit_flag=bool(config.en_unit_flag),
        shares_l0=bool(config.is_a2b2_shared),
        long_rows=bool(config.intrinsics_check),
        batch_fits_l1=config.batch_mode == BatchMode.BATCH_LESS_THAN_L1,
        trans_buffers=(2 if config.enable_ub_reuse else 4) if config.en_vec_nd2nz else 0,
    )


def check_fixed_sizes(config: MatmulConfig, tiling: Tiling) -> None:
    """The library takes some sizes from the one and some from the other, so they must agree."""
    for name, size in zip(_FIXED_SIZES, (*tiling.single, *tiling.base), strict=True):
        if getattr(config, name) not in (0, size):
            raise NotModelledError(
                f"a Matmul whose MatmulConfig has {name}={getattr(config, name)}, "
                f"and whose tiling says {size}"
            )


def _template(config: MatmulConfig) -> Template:
    """pyasc's ready-made configurations all leave `do_norm` on, and that wins."""
    if config.do_norm:
        return Template.NORM
    if config.do_multi_data_load or config.do_special_mdl:
        return Template.MDL
    if config.do_basic_block or config.do_special_basic_block:
        return Template.BASIC
    return Template.SHARED if config.do_ib_share_norm else Template.NORM


def _operand(kind: MatmulType) -> OperandType:
    return OperandType(
        element_of(kind.dtype),
        in_gm=kind.position == TPosition.GM,
        fractal=kind.format == CubeFormat.NZ,
        may_transpose=bool(kind.is_trans),
        layout=BatchLayout[LayoutMode(kind.layout).name],
    )
