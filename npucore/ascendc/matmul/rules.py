"""What the reference asks of a Matmul's types and tiling.

A rule that the library depends on gives an error. One that it gets by without gives a warning.
"""

from npucore.ascendc.matmul.plan import BatchLayout, Signature, Template, Tiling
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS
from npucore.machine.core import Core
from npucore.numerics.dtypes import FLOAT32
from npucore.numerics.sizes import ceil_div

_USE_TILER = "fill the tiling with get_tiling, and check that it returns 0"


def check_signature(core: Core, signature: Signature, remote: bool) -> None:
    a, b, c = signature.a, signature.b, signature.c
    batched, soc = a.layout is not BatchLayout.NONE, core.launch.soc.name
    if batched and signature.template is not Template.NORM:
        core.fail(
            Kind.BAD_PARAMETER,
            "a Matmul with a batch layout needs the Norm template",
            "leave do_norm on in the MatmulConfig",
        )
    if signature.channel_split and not (c.in_gm and c.fractal and c.element is FLOAT32):
        _warn(
            core,
            "Ascend C compiles is_enable_channel_split only for a float32 C that is NZ in GM",
            "turn it off",
        )
    if not signature.batch_fits_l1 and {a.layout, b.layout, c.layout} != {BatchLayout.NORMAL}:
        _warn(
            core,
            "Ascend C compiles this batch_mode only where A, B and C have the NORMAL layout",
            "leave batch_mode at BATCH_LESS_THAN_L1",
        )
    if batched and a.layout is not b.layout:
        _warn(
            core,
            f"the reference asks for one layout of A and B, not {a.layout} and {b.layout}",
            "store both in the same layout",
        )
    if signature.template is Template.SHARED and not remote:
        _warn(core, "the reference has do_ib_share_norm only for mixed kernels", "turn it off")
    if not core.launch.rules.matmul.through_ub:
        return
    if c.element.size == 1 and not c.fractal and not signature.trans_buffers:
        core.report(
            Kind.BAD_PARAMETER,
            f"on {soc} Matmul gives an ND result of {c.element} only with en_vec_nd2nz",
            "set en_vec_nd2nz=True in the MatmulConfig, or make C NZ",
        )
    if batched and signature.takes_bias and not signature.bias_per_batch:
        _warn(core, f"the reference has no is_bias_batch=False on {soc}", "repeat the bias")


def check_tiling(core: Core, signature: Signature, tiling: Tiling) -> None:
    m, n, k = tiling.base
    if min(m, n, k) <= 0:
        core.fail(
            Kind.BAD_PARAMETER,
            f"the tiling's base_m, base_n and base_k must be positive, but are {m}, {n} and {k}",
            _USE_TILER,
        )
    if signature.a.layout is BatchLayout.NONE:
        _check_counts(core, signature, tiling)
    broken = [*_broken_choices(tiling), *_broken_alignments(core, signature, tiling)]
    if broken:
        _warn(
            core, f"the tiling is outside the reference's limits: {'; '.join(broken)}", _USE_TILER
        )
    if signature.template is Template.MDL:
        _check_large_loads(core, signature, tiling)


def check_product(core: Core, name: str, signature: Signature, tiling: Tiling) -> None:
    """The rules on this core's sizes, which `set_tail` may have changed."""
    (m, n, _), base = tiling.single, tiling.base
    if signature.template is Template.BASIC and (m % base.m or n % base.n):
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} computes {m} x {n}, but with do_basic_block it takes only whole base tiles "
            f"of {base.m} x {base.n}",
            "use the Norm template where there are tails",
        )


def check_pitch(
    core: Core, name: str, what: str, shape: tuple[int, int], pitch: int, longest: int = 0
) -> None:
    """`shape` is this core's part of a row-major matrix, whose rows lie `pitch` apart."""
    height, width = shape
    if height > 1 and width > pitch:
        _warn(
            core,
            f"{name} takes {width} columns of {what}, which has only {pitch}, so its rows overlap",
            "check the tiling's m, n, k_a and k_b, or call set_org_shape",
        )
    if height > 1 and 0 < longest < pitch:
        core.report(
            Kind.BAD_PARAMETER,
            f"the rows of {what} lie {pitch} elements apart, and Matmul's copy holds at most "
            f"{longest}",
            "set intrinsics_check=True in the MatmulConfig",
        )


