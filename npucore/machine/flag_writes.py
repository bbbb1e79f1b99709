"""The history of the small writes to global memory, any of which may set a hand-made flag."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from npucore.contract.hardware import BLOCK_BYTES, blocks_of
from npucore.machine.causality import Counts, Event, Past

Span = tuple[int, int]
_WHOLE_BLOCK = (1 << BLOCK_BYTES) - 1


def byte_mask(start: int, stop: int, base: int, size: int = BLOCK_BYTES) -> int:
    """A bit for each byte of `start:stop` among the `size` bytes from `base` on."""
    low, high = max(start - base, 0), min(stop - base, size)
    return (1 << high) - (1 << low) if low < high else 0


@dataclass(slots=True, eq=False)
class Write:
    """One stretch of whole blocks, from `base` on, that an instruction wrote into."""

    base: int
    old: bytes
    # A bit for each byte that it set, and for each that it changed.
    written: int
    changed: int
    atomic: bool
    writer: Event
    # Its number among the writes of its core, and what that core knew then.
    number: int
    past: Counts
    # What the writer's observers attached.
    tokens: list[Any]

    def changes(self, block: int) -> int:
        return self.changed >> block * BLOCK_BYTES - self.base & _WHOLE_BLOCK

    def sets(self, block: int) -> int:
        """An atomic write leaves alone what it does not change."""
        bits = self.changed if self.atomic else self.written
        return bits >> block * BLOCK_BYTES - self.base & _WHOLE_BLOCK

    def known_writes(self, writer: Event) -> float:
        """How many of a core's writes come before it, or with it, in every order of the cores."""
        return self.number if writer == self.writer else self.past.get(writer, 0)


@dataclass(slots=True, eq=False)
class Block:
    """The writes to 32 bytes, oldest first. A version is a number of them."""

    number: int
    writes: list[Write] = field(default_factory=list)
    # By core, the latest writer last: the places of its writes.
    places: dict[Event, list[int]] = field(default_factory=dict)
    # The version that an unrecorded write replaced. Nothing before it can be seen any more.
    oldest: int = 0

    def add(self, write: Write) -> None:
        own = self.places[write.writer] = self.places.pop(write.writer, [])
        own.append(len(self.writes))
        self.writes.append(write)

    def known_version(self, past: Past | Write, least: int) -> int:
        """The oldest version, from `least` on, that has each write which `past` knows of."""
        version = max(least, self.oldest)
        for writer, places in reversed(self.places.items()):
            if places[-1] < version:
                break
            known = past.known_writes(writer)
            if count := bisect_right(places, known, key=lambda place: self.writes[place].number):
                version = max(version, places[count - 1] + 1)
        return version

    def next_writes(self, version: int) -> Iterator[Write]:
        """Each core's first write that a version lacks."""
        for places in reversed(self.places.values()):
            if places[-1] < version:
                break
            yield self.writes[places[bisect_right(places, version - 1)]]

    def content(self, version: int) -> bytes:
        """The bytes of a version that is not the latest."""
        write = self.writes[version]
        start = self.number * BLOCK_BYTES - write.base
        return write.old[start : start + BLOCK_BYTES]


class FlagWrites:
    """One storage's writes. They are sorted into blocks only if something reads there."""

    def __init__(self) -> None:
        self._unsorted: list[Write | Span] = []
        self._blocks: dict[int, Block] = {}

    def add(self, write: Write) -> None:
        self._unsorted.append(write)

    def overwrite(self, start: int, stop: int) -> None:
        """Note a write that is no flag."""
        if self._unsorted or self._blocks:
            self._unsorted.append((start, stop))

    def within(self, spans: list[Span]) -> list[Block]:
        """The blocks of these bytes that have a history."""
        self._sort()
        blocks = self._blocks
        numbers = (number for span in spans for number in blocks_of(*span) if number in blocks)
        return [blocks[number] for number in dict.fromkeys(numbers)] if blocks else []

    def _sort(self) -> None:
        blocks = self._blocks
        for write in self._unsorted:
            if isinstance(write, Write):
                for number in blocks_of(write.base, write.base + len(write.old)):
                    if number not in blocks:
                        blocks[number] = Block(number)
                    blocks[number].add(write)
                continue
            covered = blocks_of(*write)
            for number in covered if len(covered) < len(blocks) else blocks:
                if number in covered and (block := blocks.get(number)):
                    block.oldest = len(block.writes)
        self._unsorted.clear()
