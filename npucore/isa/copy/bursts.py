"""`data_copy`: whole blocks, in one stretch or in evenly spaced bursts."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Effect, Flow, Op
from npucore.contract.operands import Access, Pointer
from npucore.isa.copy.atomics import AtomicMode
from npucore.isa.copy.operands import (
    Bursts,
    bursts_fit,
    copy_path,
    doubt_empty,
    fits,
    move,
    require_one_type,
    rows,
)
from npucore.isa.rearrange.moves import share_bytes
from npucore.machine.core import Core
from npucore.numerics.dtypes import DType

_NAME = "data_copy"
_COPY, _GM = Flow.COPY, Space.GM
_REMEMBERED_STREAMS = 1024
_MAX_FIELD = 0xFFFF
# The bytes in a unit of length and of destination gap. The cube's own buffers are absent:
# they are filled and emptied by instructions that know their fractal layout.
_UNITS = {
    (Space.GM, Space.UB): BLOCK_BYTES,
    (Space.GM, Space.L1): BLOCK_BYTES,
    (Space.UB, Space.GM): BLOCK_BYTES,
    (Space.UB, Space.UB): BLOCK_BYTES,
    (Space.UB, Space.L1): BLOCK_BYTES,
    (Space.L1, Space.GM): BLOCK_BYTES,
    (Space.L1, Space.UB): BLOCK_BYTES,
    (Space.L1, Space.BT): 64,
    (Space.L1, Space.FB): 128,
}


class _Route(NamedTuple):
    pipe: Pipe
    unit: int
    dst_alignment: int
    src_alignment: int
    issue: Callable[..., None]


class _Routes(dict[tuple[Space, DType, Space, DType], _Route]):
    """The routes that a core has already been found to have."""

    def __init__(self, core: Core) -> None:
        super().__init__()


class _Streams(dict[object, tuple[Access, int, int, Pipe, Callable[..., None]]]):
    """The sound copies of a count between GM and the chip, by all but their offset in GM.

    Each has its access on chip, its length and alignment in GM, its pipe and how to issue it.
    """

    def __init__(self, core: Core) -> None:
        super().__init__()


def data_copy(core: Core, dst: Pointer, src: Pointer, extent: int | Bursts) -> None:
    """Copy a number of elements, or bursts whose length and gaps are counted in blocks."""
    streams = core.state(_Streams)
    if outward := dst.region.storage.space is _GM:
        near, far = src, dst
    else:
        near, far = dst, src
    region, element = far.region, far.element
    key = (
        near.region,
        near.offset,
        near.element,
        region,
        element,
        extent,
        outward,
        near.generation.usable,
    )
    stream = streams.get(key)
    if stream is None:
        _copy_anew(core, dst, src, extent, key)
        return
    on_chip, length, alignment, pipe, issue = stream
    start = far.offset
    in_memory = Access(far, start, start + length, element, None, alignment)
    if outward:
        issue(_NAME, pipe, _COPY, move, (on_chip,), (in_memory,))
    else:
        issue(_NAME, pipe, _COPY, move, (in_memory,), (on_chip,))


def _copy_anew(
    core: Core, dst: Pointer, src: Pointer, extent: int | Bursts, stream_key: object
) -> None:
    routes = core.state(_Routes)
    key = (dst.region.storage.space, dst.element, src.region.storage.space, src.element)
    route = routes.get(key)
    if route is None:
        route = _find_route(core, dst, src)
        if route is None:
            return
        routes[key] = route
    pipe, unit, dst_alignment, src_alignment, issue = route
    if dst.element is not src.element:
        _widen_bias(core, route, dst, src, extent)
        return
    if isinstance(extent, int):
        length = extent * src.element.size
        sound = not length % unit and 0 < length <= _MAX_FIELD * unit
        if not sound:
            extent = _count_moved(core, extent, src.element, unit)
            if not extent:
                return
        read, write = src.dense(extent, src_alignment), dst.dense(extent, dst_alignment)
        if sound and _GM in (read.space, write.space):
            streams = core.state(_Streams)
            if len(streams) >= _REMEMBERED_STREAMS:
                streams.clear()
            near, far = (read, write) if write.space is _GM else (write, read)
            streams[stream_key] = (near, length, far.alignment, pipe, issue)
    else:
        count, length = extent.block_count, extent.block_len * unit
        if not bursts_fit(core, _NAME, extent, _MAX_FIELD, _MAX_FIELD):
            return
        if not (count and length):
            doubt_empty(core, _NAME)
            return
        read = rows(src, count, length, length + extent.src_gap * BLOCK_BYTES, src_alignment)
        write = rows(dst, count, length, length + extent.dst_gap * unit, dst_alignment)
    issue(_NAME, pipe, _COPY, move, (read,), (write,))


def _widen_bias(
    core: Core, route: _Route, dst: Pointer, src: Pointer, extent: int | Bursts
) -> None:
    """The length counts the source's bytes, so the destination takes twice as many."""
    if isinstance(extent, int):
        core.fail(
            Kind.BAD_PARAMETER,
            f"data_copy with a count cannot convert {src.element} to {dst.element}",
            "give the length in a DataCopyParams",
        )
    count, length = extent.block_count, extent.block_len * route.unit
    if bursts_fit(core, _NAME, extent, _MAX_FIELD, _MAX_FIELD) and count and length:
        read = rows(src, count, length, length + extent.src_gap * BLOCK_BYTES)
        write = rows(dst, count, 2 * length, 2 * length + extent.dst_gap * route.unit)
        core.issue(_NAME, route.pipe, Flow.LANES, move, (read,), (write,))