def _check_counts(core: Core, signature: Signature, tiling: Tiling) -> None:
    """The library divides by the steps, and waits for ever for a buffer of a depth of 0."""
    counts = dict(zip(("depth_a1", "depth_b1"), tiling.depths, strict=True))
    counts |= {"step_m": tiling.step_m, "step_n": tiling.step_n}
    if signature.template is Template.MDL:
        counts |= dict(zip(("step_k_a", "step_k_b"), tiling.steps_k, strict=True))
    if wrong := [f"{name}={count}" for name, count in counts.items() if count <= 0]:
        core.fail(
            Kind.BAD_PARAMETER,
            f"the tiling has {', '.join(wrong)}; a card hangs or faults unless these are positive",
            f"give each of {', '.join(counts)} a value, such as 1; or {_USE_TILER}",
        )


def _broken_choices(tiling: Tiling) -> list[str]:
    # pyasc's own tests leave the db fields and the steps along K at 0.
    choices = {"is_bias": (tiling.has_bias, 0, 1), "iterate_order": (tiling.order, 0, 1)}
    for memory, count in zip("abc", tiling.l0_buffers, strict=True):
        choices[f"db_l0{memory}"] = (count or 1, 1, 2)
    broken = [
        f"{name} is {value}, not {low} or {high}"
        for name, (value, low, high) in choices.items()
        if value not in (low, high)
    ]
    for side, axis, depth, step, step_k in _caches(tiling):
        if step_k > 0 and step > 0 and depth not in (step * step_k, 2 * step * step_k):
            broken.append(
                f"depth_{side}1 is {depth}, not once or twice step_{axis} * step_k_{side}, "
                f"which is {step * step_k}"
            )
    return broken


def _broken_alignments(core: Core, signature: Signature, tiling: Tiling) -> list[str]:
    a, b, c = signature.a, signature.b, signature.c
    whole, single, base = tiling.whole, tiling.single, tiling.base
    lanes = BLOCK_BYTES // a.element.size
    along_k = lanes if b.may_transpose and not a.may_transpose else FRACTAL_ROWS
    units = {
        "base_m": (base.m, FRACTAL_ROWS),
        "base_n": (base.n, FRACTAL_ROWS),
        "base_k": (base.k, along_k),
    }
    # The pages differ on which axis of an NZ operand counts blocks, so either unit will do.
    least = min(lanes, FRACTAL_ROWS)
    if a.fractal:
        units |= {"m": (whole.m, least), "k_a": (whole.k_a, least)}
        units |= {"single_core_m": (single.m, least), "single_core_k": (single.k, least)}
    if b.fractal:
        units |= {"n": (whole.n, least), "k_b": (whole.k_b, least)}
        units |= {"single_core_n": (single.n, least), "single_core_k": (single.k, least)}
    if c.fractal:
        columns = BLOCK_BYTES // c.element.size
        columns = columns if signature.channel_split else max(columns, FRACTAL_ROWS)
        units |= {"m": (whole.m, FRACTAL_ROWS), "n": (whole.n, columns)}
    elif core.launch.rules.matmul.through_ub:
        units["n"] = (whole.n, BLOCK_BYTES // c.element.size)
    return [
        f"{name} is {size}, no multiple of {unit}"
        for name, (size, unit) in units.items()
        if size % unit
    ]


def _check_large_loads(core: Core, signature: Signature, tiling: Tiling) -> None:
    """The MDL template fills L1 with all of a step's blocks at once."""
    blocks, broken = ceil_div(tiling.single.k, tiling.base.k), []
    for side, axis, depth, step, step_k in _caches(tiling):
        most = 2 if signature.special_mdl and side == "b" else 1
        if depth < step * step_k:
            broken.append(f"depth_{side}1 is {depth}, below step_{axis} * step_k_{side}")
        if blocks > step_k and step > most:
            broken.append(f"step_{axis} is {step}, though step_k_{side} does not cover K")
        if blocks > step_k and signature.preloads == axis:
            broken.append(f"do_mte2_preload is on, though step_k_{side} does not cover K")
    few, many = sorted(ceil_div(blocks, step_k) for step_k in tiling.steps_k)
    if few > 0 and many % few:
        broken.append(f"step_k_a and step_k_b cut K into {few} and {many} parts")
    if broken:
        message = f"the MDL template cannot work with this tiling: {'; '.join(broken)}"
        core.report(Kind.BAD_PARAMETER, message, _USE_TILER)


def _caches(tiling: Tiling) -> list[tuple[str, str, int, int, int]]:
    """For A and B: its letter, its other axis, its depth, and its steps along that axis and K."""
    steps = (tiling.step_m, tiling.step_n)
    return list(zip("ab", "mn", tiling.depths, steps, tiling.steps_k, strict=True))


def _warn(core: Core, message: str, hint: str) -> None:
    core.report(Kind.NOT_PORTABLE, message, hint)
