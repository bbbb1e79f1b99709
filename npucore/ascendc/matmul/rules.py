"""What the reference asks of a Matmul's types, tiling and arguments.

A rule that the library's code depends on gives an error. Any other gives a warning.
"""

from collections.abc import Iterator

from npucore.ascendc.enums import BatchMode, LayoutMode, MatmulPolicy
from npucore.ascendc.kernel import not_portable
from npucore.ascendc.matmul.config import MatmulConfig, Signature, Template
from npucore.ascendc.matmul.tiling import TCubeTiling
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS, Space
from npucore.contract.instructions import Atomic
from npucore.contract.operands import Pointer
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT32
from npucore.numerics.sizes import ceil_div
from npucore.support.errors import NotModelledError

_USE_TILER = "fill the tiling with [[get_tiling]], and check that it returns 0"
_ATOMICS = {0: None, 1: Atomic.ADD, 2: Atomic.MAX, 3: Atomic.MIN}
_UNMODELLED = (
    "enable_mix_dual_master",
    "intra_block_part_sum",
    "is_partial_output",
    "schedule_type",
    "batch_out_mode",
)


def require_modelled(config: MatmulConfig, policy: MatmulPolicy | None) -> None:
    for name in _UNMODELLED:
        if value := getattr(config, name):
            raise NotModelledError(f"a Matmul with [[{name}]]={value!r} in its MatmulConfig")
    if policy in (MatmulPolicy.TrianUpperMatmulPolicy, MatmulPolicy.TrianLowerMatmulPolicy):
        raise NotModelledError("a Matmul with a triangular policy")


def check_signature(core: Core, signature: Signature, remote: bool) -> None:
    (a, b, c, _, config), soc = signature, core.chip.soc.name
    if signature.is_batched and config.template is not Template.NORM:
        core.refuse(
            "a Matmul with a batch layout needs the Norm template",
            "leave [[do_norm]] on in the MatmulConfig",
        )
    if config.is_enable_channel_split and not (c.in_gm and c.is_nz and c.dtype is FLOAT32):
        not_portable(
            "Ascend C compiles [[is_enable_channel_split]] only for a float32 C that is NZ in GM",
            "turn it off",
        )
    all_normal = {a.layout, b.layout, c.layout} == {LayoutMode.NORMAL}
    if config.batch_mode is not BatchMode.BATCH_LESS_THAN_L1 and not all_normal:
        not_portable(
            "Ascend C compiles this [[batch_mode]] only where A, B and C have the NORMAL layout",
            "leave [[batch_mode]] at BATCH_LESS_THAN_L1",
        )
    if signature.is_batched and a.layout is not b.layout:
        not_portable(
            f"the reference asks for one layout of A and B, not {a.layout.name} and "
            f"{b.layout.name}",
            "store both in the same layout",
        )
    if config.template is Template.IB_SHARE and not remote:
        not_portable("the reference has [[do_ib_share_norm]] only for mixed kernels", "turn it off")
    if not core.chip.rules.matmul.through_ub:
        return
    if c.dtype.size == 1 and not c.is_nz and not config.en_vec_nd2nz:
        core.report(
            Kind.BAD_PARAMETER,
            f"on {soc} Matmul gives an ND result of {c.dtype} only with [[en_vec_nd2nz]]",
            "set [[en_vec_nd2nz]]=[[true]] in the MatmulConfig, or make C NZ",
        )
    if signature.is_batched and config.enable_set_bias and not config.is_bias_batch:
        not_portable(
            f"the reference has no [[is_bias_batch]]=[[false]] on {soc}", "repeat the bias"
        )


