"""An instruction of our own. The call is made up for this example: pyasc has none like it."""

import numpy as np

from npucore.backend import Array, CoreView, Flow, Op, Pipe, Pointer, dense_operands, saturating


def _distance(first: Array, second: Array, out: Array) -> None:
    np.abs(first - second, out=out)


def abs_diff(core: CoreView, dst: Pointer, src0: Pointer, src1: Pointer, count: int) -> None:
    """dst = |src0 - src1|, for `count` elements. It neither reads nor changes the mask."""
    out, first, second = dense_operands(core, "abs_diff", count, dst, src0, src1)
    effect = saturating(_distance, dst.element) if dst.element in core.saturating else _distance
    core.issue("abs_diff", Pipe.V, Flow.LANES, effect, reads=(first, second), writes=(out,))


ABS_DIFF = Op("abs_diff", abs_diff, Pipe.V)
