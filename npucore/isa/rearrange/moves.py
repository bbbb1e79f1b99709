"""What instructions that move elements share. The pattern lies in the layouts of their spans."""

from typing import TypeVar

import numpy as np

from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow
from npucore.contract.operands import POISON, Access, Operand, Span
from npucore.isa.operands import covers_twice, report_overlap, require_unified_buffer, share_bytes
from npucore.isa.vector.lanes import element_offsets
from npucore.machine.context import Context
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, Array
from npucore.support.errors import NotModelledError

Result = TypeVar("Result")


def issue_move(
    core: Context,
    name: str,
    read: Span,
    write: Span,
    *,
    steered_by: Span | None = None,
    scratch: Span | None = None,
) -> None:
    """Copy `read` to `write`. `steered_by` holds what chose each element's place."""
    reads = (read,) if steered_by is None else (read, steered_by)
    writes = (write,) if scratch is None else (write, scratch)
    target, clobbers = len(reads), scratch is not None

    def effect(*arrays: Array) -> None:
        np.copyto(arrays[target], arrays[0])
        if clobbers:
            arrays[-1].fill(POISON)

    plain = steered_by is None and scratch is None
    core.issue(name, Pipe.V, Flow.COPY if plain else Flow.LANES, effect, reads, writes)


def last_wins(dst: Operand, write: Span) -> Span:
    """`write`, such that of elements with one place the last one stays there.

    NumPy fills a strided view in any order, but stores by index in turn.
    """
    return dst.indexed(element_offsets(write)) if covers_twice(write) else write


def in_place(core: Context, dst: Operand, src: Operand) -> bool:
    """Whether both start at one address."""
    return core.distance(dst.dense(1), src.dense(1)) == 0


def peek(core: Core, name: str, access: Access) -> Array:
    """The data that decide what an instruction touches. The caller must still issue the read."""
    if Pipe.V in core.stalls.held:
        raise NotModelledError(
            f"what [[{name}]] touches depends on data, but its pipe waits for a flag that is not "
            "set yet; move the [[set_flag]] above the [[wait_flag]]"
        )
    return access.load()


def scratch_bytes(core: Context, name: str, buffer: Operand, size: int, *operands: Span) -> Span:
    """The part of a work buffer that a library routine overwrites while it needs `operands`."""
    require_unified_buffer(core, name, buffer)
    scratch = buffer.moved(0, UINT8).dense(size)
    if any(share_bytes(core, scratch, operand) for operand in operands):
        used = f"the {size} bytes that the library writes in [[shared_tmp_buffer]]"
        report_overlap(core, name, f"{used} and an operand")
    return scratch


def give(core: Core, result: Result) -> Result:
    """The action that ends a call whose result the decoder knows."""
    return result
