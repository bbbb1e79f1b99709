"""Checks of the memory hooks."""

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import MemoryMap, Position, Soc, Space
from npucore.device import Device
from npucore.platform.ini import MAX_CORE_MEMORY_BYTES
from npucore.testing.conformance import bench
from npucore.testing.conformance.answers import Problems, ask
from npucore.testing.conformance.kernels import flagged_double

_SIZE_QUERIES = {
    Space.UB: "AICORE_UB_SIZE",
    Space.L1: "L1_SIZE",
    Space.L0A: "L0_A_SIZE",
    Space.L0B: "L0_B_SIZE",
    Space.L0C: "L0_C_SIZE",
    Space.BT: "BT_SIZE",
}


def memory_map(soc: Soc) -> Problems:
    layout: MemoryMap = ask(soc, "npucore_memory_map", required=True)
    kinds = ask(soc, "npucore_core_rules").kinds
    for position in (Position.VECIN, Position.VECOUT, Position.VECCALC):
        if layout.positions.get(position) is not Space.UB:
            yield f"{position} must be in UB, the only memory that vector instructions reach"
    for space, size in layout.sizes.items():
        if space is not Space.GM and not 0 < size <= MAX_CORE_MEMORY_BYTES:
            yield f"{space} has {size} bytes, and may have 1 to {MAX_CORE_MEMORY_BYTES}"
        if (told := soc.device.get(_SIZE_QUERIES.get(space, ""))) and told != str(size):
            yield f"{space} has {size} bytes, but {_SIZE_QUERIES[space]} says {told}"
    for space, alignment in layout.alignment.items():
        if alignment < 1 or alignment.bit_count() != 1:
            yield f"the alignment of {space} is {alignment}, which is no power of two"
    for position, space in layout.positions.items():
        if space is Space.GM:
            continue
        owners = [kind for kind in kinds if space in kind.spaces]
        if space not in layout.sizes:
            yield f"{space} holds a position, but has no size"
        if not owners:
            yield f"{space} holds a position, but no core has that memory"
        elif position not in layout.queue_events:
            yield f"a queue at {position} has no event"
        else:
            first, second = layout.queue_events[position]
            both_ways = {(first, second), (second, first)}
            if first is not second and not any(both_ways <= kind.events for kind in owners):
                events = f"{first.name}_{second.name} and {second.name}_{first.name}"
                yield f"a queue at {position} needs the events {events} on a core with {space}"
    for (source, destination), pipe in layout.paths.items():
        on_chip = {source, destination} - {Space.GM}
        if not any(pipe in kind.pipes and on_chip <= kind.spaces for kind in kinds):
            yield f"no core has both pipe {pipe.name} and the memories of {source}>{destination}"


def limits(soc: Soc) -> Problems:
    layout: MemoryMap = ask(soc, "npucore_memory_map")
    x = bench.small_numbers(soc)
    step = layout.alignment.get(Space.UB, 1)
    last = (layout.sizes[Space.UB] - x.nbytes) // step * step
    yield from bench.expect_clean("a tile at the end of UB", bench.double(soc, address=last))
    for what, address, kinds in (
        ("a tile past the end of UB", last + x.nbytes, (Kind.CAPACITY, Kind.OUT_OF_BOUNDS)),
        ("a tile that starts inside a block of UB", x.itemsize, (Kind.MISALIGNED,)),
    ):
        yield from bench.expect_fault(what, bench.double(soc, address=address), *kinds)


def allocations(soc: Soc) -> Problems:
    x = bench.small_numbers(soc)
    z = np.zeros_like(x)

    def work(device: Device) -> None:
        source, result = (device.memory.allocate(x.nbytes).view(x.dtype) for _ in range(2))
        device.memory.write(source, x)
        flagged_double[1](source, result, 0, 0, 1)
        z[:] = device.memory.read(result)

    what, errors = "a correct kernel on allocations", bench.errors_of(soc, work)
    yield from bench.expect_clean(what, errors) or bench.differences(what, z, x + x)
