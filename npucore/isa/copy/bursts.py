"""`data_copy`: whole blocks, in one stretch or in evenly spaced bursts."""

from typing import NamedTuple

from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Operand, Span
from npucore.isa.copy.atomics import store
from npucore.isa.copy.paths import copy_path
from npucore.isa.fields import MAX_UINT12, MAX_UINT16, fields_fit, fits
from npucore.isa.operands import move, require_copied_type, rows, share_bytes
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction
from npucore.numerics.dtypes import DType

_NAME = "data_copy"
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


class DataCopyParams(NamedTuple):
    """Bursts, and the gaps between them. `data_copy` counts all in blocks of 32 bytes.

    `data_copy_pad` reads the fields as those of `DataCopyExtParams`.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


BURST_RANGES = dict.fromkeys(DataCopyParams._fields, MAX_UINT16) | {"block_count": MAX_UINT12}


@instruction(_NAME)
def data_copy(core: Decoder, dst: Operand, src: Operand, extent: int | DataCopyParams) -> None:
    """Copy a number of elements, or bursts. A copy to the bias table can widen its elements."""
    if src.space is dst.space is Space.GM:
        core.refuse(f"[[{_NAME}]] cannot go from GM to GM", "go by a local tensor")
    pipe = copy_path(core, _NAME, dst, src)
    if pipe is None:
        return
    unit = _UNITS.get((src.space, dst.space))
    if unit is None:
        core.refuse(
            f"this form of [[{_NAME}]] cannot go from {src.space} to {dst.space}",
            "[[load_data]] fills L0A and L0B; [[fixpipe]], or [[data_copy]] with further params, "
            "empties L0C",
        )
    if dst.space is Space.BT:
        core.require(_NAME, f"{src.element}>{dst.element}:BT")
    else:
        require_copied_type(core, _NAME, dst, src)
    if isinstance(extent, int):
        spans = _stretch(core, dst, src, extent, unit)
    else:
        spans = _bursts(core, dst, src, extent, unit)
    if spans is None:
        return
    read, write = spans
    if dst.space is src.space:
        _check_overlap(core, read, write)
    flow = Flow.COPY if dst.element is src.element else Flow.LANES
    store(core, _NAME, pipe, flow, move, (read,), write)


def _stretch(
    core: Decoder, dst: Operand, src: Operand, count: int, unit: int
) -> tuple[Span, Span] | None:
    """What the count form reads and writes. It drops the elements after the last whole unit."""
    if dst.element is not src.element:
        core.refuse(
            f"[[{_NAME}]] with a count cannot convert {src.element} to {dst.element}",
            "give the length in a DataCopyParams",
        )
    step = unit // src.element.size
    if not fits(core, _NAME, "count", count, (MAX_UINT16 + 1) * step - 1):
        return None
    if not count:
        _report_empty(core)
    elif count % step:
        _report_rounding(core, count, src.element, unit)
    if moved := count - count % step:
        return src.dense(moved, _alignment(src)), dst.dense(moved, _alignment(dst, unit))
    return None


def _bursts(
    core: Decoder, dst: Operand, src: Operand, params: DataCopyParams, unit: int
) -> tuple[Span, Span] | None:
    """What the bursts read and write. `block_len` measures the source, also if elements widen."""
    if not fields_fit(core, _NAME, params, BURST_RANGES):
        return None
    count, length = params.block_count, params.block_len * unit
    if not (count and length):
        _report_empty(core)
        return None
    written = length * dst.element.size // src.element.size
    return (
        rows(src, count, length, length + params.src_stride * BLOCK_BYTES, _alignment(src)),
        rows(dst, count, written, written + params.dst_stride * unit, _alignment(dst, unit)),
    )


def _alignment(operand: Operand, unit: int = BLOCK_BYTES) -> int:
    """In bytes. 0 stands for the memory's own."""
    if operand.space is Space.GM:
        return operand.element.size
    return 0 if unit == BLOCK_BYTES else unit


def _check_overlap(core: Decoder, read: Span, write: Span) -> None:
    # Bursts that all start at one place and only close up gaps never overtake their source.
    compacts = core.distance(read, write) == 0 and write.extent <= read.extent
    if not compacts and share_bytes(core, read, write):
        source, target = (
            each.region.describe(each.start) for each in map(core.access, (read, write))
        )
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{_NAME}]] from {source} to {target} overwrites its own source; the reference does "
            "not say what the card then gives",
            "copy to a buffer of its own",
        )


def _report_empty(core: Decoder) -> None:
    if not core.chip.rules.skips_empty_copies:
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{_NAME}]] has a length or a [[block_count]] of 0; here it does nothing, but on "
            f"{core.chip.soc.name} the library asks for at least 1",
            "skip the call when there is nothing to copy",
        )


def _report_rounding(core: Decoder, count: int, element: DType, unit: int) -> None:
    step = unit // element.size
    core.report(
        Kind.MISALIGNED,
        f"[[{_NAME}]] of {count} {element} elements ({count * element.size} bytes) is rounded "
        f"down to a multiple of {unit} bytes, so it moves only {count - count % step}",
        f"copy a multiple of {step} elements"
        + ", or use [[data_copy_pad]]" * core.chip.has("data_copy_pad"),
    )
