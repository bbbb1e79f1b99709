"""What each core finds in global memory, in a launch whose loops poll.

So that no verdict depends on which core ran first, a small read does not find a write that nothing
orders before it, just as if the writer were slow. Further reads find such writes one after another.
So each loop that may have to wait does wait, and it ends at the first value that lets it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import reduce
from math import prod
from operator import or_
from typing import Any

import numpy as np

from npucore.contract.hardware import BLOCK_BYTES, blocks_of
from npucore.contract.observer import LARGEST_FLAG, LineMove
from npucore.contract.operands import Access, Storage
from npucore.machine.causality import Past
from npucore.machine.core import Core
from npucore.machine.flag_writes import Block, FlagWrites, Span, Write, byte_mask
from npucore.machine.launch import Launch
from npucore.machine.origins import spans_of
from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError

# After so many single writes, each further read finds half of those that are left.
_SINGLE_STEPS = 2
_MOST_AMBIGUOUS = 1024

# By block: its history, the version that a read found, and the oldest version that was left then.
Versions = dict[int, tuple[Block, int, int]]


class Pace(Enum):
    """How a read that a loop repeats finds the writes that it has not seen."""

    NEVER = auto()
    GRADUAL = auto()
    AT_ONCE = auto()


class _Histories(defaultdict[Storage, FlagWrites]):
    def __init__(self, launch: Launch) -> None:
        super().__init__(FlagWrites)
        # Another process may write at any moment, so then memory is left alone.
        self.may_hide = not shared_with_processes(launch)


class View:
    """One core's view. `pace_of` has an answer for each block that a loop is waiting on."""

    def __init__(self, core: Core, pace_of: Callable[[Storage, int], Pace | None]) -> None:
        self._core = core
        self._pace_of = pace_of
        self._past = core.state(Past)
        self._histories = core.launch.state(_Histories)
        # By block: the latest version that the core has found, and its looks since it last waited.
        self._found: dict[Block, int] = {}
        self._looks: dict[Block, int] = {}
        # By tested bytes of a block: the version that has been followed, and the writes left out.
        self._followed: dict[tuple[Block, int], tuple[int, list[Write]]] = {}
        # These last for one instruction.
        self._old: dict[Access, list[tuple[Span, bytes]]] = {}
        self._hidden: list[tuple[Array, Array]] = []

    def look(self, storage: Storage, spans: list[Span], *, whole: bool) -> Versions:
        """Put what the core finds into memory, until `restore`. A cache line is read `whole`."""
        found = {}
        blocks = self._histories[storage].within(spans)
        paces = {block: self._pace_of(storage, block.number) for block in blocks}
        if whole and Pace.NEVER in paces.values():
            paces = dict.fromkeys(paces, Pace.NEVER)
        for block, pace in paces.items():
            version = block.known_version(self._past, self._found.get(block, 0))
            if unseen := len(block.writes) - version:
                version += self._step(block, unseen, pace)
            found[block] = version
        if whole:
            _make_consistent(found)
        for block, version in found.items():
            if version < len(block.writes):
                memory = storage.data[_whole_blocks(_span_of(block.number))]
                self._hidden.append((memory, memory.copy()))
                memory[...] = np.frombuffer(block.content(version), np.uint8)
        self._found |= found
        return {block.number: (block, version, block.oldest) for block, version in found.items()}

    def restore(self) -> None:
        while self._hidden:
            memory, content = self._hidden.pop()
            memory[...] = content

    def end_wait(self, storage: Storage, number: int) -> None:
        """The next read of this block is a first one again."""
        for block in self._histories[storage].within([_span_of(number)]):
            self._looks.pop(block, None)

    def is_outdated(
        self, storage: Storage, spans: list[Span], read: Versions | None = None
    ) -> bool:
        """Whether these bytes have writes that a read, by default the latest, has not found."""
        found = self._found if read is None else {block: n for block, n, _ in read.values()}
        blocks = self._histories[storage].within(spans)
        return any(len(block.writes) > found.get(block, 0) for block in blocks)

    def unordered_start(self, storage: Storage, start: int) -> bytes:
        """What a block held at first, if it has been written but in no order with this core."""
        for block in self._histories[storage].within([(start, start + 1)]):
            if not block.known_version(self._past, 0):
                return block.content(0)[start % BLOCK_BYTES :]
        return b""

    def before_write(self, write: Access) -> None:
        if is_small(write):
            data = write.storage.data
            self._old[write] = [(s, data[_whole_blocks(s)].tobytes()) for s in spans_of(write)]

    def after_write(self, write: Access, *, atomic: bool) -> None:
        storage = write.storage
        if (stretches := self._old.pop(write, None)) is None:
            for span in spans_of(write):
                self._histories[storage].overwrite(*span)
            return
        tokens = self._core.watchers.mark(write.region)
        for span, old in stretches:
            self._record(storage, _whole_blocks(span), old, [span], atomic, tokens)

    def after_write_back(self, move: LineMove, stored: set[Span]) -> None:
        storage, hull = move.region.storage, _whole_blocks((move.start, move.stop))
        old, offset = bytearray(storage.data[hull]), move.start - hull.start
        old[offset : offset + len(move.replaced)] = move.replaced
        tokens = self._core.watchers.mark(move.region)
        self._record(storage, hull, bytes(old), stored, False, tokens)

    def acquire(self, versions: Versions, start: int, stop: int) -> None:
        """Order the core behind the writes whose values a read found in these bytes."""
        past = self._past
        for number in versions.keys() & blocks_of(start, stop):
            base, end = _span_of(number)
            for write in self._unfollowed(*versions[number], byte_mask(start, stop, base)):
                if write.writer != past.writer:
                    past.learn(write.past)
                    past.learn({write.writer: write.number})
                    self._core.watchers.saw_flag(write.tokens, max(start, base), min(stop, end))

    def _step(self, block: Block, unseen: int, pace: Pace | None) -> int:
        """How many of a block's unordered writes this look finds."""
        if not self._histories.may_hide or pace is Pace.AT_ONCE:
            return unseen
        if pace is Pace.NEVER:
            return 0
        looks = max(self._looks.get(block, 0), pace is not None)
        self._looks[block] = looks + 1
        return min(looks, 1) if looks <= _SINGLE_STEPS else (unseen + 1) // 2

    def _record(
        self,
        storage: Storage,
        hull: slice,
        old: bytes,
        spans: Iterable[Span],
        atomic: bool,
        tokens: list[Any],
    ) -> None:
        written = reduce(or_, (byte_mask(*span, hull.start, len(old)) for span in spans), 0)
        differs = storage.data[hull] != np.frombuffer(old, np.uint8)
        changed = written & int.from_bytes(np.packbits(differs, bitorder="little"), "little")
        past = self._past
        past.writes += 1
        cause = past.writer, past.writes, past.copy(), tokens
        self._histories[storage].add(Write(hull.start, old, written, changed, atomic, *cause))

    def _unfollowed(self, block: Block, version: int, oldest: int, mask: int) -> Iterator[Write]:
        """The writes that the value of some bytes proves to have happened."""
        followed, ambiguous = self._followed.get((block, mask), (0, []))
        if version <= followed:
            return
        number, open_bytes = block.number, mask
        candidates, ambiguous = ambiguous, []
        # By core: a write that could have given the value instead.
        alternatives = {write.writer: write for write in block.next_writes(version)}
        for place in reversed(range(max(followed, oldest), version)):
            write = block.writes[place]
            if write.changes(number) & open_bytes:
                candidates.append(write)
                if not write.atomic and not (open_bytes := open_bytes & ~write.sets(number)):
                    break
            elif write.sets(number) & open_bytes:
                alternatives[write.writer] = write
        for write in candidates:
            bits = write.changes(number) & mask
            if any(
                bits & other.sets(number) and other.known_writes(write.writer) < write.number
                for other in alternatives.values()
                if other.writer != write.writer
            ):
                ambiguous.append(write)
            else:
                yield write
        self._followed[block, mask] = (version, ambiguous[-_MOST_AMBIGUOUS:])


def _make_consistent(found: dict[Block, int]) -> None:
    """Let the blocks of one cache line be of one moment."""
    for block, version in list(found.items()):
        if version:
            latest = block.writes[version - 1]
            for other in found.keys() - {block}:
                least = len(other.writes) if latest.atomic else found[other]
                found[other] = other.known_version(latest, least)


def shared_with_processes(launch: Launch) -> bool:
    """Whether another process may write to the device's memory."""
    for allocation in launch.memory.allocations():
        with suppress(UsageError):
            launch.memory.share(allocation)
            return True
    return False


def is_small(access: Access) -> bool:
    return prod(access.shape) * access.element.size <= LARGEST_FLAG


def _span_of(block: int) -> Span:
    return block * BLOCK_BYTES, (block + 1) * BLOCK_BYTES


def _whole_blocks(span: Span) -> slice:
    blocks = blocks_of(*span)
    return slice(blocks.start * BLOCK_BYTES, blocks.stop * BLOCK_BYTES)
