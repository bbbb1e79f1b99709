"""Operands that share bytes, and running an instruction one repeat at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.instructions import Effect
from npucore.contract.operands import Span
from npucore.isa.operands import covers_twice
from npucore.isa.vector.lanes import Lanes, element_offsets
from npucore.machine.context import Context
from npucore.numerics.dtypes import UNSIGNED_OF_SIZE, Array

# A distance at which operands cannot meet.
_FAR = 1 << 40


@dataclass(frozen=True)
class Overlap:
    """How the reads of one instruction meet its write."""

    # Per read: the bytes from the write's start to its own, or None if they lie apart.
    distances: tuple[int | None, ...]
    # Per read: within a repeat, it shares bytes with the write without being the same elements.
    partial: tuple[bool, ...]
    # Per read: it takes in what an earlier repeat wrote.
    fed: tuple[bool, ...]
    # Some bytes are written more than once.
    rewrites: bool
    # Per operand, the write last: each element's places in a scratch array of `unit`-byte cells.
    cells: tuple[Array, ...]
    unit: int
    per_repeat: int

    def report(self, core: Context, name: str, labels: Sequence[str], may_fold: bool) -> None:
        """Report each read that breaks the reference's rules. `labels` name the reads."""
        for label, in_part, fed in zip(labels, self.partial, self.fed, strict=False):
            if in_part:
                fault = f"[[{label}]] and [[dst]] overlap in part within one repeat"
                hint = "make them the very same elements, or keep them apart"
            elif fed and not (may_fold and label == "src1"):
                fault = f"a repeat reads through [[{label}]] what an earlier repeat wrote"
                hint = (
                    "only [[src1]] of [[add]], [[sub]], [[mul]], [[max]], [[min]], [[add_relu]] "
                    "and [[sub_relu]] may, for float16, float32 or int32 and with a [[dst]] or "
                    "[[src1]] repeat stride of 0"
                )
            else:
                continue
            message = f"in [[{name}]], {fault}, which the reference does not allow"
            core.report(Kind.BAD_PARAMETER, message, hint)

    def in_turn(self, effect: Effect) -> Effect:
        """`effect`, applied to one repeat after another."""
        cell = UNSIGNED_OF_SIZE[self.unit].numpy
        size = max(int(places.max()) for places in self.cells) + 1
        written = self.cells[-1]

        def run(*arrays: Array) -> None:
            scratch = np.empty(size, cell)
            operands = list(zip(self.cells, arrays, strict=True))
            for places, values in reversed(operands):
                scratch[places] = values.flatten().view(cell).reshape(places.shape)
            for start in range(0, len(written), self.per_repeat):
                repeat = slice(start, start + self.per_repeat)
                rows = [scratch[at[repeat]].view(values.dtype) for at, values in operands]
                effect(*rows)
                scratch[written[repeat]] = rows[-1].view(cell)
            out = arrays[-1]
            out[...] = scratch[written].view(out.dtype).reshape(out.shape)

        return run


def find_overlap(core: Context, lanes: Lanes, reads: Sequence[Span], write: Span) -> Overlap | None:
    """None if the order of the repeats plainly cannot matter."""
    distances = tuple(0 if read is write else core.distance(write, read) for read in reads)
    if not covers_twice(write) and all(
        distance is None or (distance == 0 and _alike(read, write))
        for read, distance in zip(reads, distances, strict=True)
    ):
        return None
    starts = [_FAR * (index + 1) if at is None else at for index, at in enumerate(distances)]
    operands = list(zip((*reads, write), (*starts, 0), strict=True))
    unit = gcd(*starts, *(span.element.size for span, _ in operands))
    addresses = [start + byte_offsets(span, unit) for span, start in operands]
    touched = np.unique(np.concatenate(addresses, axis=None))
    *sources, target = cells = [np.searchsorted(touched, address) for address in addresses]

    repeat = np.arange(lanes.count)[:, None] // lanes.per_repeat
    first_written = np.full(len(touched), lanes.repeats)
    np.minimum.at(first_written, target, np.broadcast_to(repeat, target.shape))

    def is_partial(source: Array) -> bool:
        shared = np.isin(source * lanes.repeats + repeat, target * lanes.repeats + repeat)
        return bool((shared & (source != target) if source.shape == target.shape else shared).any())

    return Overlap(
        distances=distances,
        partial=tuple(is_partial(source) for source in sources),
        fed=tuple(bool((first_written[source] < repeat).any()) for source in sources),
        rewrites=int((first_written < lanes.repeats).sum()) < target.size,
        cells=tuple(cells),
        unit=unit,
        per_repeat=lanes.per_repeat,
    )


def check_no_feeding(
    core: Context,
    name: str,
    label: str,
    read: Span,
    write: Span,
    per_repeat: tuple[int, int],
    written: str = "dst",
) -> None:
    """Report it if a repeat reads what an earlier one wrote, for operands of different shapes.

    `per_repeat` is how many elements of `read`, and of `write`, each repeat has. Work in place,
    whose writes trail its reads, is fine: the library itself relies on that.
    """
    distance = core.distance(write, read)
    if distance is None:
        return
    taken, stored = byte_offsets(read).ravel() + distance, byte_offsets(write).ravel()
    reader = np.arange(taken.size) // (per_repeat[0] * read.element.size)
    # The repeats rise, so the first mention of a byte is its first write.
    places, first = np.unique(stored, return_index=True)
    writer = first // (per_repeat[1] * write.element.size)
    found = np.minimum(np.searchsorted(places, taken), places.size - 1)
    if ((places[found] == taken) & (writer[found] < reader)).any():
        core.report(
            Kind.BAD_PARAMETER,
            f"in [[{name}]], a repeat reads through {label} what an earlier repeat wrote to "
            f"[[{written}]], which the reference does not allow",
            f"give [[{written}]] memory of its own",
        )


def byte_offsets(span: Span, unit: int = 1) -> Array:
    """A row for each element, with the offset of each of its `unit`-byte parts."""
    return element_offsets(span).reshape(-1, 1) + np.arange(0, span.element.size, unit)


def _alike(first: Span, second: Span) -> bool:
    return first.element is second.element and (
        first.layout is second.layout
        or np.array_equal(element_offsets(first), element_offsets(second))
    )
