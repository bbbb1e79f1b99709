"""Accesses that are faulty, or that follow no stride, so that they cannot be views of memory."""

from typing import NoReturn

from npucore.contract.findings import Kind
from npucore.contract.hardware import Space
from npucore.contract.instructions import Instruction
from npucore.contract.operands import ADDRESS_LIMIT, Access, Region
from npucore.machine.context import Context
from npucore.numerics.dtypes import Array


def beyond_addresses(core: Context, name: str, region: Region, offset: int) -> NoReturn:
    """End the launch over an access that is too far from its region to be followed."""
    core.fail(
        Kind.OUT_OF_BOUNDS,
        f"[[{name}]] reaches {region.describe(offset)}, which is beyond every address",
        "check the offset: an unsigned number that went below 0 looks like this",
    )


def refuse_wild_addresses(core: Context, instruction: Instruction) -> None:
    for access in instruction.reads + instruction.writes:
        farthest = max(access.start, access.stop, key=abs)
        if abs(farthest) >= ADDRESS_LIMIT:
            beyond_addresses(core, instruction.name, access.region, farthest)


def report_faults(core: Context, instruction: Instruction) -> None:
    for access in instruction.reads:
        _check(core, instruction, access, writing=False)
    for access in instruction.writes:
        _check(core, instruction, access, writing=True)


def apply_carefully(instruction: Instruction) -> None:
    """Run the effect on copies wherever the memory itself cannot be handed over."""
    reads = [access.load() if access.view is None else access.view for access in instruction.reads]
    writes: list[Array] = []
    copies: list[tuple[Access, Array]] = []
    for access in instruction.writes:
        if access.view is not None and access.region.writable:
            writes.append(access.view)
        else:
            writes.append(access.load())
            copies.append((access, writes[-1]))
    instruction.effect(*reads, *writes)
    for access, values in copies:
        access.store(values)


def _check(core: Context, instruction: Instruction, access: Access, *, writing: bool) -> None:
    region, ended = access.region, access.ended
    misaligned = access.address % access.alignment
    if access.start == access.stop:
        return
    if access.in_bounds and not (ended or misaligned or (writing and not region.writable)):
        return
    does = f"[[{instruction.name}]] {'writes' if writing else 'reads'}"
    here = core.locate(instruction.site, instruction.pipe)
    if ended and ended.freed_at is not None:
        core.report(
            Kind.USE_AFTER_FREE,
            f"{does} {region.name} after it was freed",
            f"move the [[free_tensor]] of line {ended.freed_at[1]} below the tensor's last use",
            locations=[here, core.locate(ended.freed_at, note="freed here")],
            vendor_code="ErrorWrite1" if writing else "ErrorRead1",
        )
    elif writing and ended and ended.enqueued_at is not None:
        core.report(
            Kind.USE_AFTER_FREE,
            f"{does} {region.name} after [[enque]] and before [[deque]]",
            f"move the [[enque]] of line {ended.enqueued_at[1]} below this write, "
            "or call [[deque]] first",
            locations=[here, core.locate(ended.enqueued_at, note="enqueued here")],
            vendor_code="ErrorWrite3",
        )
    if region.displaced_at is not None:
        core.report(
            Kind.NOT_PORTABLE,
            f"{does} {region.name}, but the TPipe has since given out the same memory again",
            "get the tensor again after [[reset]] and [[init_buffer]]; pop the stack buffer once, "
            "after the last [[init_buffer]], and slice it",
            locations=[here, core.locate(region.displaced_at, note="given out again here")],
        )
    if not access.in_bounds:
        size = region.stop - region.start
        if access.start < region.start:
            excess = f"starting {region.start - access.start} bytes before it"
        else:
            excess = f"ending {access.stop - region.stop} bytes past it"
        in_global_memory = region.storage.space is Space.GM
        core.report(
            Kind.OUT_OF_BOUNDS,
            f"{does} {region.describe(access.start)} to {region.describe(access.stop)}, "
            f"but {region.name} has {size} bytes: {excess}",
            "check the offset, and shorten the last tile to what is left of the array"
            if in_global_memory
            else "make the buffer larger (its length is in bytes), or the access smaller",
            locations=[here],
            vendor_code="ErrorWrite2" if writing else "ErrorRead3",
        )
    if writing and not region.writable:
        core.report(
            Kind.OUT_OF_BOUNDS,
            f"{does} {region.describe(access.start)}, but that array is read-only",
            "pass a writable array",
            locations=[here],
        )
    if misaligned:
        step = max(access.alignment // access.element.size, 1)
        core.report(
            Kind.MISALIGNED,
            f"{does} {region.describe(access.start)}, at {region.storage.space} address "
            f"{access.address}, which is not a multiple of {access.alignment} bytes",
            f"start at a multiple of {step} {access.element} elements, and pad rows if needed",
            locations=[here],
            vendor_code="ErrorWrite4" if writing else "ErrorRead4",
        )
