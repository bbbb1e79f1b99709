"""Instructions: how one is defined, and what observers see of one that was issued."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.operands import Access

# Takes one array per read and then one per write, as a ufunc does, and fills the writes in place.
Effect = Callable[..., object]


class Flow(StrEnum):
    """How the first write depends on the reads. Any further write depends on all of them."""

    # Each element is, bit for bit, the one read's element at the same index.
    COPY = "copy"
    # Each element is computed from the reads' elements at its index, after broadcasting.
    LANES = "lanes"
    # Many elements are folded into few, or into an accumulator.
    REDUCE = "reduce"
    # Any element may depend on any element read.
    OPAQUE = "opaque"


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


class Instruction:
    """An issued instruction. Only the machine makes these."""

    __slots__ = ("atomic", "chained", "effect", "flow", "name", "pipe", "reads", "site", "writes")

    def __init__(
        self,
        name: str,
        site: Site,
        pipe: Pipe,
        flow: Flow,
        effect: Effect,
        reads: tuple[Access, ...],
        writes: tuple[Access, ...],
        atomic: Atomic | None,
        chained: bool,
    ) -> None:
        self.name = name
        self.site = site
        self.pipe = pipe
        self.flow = flow
        self.effect = effect
        self.reads = reads
        self.writes = writes
        self.atomic = atomic
        # The hardware itself keeps later instructions of this pipe behind this one.
        self.chained = chained