def check_tiling(core: Core, signature: Signature, tiling: TCubeTiling) -> None:
    config, (m, n, k) = signature.config, tiling.base
    # The library takes some sizes from the one and some from the other, so they must agree.
    for field, fixed in config.fixed_sizes().items():
        if (size := getattr(tiling, field)) != fixed:
            raise NotModelledError(
                f"a Matmul whose MatmulConfig fixes [[{field}]] at {fixed}, and whose tiling "
                f"says {size}"
            )
    if min(m, n, k) <= 0:
        core.refuse(
            "the tiling's [[base_m]], [[base_n]] and [[base_k]] must be positive, but are "
            f"{m}, {n} and {k}",
            _USE_TILER,
        )
    if not signature.is_batched:
        _check_counts(core, config, tiling)
    if broken := "; ".join((*_broken_choices(tiling), *_misaligned(core, signature, tiling))):
        not_portable(f"the tiling is outside the reference's limits: {broken}", _USE_TILER)
    if config.template is Template.MDL and (broken := "; ".join(_broken_mdl(config, tiling))):
        message = f"the MDL template cannot work with this tiling: {broken}"
        core.report(Kind.BAD_PARAMETER, message, _USE_TILER)


def require_positive(core: Core, tiling: TCubeTiling, width_of_c: int) -> None:
    whole = tiling.m, tiling.n, tiling.k_a, tiling.k_b
    if min(*tiling.single, *whole, width_of_c) <= 0:
        core.refuse(
            f"Matmul needs positive sizes, but this core's m, n and k are {tuple(tiling.single)} "
            f"and the whole [[m]], [[n]], [[k_a]] and [[k_b]] are {whole}",
            "check the tiling and [[set_tail]], and skip cores from [[used_core_num]] on",
        )


def check_tails(core: Core, name: str, config: MatmulConfig, tiling: TCubeTiling) -> None:
    """The rule on this core's sizes, which SetTail may have changed."""
    (m, n, _), base = tiling.single, tiling.base
    if (m % base.m or n % base.n) and config.template is Template.BASIC_BLOCK:
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] computes {m} x {n}, but with [[do_basic_block]] it takes only whole base "
            f"tiles of {base.m} x {base.n}",
            "use the Norm template where there are tails",
        )


def check_pitch(
    core: Core, name: str, what: str, shape: tuple[int, int], pitch: int, longest: int = 0
) -> None:
    """`shape` is this core's part of a row-major matrix, whose rows lie `pitch` apart."""
    height, width = shape
    if height > 1 and width > pitch:
        not_portable(
            f"[[{name}]] takes {width} columns of {what}, which has only {pitch}, so its rows "
            "overlap",
            "check the tiling's [[m]], [[n]], [[k_a]] and [[k_b]], or call [[set_org_shape]]",
        )
    if height > 1 and 0 < longest < pitch:
        core.report(
            Kind.BAD_PARAMETER,
            f"the rows of {what} lie {pitch} elements apart, and Matmul's copy holds at most "
            f"{longest}",
            "set [[intrinsics_check]]=[[true]] in the MatmulConfig",
        )


def require_unbatched(core: Core, name: str, signature: Signature) -> None:
    if signature.is_batched:
        core.refuse(
            f"a Matmul with the batch layout {signature.a.layout.name} has no [[{name}]]",
            "call [[iterate_batch]], or leave the layouts at NONE",
        )


def require_one_tile(what: str, tiling: TCubeTiling) -> None:
    if tiling.single_core_m > tiling.base_m or tiling.single_core_n > tiling.base_n:
        raise NotModelledError(f"{what} over more than one base tile")


def atomic_of(core: Core, name: str, en_atomic: int) -> Atomic | None:
    if en_atomic not in _ATOMICS:
        core.refuse(
            f"[[{name}]] has [[en_atomic]] {en_atomic}", "pass 0 (off), 1 (add), 2 (max) or 3 (min)"
        )
    return _ATOMICS[en_atomic]


def check_waiting(core: Core, name: str, c: Pointer, *, sync: bool, waits: bool) -> None:
    if waits:
        require_asynchronous(core, f"[[{name}]] with [[wait_{name}]]", sync)
    if not sync and c.space is not Space.GM:
        core.refuse(
            f"[[{name}]] with [[sync]]=[[false]] needs a GlobalTensor: no result would reach UB",
            "pass [[sync]]=[[true]], or take the result in GM",
        )


def require_asynchronous(core: Core, what: str, sync: bool) -> None:
    if sync:
        core.refuse(f"{what} is only for asynchronous work", "pass [[sync]]=[[false]]")


