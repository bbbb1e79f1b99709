"""Instructions: how one is defined, and what observers see of one that was issued."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.operands import Access
from npucore.contract.products import Product
from npucore.numerics.dtypes import Array

# Takes one array per read and then one per write, as a ufunc does, and fills the writes in place.
Effect = Callable[..., object]


class Flow(StrEnum):
    """How the first write depends on the reads.

    Further writes are padding after COPY, and scratch memory after LANES and REDUCE.
    """

    # Each element is, bit for bit, the one read's element at the same index.
    COPY = "copy"
    # Each element is computed from the reads' elements at its index, after broadcasting.
    LANES = "lanes"
    # Many elements are folded into few, or into an accumulator.
    REDUCE = "reduce"
    # Any element may depend on any element read.
    OPAQUE = "opaque"
    # The effect only moves elements, of whatever type, from its reads to its writes.
    REARRANGE = "rearrange"
    # As COPY, into global memory that only a library routine will read.
    STAGE = "stage"
    # The writes are scratch memory, and hold nothing of use afterwards.
    SPOIL = "spoil"


# No ABC, whose `isinstance` is slow: mypy alone holds subclasses to the abstract methods.
class TracedEffect:
    """An effect that can say which bits of its result come from unknown bits of its reads.

    An instruction's flow gives only an upper bound on that.
    """

    # Whether unknown bits may enter or leave by a register, so that `follow` is always due.
    uses_registers = False
    # Whether it is half of one computation, which reads in one instruction and writes in another.
    relays = False

    @abstractmethod
    def __call__(self, *arrays: Array) -> None:
        """Take one array per read and then one per write, and fill the writes."""

    @abstractmethod
    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array | None:
        """The first write's unknown bits, in row-major order. Call this before the effect.

        `unknown` has, for each read, unsigned integers of its shape and size in which each unknown
        bit is set. With no write, the answer is the unknown bits that steer the instruction, or
        None if they only go to a register.
        """


class Traced(TracedEffect):
    """A plain effect, and the function that follows unknown bits through it."""

    def __init__(
        self, effect: Effect, follow: Callable[[Sequence[Array], Sequence[Array]], Array]
    ) -> None:
        self._effect = effect
        self._follow = follow

    def __call__(self, *arrays: Array) -> None:
        self._effect(*arrays)

    def follow(self, reads: Sequence[Array], unknown: Sequence[Array]) -> Array:
        return self._follow(reads, unknown)


@dataclass(frozen=True)
class PaddingEffect:
    """An effect that also leaves arbitrary bytes in `padding`, which is not among its writes."""

    effect: Effect
    padding: tuple[Access, ...]

    def __call__(self, *arrays: Array) -> None:
        self.effect(*arrays)


def wholly_unknown(flags: Array, size: int) -> Array:
    """Unsigned integers of `size` bytes, with every bit set where a flag is."""
    bits: Array = -flags.astype(bool).astype(f"u{size}")
    return bits


def lines_up(read: Access, write: Access) -> bool:
    """Whether a read broadcasts to the shape of a write, as `Flow.LANES` promises."""
    pairs = zip(reversed(read.shape), reversed(write.shape), strict=False)
    return len(read.shape) <= len(write.shape) and all(own in (1, other) for own, other in pairs)


class Atomic(StrEnum):
    """How a write is combined with what global memory already holds."""

    ADD = "add"
    MAX = "max"
    MIN = "min"


@dataclass(frozen=True)
class Op:
    """A named instruction. `run(core, *operands)` checks its operands and calls `core.issue`.

    A core that lacks `pipe` skips the instruction. None means that `run` picks the pipe.
    """

    name: str
    run: Callable[..., Any]
    pipe: Pipe | None = None


@dataclass(eq=False, slots=True)
class Instruction:
    """An issued instruction. Only the machine makes these.

    A line that repeats its work on the same on-chip bytes may show the same object each time.
    """

    name: str
    site: Site
    pipe: Pipe
    flow: Flow
    effect: Effect
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    atomic: Atomic | None
    # The hardware itself keeps later instructions of this pipe behind this one.
    chained: bool
    # The matrix product that it computes, if any.
    product: Product | None
    # Whether it gave an `overflow` warning. Set before any other observer's `after`.
    overflowed: bool = field(default=False, init=False)
    # What the effect takes, if no access is faulty and each can be a view of the memory.
    views: list[Array] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        views = []
        for access in self.reads:
            if access.view is None or access.ended is not None:
                return
            views.append(access.view)
        for access in self.writes:
            if access.view is None or access.ended is not None or not access.region.writable:
                return
            views.append(access.view)
        self.views = views


def conflict(first: Instruction, second: Instruction) -> bool:
    """Whether one may write bytes that the other reads or writes."""
    return any(
        write.meets(other)
        for one, another in ((first, second), (second, first))
        for write in one.writes
        for other in (*another.reads, *another.writes)
    )
