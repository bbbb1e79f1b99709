"""What instructions that move elements share. The pattern lies in the accesses' layouts."""

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.contract.instructions import Flow
from npucore.contract.operands import POISON, Access, Pointer
from npucore.isa.vector.addressing import Stride, require_unified_buffer
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, Array, DType
from npucore.support.errors import NotModelledError


def check_operands(core: Core, name: str, dst: Pointer, *sources: Pointer, mode: str = "") -> None:
    """End the launch unless all are in the unified buffer and of one type that `name` takes."""
    require_unified_buffer(core, name, dst)
    for source in sources:
        check_type(core, name, "a source", source, dst.element)
    core.require(name, f"{mode}:{dst.element}" if mode else dst.element.name)


def check_type(core: Core, name: str, label: str, operand: Pointer, element: DType) -> None:
    require_unified_buffer(core, name, operand)
    if operand.element is not element:
        core.fail(
            Kind.BAD_PARAMETER,
            f"{name} has {label} of type {operand.element}, where it needs {element}",
            "change the tensor's dtype, or view it with reinterpret_cast",
        )


def peek(core: Core, name: str, access: Access) -> Array:
    """The data that decide what an instruction touches. The caller must still issue the read."""
    if Pipe.V in core.stalls.held:
        raise NotModelledError(
            f"what {name} touches depends on data, but its pipe waits for a flag that is not set "
            "yet; move the set_flag above the wait_flag"
        )
    return access.load()


def lane_offsets(count: int, size: int, repeats: int, stride: Stride) -> Array:
    """The byte offsets of repeats of any length, in the shape `(repeats, count)`."""
    block, within = np.divmod(np.arange(count, dtype=np.int64) * size, BLOCK_BYTES)
    blocks = np.add.outer(np.arange(repeats) * stride.repeat, block * stride.block)
    offsets: Array = blocks * BLOCK_BYTES + within
    return offsets


def move(
    core: Core,
    name: str,
    read: Access,
    write: Access,
    *,
    steered_by: Access | None = None,
    scratch: Access | None = None,
) -> None:
    """Copy `read` to `write`. `steered_by` holds what chose each element's place."""
    if covers_twice(write):
        # NumPy fills a strided view in any order, but stores by index in turn: the last one wins.
        start = Pointer(write.region, write.start, write.element)
        write = start.indexed(write.byte_offsets()[..., 0] - write.start, write.alignment)
    reads = (read,) if steered_by is None else (read, steered_by)
    writes = (write,) if scratch is None else (write, scratch)

    def effect(*arrays: Array) -> None:
        np.copyto(arrays[len(reads)], arrays[0])
        if scratch is not None:
            arrays[-1].fill(POISON)

    plain = steered_by is None and scratch is None
    core.issue(name, Pipe.V, Flow.COPY if plain else Flow.LANES, effect, reads, writes)


def scratch_bytes(core: Core, name: str, buffer: Pointer, size: int, *operands: Access) -> Access:
    """The part of a work buffer that a library routine overwrites while it needs `operands`."""
    require_unified_buffer(core, name, buffer)
    scratch = buffer.moved(0, UINT8).dense(size)
    if any(share_bytes(scratch, operand) for operand in operands):
        core.report(
            Kind.BAD_PARAMETER,
            f"in {name}, shared_tmp_buffer and an operand overlap, and the library writes {size} "
            "bytes of the buffer",
            "give each memory of its own",
        )
    return scratch


def covers_twice(access: Access) -> bool:
    return access.layout is not None and access.layout.overlaps_itself


def share_bytes(first: Access, second: Access) -> bool:
    if first.stop <= second.start or second.stop <= first.start:
        return False
    (starts, stops), (other_starts, other_stops) = first.runs(), second.runs()
    begun = np.searchsorted(other_starts, stops, "left")
    ended = np.searchsorted(other_stops, starts, "right")
    return bool((begun > ended).any())


def keep_apart(core: Core, name: str, write: Access, *reads: Access) -> None:
    """Report it if an instruction that cannot work in place is asked to."""
    if any(share_bytes(write, read) for read in reads):
        report_overlap(core, name)


def report_overlap(core: Core, name: str) -> None:
    core.report(
        Kind.BAD_PARAMETER,
        f"in {name}, a source and dst overlap, which the reference does not allow",
        "give dst a buffer of its own",
    )


def check_block_stride(core: Core, name: str, stride: Stride) -> None:
    if not stride.block:
        core.report(
            Kind.BAD_PARAMETER,
            f"{name} has dst block stride 0, for which the result is undefined",
            "1 writes the blocks side by side",
        )