def _check_counts(core: Core, config: MatmulConfig, tiling: TCubeTiling) -> None:
    """The library divides by the steps, and waits forever for a buffer with a depth of 0."""
    names = ["depth_a1", "depth_b1", "step_m", "step_n"]
    if config.template is Template.MDL:
        names += ["step_k_a", "step_k_b"]
    if wrong := [f"[[{name}]]={count}" for name in names if (count := getattr(tiling, name)) <= 0]:
        marked = ", ".join(f"[[{name}]]" for name in names)
        core.refuse(
            f"the tiling has {', '.join(wrong)}; a card hangs or faults unless these are positive",
            f"give each of {marked} a value, such as 1; or {_USE_TILER}",
        )


def _broken_choices(tiling: TCubeTiling) -> Iterator[str]:
    # The vendor's own tests leave the db fields and the steps along K at 0, so 0 passes too.
    choices = {"is_bias": 1, "iterate_order": 1, "db_l0a": 2, "db_l0b": 2, "db_l0c": 2}
    for name, highest in choices.items():
        if not 0 <= (value := getattr(tiling, name)) <= highest:
            yield f"[[{name}]] is {value}, not {highest - 1} or {highest}"
    for side, axis, depth, step, step_k in _l1_caches(tiling):
        if step_k > 0 and step > 0 and depth not in (step * step_k, 2 * step * step_k):
            yield (
                f"[[depth_{side}1]] is {depth}, not once or twice [[step_{axis}]] * "
                f"[[step_k_{side}]], which is {step * step_k}"
            )


def _misaligned(core: Core, signature: Signature, tiling: TCubeTiling) -> Iterator[str]:
    a, b, c, _, config = signature
    lanes, columns = BLOCK_BYTES // a.dtype.size, BLOCK_BYTES // c.dtype.size
    along_k = lanes if b.is_trans and not a.is_trans else FRACTAL_ROWS
    units = {"base_m": FRACTAL_ROWS, "base_n": FRACTAL_ROWS, "base_k": along_k}
    # The pages differ on which axis of an NZ operand counts blocks, so either unit will do.
    least = min(lanes, FRACTAL_ROWS)
    if a.is_nz:
        units |= dict.fromkeys(("m", "k_a", "single_core_m", "single_core_k"), least)
    if b.is_nz:
        units |= dict.fromkeys(("n", "k_b", "single_core_n", "single_core_k"), least)
    if c.is_nz:
        units["m"] = FRACTAL_ROWS
        units["n"] = columns if config.is_enable_channel_split else max(columns, FRACTAL_ROWS)
    elif core.chip.rules.matmul.through_ub:
        units["n"] = columns
    for name, unit in units.items():
        if (size := getattr(tiling, name)) % unit:
            yield f"[[{name}]] is {size}, not a multiple of {unit}"


def _broken_mdl(config: MatmulConfig, tiling: TCubeTiling) -> Iterator[str]:
    """The MDL template fills L1 with all of a step's blocks at once."""
    blocks = ceil_div(tiling.single_core_k, tiling.base_k)
    preloaded = {1: "m", 2: "n"}.get(config.do_mte2_preload)
    for side, axis, depth, step, step_k in _l1_caches(tiling):
        most = 2 if config.do_special_mdl and side == "b" else 1
        if depth < step * step_k:
            yield f"[[depth_{side}1]] is {depth}, below [[step_{axis}]] * [[step_k_{side}]]"
        if blocks > step_k and step > most:
            yield f"[[step_{axis}]] is {step}, though [[step_k_{side}]] does not cover K"
        if blocks > step_k and preloaded == axis:
            yield f"[[do_mte2_preload]] is on, though [[step_k_{side}]] does not cover K"
    few, many = sorted(ceil_div(blocks, step_k) for step_k in (tiling.step_k_a, tiling.step_k_b))
    if few > 0 and many % few:
        yield f"[[step_k_a]] and [[step_k_b]] cut K into {few} and {many} parts"


def _l1_caches(tiling: TCubeTiling) -> Iterator[tuple[str, str, int, int, int]]:
    """For A and B: its letter, its other axis, its depth, and its steps along that axis and K."""
    yield "a", "m", tiling.depth_a1, tiling.step_m, tiling.step_k_a
    yield "b", "n", tiling.depth_b1, tiling.step_n, tiling.step_k_b
