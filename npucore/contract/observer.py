"""Watching a launch. Override only the methods you need: the others cost nothing."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from npucore.contract.findings import Finding, Site
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Atomic, Instruction
from npucore.contract.launch import CoreView
from npucore.contract.operands import Region
from npucore.contract.products import TiledProduct
from npucore.numerics.dtypes import DType

# Instructions whose writes to global memory are themselves the synchronisation. They are issued
# as atomic, and tell what they order through `send` and `receive`.
HANDSHAKES = frozenset({"sync_all", "ib_set", "ib_wait", "wait_pre_block", "notify_next_block"})
# The mode of such a write if a plain access can race with it. The others only look at their slots,
# or are repeated until they have had their effect.
SINGLE_POST = Atomic.MAX
# The bytes of an access that can be a hand-made flag. A cache line for each core of a chip fits.
LARGEST_FLAG = 8192


class LineEvent(StrEnum):
    """What happens to a line of a core's scalar cache."""

    FETCH = "cache_fetch"
    # The whole line goes to memory, the bytes that were not stored to included, and is dropped.
    WRITE_BACK = "cache_write_back"
    DROP = "cache_drop"


@dataclass(frozen=True)
class LineMove:
    """The `effect` of an instruction on pipe S that reports a cache event, and has no operands.

    Where `CoreRules.cache_line` is not 0, `get_value` on global memory reads what its line held
    when it was fetched, and what `set_value` writes reaches memory only with a write-back.
    """

    event: LineEvent
    region: Region
    # The line's bytes in the region's storage.
    start: int
    stop: int
    # What a write-back found in memory.
    replaced: bytes = b""

    def __call__(self) -> None:
        """The cache has already moved the bytes."""


@dataclass(frozen=True)
class Claim:
    """On-chip memory that a line takes: `count` buffers of `size` bytes each, from `start` on.

    A tensor that has an address and no length claims 0 bytes.
    """

    name: str
    site: Site
    start: int
    count: int
    size: int

    @property
    def stop(self) -> int:
        return self.start + self.count * self.size


class CoreObserver:
    """Sees one core's instructions and ordering edges, in the order in which they take effect.

    An edge has two ends. Whatever `signal` or `send` returns travels with the flag, and comes
    back as the `token` of the `wait` or `receive` that consumes it.
    """

    def before(self, instruction: Instruction) -> None:
        """An instruction is about to change memory."""

    def after(self, instruction: Instruction) -> None:
        """An instruction has changed memory."""

    def claimed(self, space: Space, claim: Claim) -> None:
        """The kernel has taken buffers in `space`, through a TPipe or by their address.

        Each core of a mixed kernel runs every line, so this core may lack that memory.
        """

    def multiplied(self, work: TiledProduct) -> None:
        """A Matmul object computes a product. Its instructions show only its loads and stores."""

    def scalar_overflowed(self, element: DType, converts: bool) -> None:
        """A scalar result does not fit `element`. It `converts`, or else it is arithmetic."""

    def signal(self, pipe: Pipe) -> Any:
        """A flag is set once all earlier work of `pipe` is done."""

    def wait(self, pipe: Pipe, token: Any) -> None:
        """Later work of `pipe` follows that flag. After a wait on S, all later work does."""

    def barrier(self, pipe: Pipe | None) -> None:
        """Later work of `pipe` follows its earlier work. None means all pipes together."""

    def send(self, pipe: Pipe | None) -> Any:
        """Other cores are told that the earlier work of `pipe`, or of all pipes, is done."""

    def receive(self, token: Any) -> None:
        """All later work of this core follows what another core sent."""

    def overtakes(self, later: Any, earlier: Any) -> bool | None:
        """Whether one `send` of this core can leave before the work that an earlier one awaits."""

    def begin_polling(self, primed: bool) -> None:
        """A loop starts whose test depends on what it reads, so it may wait for another core.

        It is `primed` if the first test uses a value that was read before the loop.
        """

    def end_polling(self) -> None:
        """The innermost such loop is over."""

    def mark(self, region: Region) -> Any:
        """The latest instruction read or wrote this global memory, and may be part of a poll."""

    def polled(self, read: Any, start: int, stop: int) -> None:
        """A marked read was a poll. Of its bytes, only `start:stop` were also used as data."""

    def saw_flag(self, write: Any, start: int, stop: int) -> None:
        """A poll has seen what another core's marked write left in `start:stop`.

        All later work of this core follows what was finished before that write began.
        """

    def finish(self) -> None:
        """The core has reached the end of the kernel."""


class Observer:
    """Sees one launch."""

    def watch(self, core: CoreView) -> CoreObserver | None:
        """A core is about to start. Return what should watch it."""

    def reported(self, finding: Finding) -> None:
        """The launch has a new finding that is not silenced. Memory is as the check saw it."""

    def finish(self, error: BaseException | None) -> None:
        """The launch is over, cut short by `error` if there is one. Findings still count."""
