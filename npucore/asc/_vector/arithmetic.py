"""pyasc's lane-by-lane vector calls."""

from typing import Any

from npucore.asc._vector.calls import binary, element_scalar, unary, with_scalar
from npucore.asc._vector.forms import bind, integer, repeats, require_tensors, stride
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.machine.core import current_core

__all__ = [
    "abs",
    "add",
    "add_relu",
    "adds",
    "axpy",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "div",
    "duplicate",
    "exp",
    "fused_mul_add",
    "fused_mul_add_relu",
    "leaky_relu",
    "ln",
    "max",
    "maxs",
    "min",
    "mins",
    "mul",
    "mul_add_dst",
    "muls",
    "reciprocal",
    "relu",
    "rsqrt",
    "shift_left",
    "shift_right",
    "sqrt",
    "sub",
    "sub_relu",
]

abs = unary("abs", "dst = |src|")
exp = unary("exp", "dst = e ** src")
ln = unary("ln", "dst = ln(src)")
reciprocal = unary("reciprocal", "dst = an 8-bit estimate of 1 / src")
relu = unary("relu", "dst = max(src, 0)")
rsqrt = unary("rsqrt", "dst = an 8-bit estimate of 1 / sqrt(src)")
sqrt = unary("sqrt", "dst = sqrt(src)")
bitwise_not = unary("bitwise_not", "dst = ~src")

add = binary("add", "dst = src0 + src1")
sub = binary("sub", "dst = src0 - src1")
mul = binary("mul", "dst = src0 * src1")
div = binary("div", "dst = src0 / src1")
max = binary("max", "dst = max(src0, src1)")
min = binary("min", "dst = min(src0, src1)")
add_relu = binary("add_relu", "dst = max(src0 + src1, 0)")
sub_relu = binary("sub_relu", "dst = max(src0 - src1, 0)")
bitwise_and = binary("bitwise_and", "dst = src0 & src1")
bitwise_or = binary("bitwise_or", "dst = src0 | src1")
fused_mul_add = binary("fused_mul_add", "dst = src0 * dst + src1")
fused_mul_add_relu = binary("fused_mul_add_relu", "dst = max(src0 * dst + src1, 0)")
_mul_add_dst = binary("mul_add_dst", "dst = src0 * src1 + dst")

adds = with_scalar("adds", "dst = src + scalar")
muls = with_scalar("muls", "dst = src * scalar")
maxs = with_scalar("maxs", "dst = max(src, scalar)")
mins = with_scalar("mins", "dst = min(src, scalar)")
leaky_relu = with_scalar("leaky_relu", "dst = src * scalar if src is negative else src")
shift_left = with_scalar("shift_left", "dst = src << scalar")
shift_right = with_scalar("shift_right", "dst = src >> scalar")
axpy = with_scalar("axpy", "dst = src * scalar + dst", bare_count=True)


def mul_add_dst(dst: Pointer, src0: Pointer, src1: Pointer, *args: Any, **kwargs: Any) -> None:
    """In each lane, `dst = src0 * src1 + dst`. The remaining arguments are those of `add`."""
    _mul_add_dst(dst, src0, src1, *args, **kwargs)
    if dst.element is not src0.element:
        current_core().report(
            Kind.NOT_PORTABLE,
            f"pyasc rejects mul_add_dst from {src0.element} to {dst.element}, though the card "
            "has it",
            f"cast the sources to {dst.element} first",
        )


def duplicate(dst: Pointer, scalar: Any, *args: Any, **kwargs: Any) -> None:
    """Write `scalar` to each lane.

    After it give `count`, or `mask, repeat_times, dst_block_stride, dst_repeat_stride,
    is_set_mask=True`.
    """
    name = "duplicate"
    require_tensors(name, dst=dst)
    value = element_scalar(name, scalar, dst.element)
    given = bind(name, ("dst_block_stride", "dst_repeat_stride"), args, kwargs)
    core = current_core()
    if "count" in given:
        # pyasc accepts is_set_mask with a count here, and drops it.
        core.ops[name](core, dst, (), integer(name, "count", given["count"]), (), value)
        return
    form = repeats(name, given["mask"], given["repeat_times"], given.get("is_set_mask", True))
    steps = stride(name, given["dst_block_stride"], given["dst_repeat_stride"])
    core.ops[name](core, dst, (), form, (steps,), value)
