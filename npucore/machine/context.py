"""What a rule may ask of the core that it is checked on."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self, TypeVar

from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import CoreKind, Pipe, Position, Register, Space
from npucore.contract.instructions import Effect, Flow
from npucore.contract.operands import Access, Operand, Pointer, Span
from npucore.machine.chip import Chip
from npucore.machine.launch import Launch


@dataclass(frozen=True)
class RegisterValue:
    """What a register holds. A register is a frozen subclass, with its first value as default.

    It must mean the same on every core, so it holds numbers, types and sites, but no memory. It
    holds a float as its bits, since 0.0 equals -0.0.
    """

    def initialized(self, covered: frozenset[Register]) -> Self:
        """The value after InitSocState, which resets the `covered` registers."""
        return self

    def check_at_exit(self, core: "Context") -> None:
        """Report it if the kernel must not end with this value."""


Value = TypeVar("Value", bound=RegisterValue)


# No ABC, whose `isinstance` is slow: mypy alone holds subclasses to the abstract methods.
class Context:
    """A running `Core`, or the `Decoder` of one call. A rule that takes this serves both."""

    def __init__(self, launch: Launch, kind: CoreKind, name: str, site: Site) -> None:
        self._launch = launch
        self.chip, self.spec = launch.chip, launch.spec
        # The cores that each block of the launch has.
        self.core_plan = launch.plan
        # The types whose arithmetic clamps instead of overflowing.
        self.saturating = launch.saturating
        self.kind, self.name, self.site = kind, name, site

    def report(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location] = (),
        vendor_code: str | None = None,
    ) -> None:
        """Record a finding, by default at the current line, and go on."""
        self.then(record, self.name, kind, message, hint, tuple(locations), vendor_code)

    def fail(
        self,
        kind: str,
        message: str,
        hint: str = "",
        *,
        locations: Sequence[Location] = (),
        vendor_code: str | None = None,
    ) -> NoReturn:
        """Record a fault with no sensible continuation, and end the launch."""
        self._record_pending()
        places = locations or [self.locate()]
        self._launch.reporter.fail(kind, message, hint, locations=places, vendor_code=vendor_code)

    def refuse(self, message: str, hint: str = "") -> NoReturn:
        """End the launch over a bad parameter at the current line."""
        self.fail(Kind.BAD_PARAMETER, message, hint)

    def unsupported(self, what: str, available: Callable[[Chip], bool], hint: str = "") -> NoReturn:
        """End the launch, naming the SoCs on which `available` holds."""
        self._record_pending()
        self._launch.unsupported(what, available, hint, locations=[self.locate()])

    def locate(
        self, site: Site | None = None, pipe: Pipe | None = None, note: str = ""
    ) -> Location:
        """A location on this core, by default the current line."""
        return Location.at(site or self.site, self.name, None if pipe is None else pipe.name, note)

    @abstractmethod
    def skip(self, what: str, *, harmless: bool = False) -> None:
        """This core ignores `what`. That is a fault unless another kind of core does the work.

        It is `harmless` if no result would have changed.
        """

    @abstractmethod
    def read(self, register: type[Value]) -> Value:
        """What a register holds."""

    @abstractmethod
    def write(self, value: RegisterValue) -> None:
        """Put a value in its register."""

    @abstractmethod
    def barrier(self, pipe: Pipe | None = None) -> None:
        """Drain one pipe, or all of them."""

    @abstractmethod
    def issue(
        self,
        name: str,
        pipe: Pipe,
        flow: Flow,
        effect: Effect,
        reads: tuple[Span, ...],
        writes: tuple[Span, ...],
        *,
        chained: bool = False,
    ) -> None:
        """Issue an instruction. `effect` takes an array for each read and then each write."""

    @abstractmethod
    def then(self, action: Callable[..., object], *arguments: object) -> None:
        """Call `action(core, *arguments)` with the running core and the real operands."""

    @abstractmethod
    def distance(self, origin: Span, other: Span) -> int | None:
        """The bytes from the start of `origin` to that of `other`, or None if they lie apart."""

    @abstractmethod
    def pointer(self, operand: Operand) -> Pointer:
        """An operand with its address and its buffer's name."""

    @abstractmethod
    def access(self, span: Span) -> Access:
        """A span with its address and its data."""

    def require(self, name: str, variant: str) -> None:
        """End the launch with an `unsupported` finding unless the SoC has this variant."""
        if not self.chip.has(name, variant):
            self.unsupported(
                f"[[{name}]] for {variant}",
                lambda chip: chip.has(name, variant),
                self.chip.instructions.alternatives(name, variant),
            )

    def require_feature(self, feature: Feature, name: str) -> None:
        """End the launch with an `unsupported` finding unless the instruction has this feature."""
        if not self.chip.offers(feature, name):
            self.unsupported(f"[[{name}]] with {feature}", lambda chip: chip.offers(feature, name))

    def local_space(self, position: Position) -> Space:
        """The on-chip memory behind a position."""

        def space_on(chip: Chip) -> Space:
            return chip.memory_map.positions.get(position, Space.GM)

        space = space_on(self.chip)
        if space is Space.GM:
            self.unsupported(
                f"on-chip memory at position {position}",
                lambda chip: space_on(chip) is not Space.GM,
            )
        return space

    def path(self, name: str, source: Space, destination: Space) -> Pipe | None:
        """The pipe on which `name` moves data this way, or None if this core skips the move."""
        ends = (source, destination)
        pipe = self.chip.memory_map.paths.get(ends)
        if pipe is None:
            self.unsupported(
                f"a data path from {source} to {destination} ([[{name}]])",
                lambda chip: ends in chip.memory_map.paths,
            )
        if pipe in self.kind.pipes and set(ends) - {Space.GM} <= self.kind.spaces:
            return pipe
        self.skip(f"[[{name}]] from {source} to {destination}")
        return None

    def _record_pending(self) -> None:
        """The call ends here, so its findings cannot wait."""


def record(
    core: Context,
    found_on: str,
    kind: str,
    message: str,
    hint: str,
    locations: Sequence[Location],
    vendor_code: str | None,
) -> None:
    """The action behind `report`. A plan may run on another core than the one that decoded it."""
    places = [replace(at, core=core.name) if at.core == found_on else at for at in locations]
    places = places or [core.locate()]
    core._launch.report(kind, message, hint, locations=places, vendor_code=vendor_code)
