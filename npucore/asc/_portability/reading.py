"""What the readers of one kernel and its helpers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from npucore.asc._dtypes import DataType
from npucore.asc._portability.inserted_sync import SyncPlanner
from npucore.asc._portability.values import (
    LOCAL_TENSORS,
    UNKNOWN,
    Block,
    Built,
    Instance,
    RunTime,
    Scope,
    Unusable,
    Value,
)
from npucore.asc._source import Source
from npucore.contract.findings import Location, Site

ON_HOST = "work it out on the host, and pass the result in"
_REJECTS = "pyasc rejects "
# A few seconds of reading, and far more than pyasc compiles in that time.
_STEPS = 100_000


class Trap(NamedTuple):
    message: str
    hint: str
    locations: tuple[Location, ...]

    @property
    def rejects(self) -> bool:
        return self.message.startswith(_REJECTS)


@dataclass
class Build:
    """The one build that pyasc makes of a function's name, at its first call."""

    source: Source
    arguments: Scope
    site: Site
    done: bool = False


class TooLongError(Exception):
    """The kernel unrolls to more than is worth reading."""


class Reading:
    def __init__(self, site: Site) -> None:
        # The line being read, and the first line of its statement.
        self.site = self.statement = site
        # The statement of a jit function that is under way, which is all that a core knows of.
        self.running = site
        self.traps: dict[Site, Trap] = {}
        self.builds: dict[str, Build] = {}
        self.blocks = [Block(site)]
        self.pipe: Instance | None = None
        # The block in which each list mask of `select` was first built.
        self.select_masks: dict[tuple[int, ...], Block] = {}
        self.sync = SyncPlanner()
        # The globals that were read, by their module's dictionary and their name.
        self.globals: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        # What the kernel has stored in attributes of the host's objects, by their `id`.
        self.stored: dict[int, Scope] = {}
        # The plain functions that were read, and how many of them are being read.
        self.sources: dict[object, Source] = {}
        self.native_depth = 0
        self.structs: set[type] = set()
        # Whether the helper being read was built at an earlier call.
        self.repeating = False
        # The condition that decides whether the lines being read are compiled, if it is unknown.
        self.unknown_test: Site | None = None
        self._steps = 0

    def step(self, site: Site) -> None:
        self.site = self.statement = site
        if not self.native_depth:
            self.running = site
        self.spend()

    def spend(self) -> None:
        self._steps += 1
        if self._steps > _STEPS:
            raise TooLongError

    def give_up(self, cause: str, hint: str) -> None:
        self.unknown_test = None
        unchecked = "npucore has not checked whether pyasc compiles it from here on"
        self.warn(f"this kernel {cause}; {unchecked}", hint)

    def warn(self, message: str, hint: str, *also: Location, at: Site | None = None) -> Value:
        """Note a trap, by default at the current line. A line keeps one, a rejection if any."""
        site = at or self.site
        if self.unknown_test is not None:
            message = f"npucore cannot tell whether pyasc compiles this line; if so, {message}"
            also = (*also, Location(*self.unknown_test, note="this decides it"))
        old, new = self.traps.get(site), Trap(message, hint, (Location(*site), *also))
        if old is None or new.rejects > old.rejects:
            self.traps[site] = new
        return UNKNOWN

    def reject(self, what: str, hint: str, *also: Location, at: Site | None = None) -> Value:
        return self.warn(_REJECTS + what, hint, *also, at=at)

    def scalar(self, dtype: DataType | None, **details: Any) -> RunTime:
        return RunTime(self.blocks[-1], dtype, **details)

    def instance(self, kind: str, dtype: DataType | None = None, **details: Any) -> Instance:
        return Instance(self.blocks[-1], dtype, kind, **details)

    def unusable(self, what: str, hint: str) -> Unusable:
        return Unusable(what, hint, self.site)

    def use(self, value: Value) -> Value:
        """A value as an operand of the generated C++, or `UNKNOWN` if it cannot be one."""
        match value:
            case Unusable(what, hint, site):
                made = [Location(*site, note="it is made here")] * (site != self.site)
                return self.reject(f"any use of {what}", hint, *made)
            case Instance(broken=Unusable() as broken):
                return self.use(broken)
            case Built(None):
                hint = "call set_global_buffer on it first, in this function"
                return self.reject("a GlobalTensor that has no buffer yet", hint)
            case Built(Block(site) as block) if block not in self.blocks:
                return self.reject(
                    "a value that was made in another block or function",
                    "make it, or call set_global_buffer, before the block; a helper takes "
                    "run-time values only as plain arguments",
                    *[Location(*site, note="it lives only in here")]
                    * (block.outer is not None and not block.function),
                )
            case Instance() if value.kind in LOCAL_TENSORS:
                self.sync.used(value, self.site, self.blocks[-1])
        return value

    @contextmanager
    def block(self, *, function: bool = False, inlined: bool = False) -> Iterator[None]:
        """Read inside a run-time block, or a function, which sees nothing of its caller's."""
        outer, site, lines = self.blocks, self.site, (self.statement, self.running)
        inner = Block(site, outer[-1], function, inlined or function)
        self.blocks = [inner] if function else [*outer, inner]
        try:
            yield
        finally:
            self.blocks, self.site, (self.statement, self.running) = outer, site, lines
