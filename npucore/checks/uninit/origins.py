"""Where unwritten data came from, and the finding that says so."""

from functools import partial
from typing import NamedTuple

import numpy as np

from npucore.checks.uninit.shadow import ALL_BITS, ORIGIN_SHIFT
from npucore.contract.findings import Kind, Location, Severity, Site
from npucore.contract.frontend import spelled
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.operands import Access, Borrowed
from npucore.memory.shadow import Origin
from npucore.numerics.dtypes import Array

_FILL = "write it first, for instance with [[duplicate]], or shorten the count or mask to the data"


class Cause(NamedTuple):
    """Why bytes hold no data."""

    clause: str
    hint: str
    # What happened at the line that left them so.
    note: str = ""
    kind: Kind = Kind.UNINITIALIZED


NEVER = Cause("which nothing has written", _FILL)
STALE = Cause(
    "which nothing has written since [[alloc_tensor]], so it holds what an earlier tile left",
    f"{_FILL}; keep what must outlive a tile in a TBuf",
    "allocated here",
)
SCRATCH = Cause(
    "which a routine has used as scratch memory",
    "give the routine a work buffer of its own, and a copy of a source that it overwrites",
    "used as scratch memory here",
)
PADDING = Cause(
    "which is padding of no given value",
    "give the padding a value with [[is_pad]]=[[true]], or shorten the count or mask to the data",
    "padded here",
)
REGISTER = Cause(
    "where they stand for idle or unwritten lanes", "compare all the lanes that are used later"
)


def overwritten(call: str, region: Borrowed) -> Cause:
    clause = f"which [[{call}]] has overwritten, since it lies in {region.name}"
    return Cause(clause, region.remedy, f"[[{call}]] overwrites them", Kind.CAPACITY)


class _Step(NamedTuple):
    site: Site
    pipe: Pipe | None
    note: str


class _Chain(NamedTuple):
    """An origin: its cause, and the lines that the bytes have passed since."""

    cause: Cause
    steps: tuple[_Step, ...] = ()
    # The place from which the bytes were first read; empty until they are.
    source: str = ""
    folded: bool = False
    # What the host and earlier launches did with them.
    history: tuple[Location, ...] = ()


class Origins:
    """Numbers a launch's origins. They grow with the kernel's lines, not with its data."""

    def __init__(self, launch: LaunchView) -> None:
        self._launch = launch
        # The host may report an `Origin`, and it has no front end to spell names.
        self._spell = partial(spelled, frontend=launch.spec.frontend)
        self._lasting: dict[int, Origin] = {}
        self._chains = [_Chain(NEVER)]
        self._numbers: dict[object, int] = {}

    def new(self, cause: Cause, site: Site) -> int:
        """The shadow value of a byte that `site` leaves without data."""
        number = self._numbers.get((cause, site))
        if number is None:
            if cause is REGISTER:
                chain = _Chain(cause, source="bits of the compare register")
            else:
                chain = _Chain(cause, (_Step(site, None, cause.note),))
            number = self._add((cause, site), chain)
        return number << ORIGIN_SHIFT | ALL_BITS

    def resume(self, origin: Origin) -> int:
        """The shadow value of a byte that is read from global memory."""
        number = self._numbers.get(origin)
        if number is None:
            made = f"which the host made from {origin.source}, " * bool(origin.source)
            cause = Cause(made + origin.clause, origin.hint)
            number = self._add(origin, _Chain(cause, history=origin.locations))
            self._lasting[number] = origin
        return number << ORIGIN_SHIFT | ALL_BITS

    def suspend(self, value: int) -> Origin:
        """The reverse of `resume`. An `Origin` outlives the launch, and a number does not."""
        number = value >> ORIGIN_SHIFT
        if number not in self._lasting:
            cause, steps, *_ = self._chains[number]
            spell = self._spell
            places = tuple(Location.at(step.site, note=spell(step.note)) for step in steps)
            self._lasting[number] = origin = Origin(spell(cause.clause), spell(cause.hint), places)
            self._numbers[origin] = number
        return self._lasting[number]

    def extend(self, shadow: Array, instruction: Instruction, read: Access) -> Array:
        """The shadow of a read. Its first reader and its first reduction join each origin."""
        folds = instruction.flow is Flow.REDUCE
        present = shadow[shadow != 0] >> ORIGIN_SHIFT
        lowest, highest = int(present.min()), int(present.max())
        for number in [lowest] if lowest == highest else np.unique(present).tolist():
            chain = self._chains[number]
            if chain.source and (chain.folded or not folds):
                continue
            own = (shadow >> ORIGIN_SHIFT == number) & (shadow != 0)
            key = (number, instruction.site, folds)
            longer = self._numbers.get(key)
            if longer is None:
                does = "folds them into its result" if chain.source else "first reads them"
                step = _Step(instruction.site, instruction.pipe, f"[[{instruction.name}]] {does}")
                source = chain.source or read.region.describe(int(read.byte_offsets()[own].min()))
                cause = chain.cause
                steps = (*chain.steps, step)
                if cause.kind is Kind.CAPACITY and not chain.source and read.region.site:
                    steps += (_Step(read.region.site, None, "the buffer is placed here"),)
                longer = self._add(key, _Chain(cause, steps, source, folds, chain.history))
            shadow = np.where(own, shadow & ALL_BITS | longer << ORIGIN_SHIFT, shadow)
        return shadow

    def report(self, core: CoreView, instruction: Instruction, shadow: Array, does: str) -> None:
        chain = self._chains[shadow.max() >> ORIGIN_SHIFT]
        core.report(
            chain.cause.kind,
            f"[[{instruction.name}]] {does}; they come from {chain.source}, {chain.cause.clause}",
            chain.cause.hint,
            locations=_locations(core, instruction, chain),
            vendor_code="ErrorRead2",
        )

    def report_padding(
        self, core: CoreView, instruction: Instruction, shadow: Array, does: str
    ) -> Array:
        """Warn of a store that ends in padding, and give the shadow that it keeps."""
        hint = "store the exact length with [[data_copy_pad]], or fill the padding first"
        # With the vendor's code, a later error at these lines would be counted as this warning.
        self._launch.report(
            Kind.UNINITIALIZED,
            f"[[{instruction.name}]] {does}; they only round the store up to 32 bytes",
            hint,
            locations=_locations(core, instruction, self._chains[shadow.max() >> ORIGIN_SHIFT]),
            severity=Severity.WARNING,
        )
        # The line is no location, or a comment that silences the warning would hide the error.
        kernel, line = self._launch.spec.kernel, instruction.site.line
        clause = f"where kernel {kernel} stored padding without data, at line {line}"
        origin = Origin(clause, self._spell(f"leave the padding out, or {hint}"))
        return np.where(shadow & ALL_BITS == ALL_BITS, self.resume(origin), 0)

    def _add(self, key: object, chain: _Chain) -> int:
        self._chains.append(chain)
        number = self._numbers[key] = len(self._chains) - 1
        return number


def _locations(core: CoreView, instruction: Instruction, chain: _Chain) -> list[Location]:
    earlier = (
        core.locate(*step) for step in chain.steps if step.site.bare is not instruction.site.bare
    )
    return [core.locate(instruction.site, instruction.pipe), *earlier, *chain.history]