def _find_route(core: Core, dst: Pointer, src: Pointer) -> _Route | None:
    if src.space is dst.space is Space.GM:
        core.fail(Kind.BAD_PARAMETER, "data_copy cannot go from GM to GM", "go by a local tensor")
    pipe = copy_path(core, _NAME, dst, src)
    if pipe is None:
        return None
    unit = _UNITS.get((src.space, dst.space))
    if unit is None:
        core.fail(
            Kind.BAD_PARAMETER,
            f"this form of data_copy cannot go from {src.space} to {dst.space}",
            "load_data fills L0A and L0B; fixpipe, or data_copy with further params, empties L0C",
        )
    if dst.space is Space.BT:
        core.require(_NAME, f"{src.element}>{dst.element}:BT")
    else:
        require_one_type(core, _NAME, dst, src)
    size = src.element.size
    src_alignment = size if src.space is Space.GM else 0
    if dst.space is Space.GM:
        return _Route(pipe, unit, size, src_alignment, core.state(AtomicMode).issue)
    if dst.space is src.space:
        return _Route(pipe, unit, 0, 0, partial(_issue_within, core))
    return _Route(pipe, unit, 0 if unit == BLOCK_BYTES else unit, src_alignment, core.issue)


def _issue_within(
    core: Core,
    name: str,
    pipe: Pipe,
    flow: Flow,
    effect: Effect,
    reads: tuple[Access],
    writes: tuple[Access],
) -> None:
    """As `Core.issue`, for a copy whose two ends lie in one memory."""
    (read,), (write,) = reads, writes
    # Bursts that all start at one place and only close up gaps never overtake their source.
    if (read.start != write.start or write.stop > read.stop) and share_bytes(read, write):
        core.report(
            Kind.NOT_PORTABLE,
            f"{name} from {read.region.describe(read.start)} to "
            f"{write.region.describe(write.start)} overwrites its own source; the reference does "
            "not say what the card then gives",
            "copy to a buffer of its own",
        )
    core.issue(name, pipe, flow, effect, reads, writes)


def _count_moved(core: Core, count: int, element: DType, unit: int) -> int:
    """How many elements move when `count` is zero, out of range or no whole number of units."""
    step = unit // element.size
    if not fits(core, _NAME, "count", count, (_MAX_FIELD + 1) * step - 1):
        return 0
    if not count:
        doubt_empty(core, _NAME)
    moved = count - count % step
    if moved != count:
        padded = core.launch.chip.has("data_copy_pad")
        core.report(
            Kind.MISALIGNED,
            f"data_copy of {count} {element} elements ({count * element.size} bytes) is rounded "
            f"down to a multiple of {unit} bytes, so it moves only {moved}",
            f"copy a multiple of {step} elements{', or use data_copy_pad' * padded}",
        )
    return moved


OPS = (Op(_NAME, data_copy),)
