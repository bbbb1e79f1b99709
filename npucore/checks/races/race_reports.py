"""Puts races into words."""

from collections import Counter
from typing import NamedTuple

from npucore.checks.races.footprints import Footprint
from npucore.contract.findings import Kind, Location, Site
from npucore.contract.frontend import Frontend
from npucore.contract.hardware import CoreKind, Pipe, PipePair
from npucore.contract.launch import LaunchView
from npucore.contract.operands import Borrowed, QueueRole, Region
from npucore.diagnostics.places import in_one_call, in_two_functions, line_beside

_INSERTED_HINT = (
    "make each LocalTensorAuto inside the loop, copy it only in or only out, and write it whole; "
    "or use queues, with insert_sync=False"
)


class Party(NamedTuple):
    """One of the two accesses of a race."""

    site: Site
    name: str
    pipe: Pipe
    writes: bool
    region: Region
    footprint: Footprint

    @property
    def verb(self) -> str:
        return "writes" if self.writes else "reads"


class RaceReports:
    """Describes each fault once. Its repeats are only counted, until the launch is over."""

    def __init__(self, launch: LaunchView) -> None:
        self._launch = launch
        self._firsts: dict[tuple[Site, Site, bool], tuple[Kind, str, list[Location]]] = {}
        self._repeats: Counter[tuple[Site, Site, bool]] = Counter()
        # A queue in the wrong position also races with the pipe that fills a buffer again.
        self._moves: dict[tuple[QueueRole, PipePair], str] = {}

    def repeated(self, earlier: Site, later: Site, writes: bool, count: int = 1) -> bool:
        """Count a race if it has been described before."""
        key = (earlier, later, writes)
        if key not in self._firsts:
            return False
        self._repeats[key] += count
        return True

    def describe(
        self, core: str, kind: CoreKind, earlier: Party, later: Party, count: int = 1
    ) -> None:
        start, stop = later.footprint.first_shared(earlier.footprint) or (0, 0)
        region = later.region
        alias = "" if earlier.region.name == region.name else f" (as {earlier.region.name})"
        message = (
            f"{later.name} on {later.pipe.name} {later.verb} {region.describe(start)} to "
            f"{region.describe(stop)} ({stop - start} bytes of {region.storage.space}) while "
            f"{'an earlier ' * (earlier.name == later.name)}{earlier.name} on {earlier.pipe.name} "
            f"may still be {'writing' if earlier.writes else 'reading'} them{alias}"
        )
        locations = [
            Location.at(earlier.site, core, earlier.pipe.name, f"{earlier.verb} first"),
            Location.at(later.site, core, later.pipe.name, f"{later.verb} without waiting for it"),
        ]
        flag = _flag_hint(self._launch.spec.frontend, kind, earlier, later)
        fault, hint = Kind.RACE, self._misplaced(earlier, later) or _hint(earlier, later, flag)
        if self._launch.spec.sequential:
            # The kernel cannot order these itself: the compiler deletes its flags.
            fault, hint = Kind.NOT_PORTABLE, _INSERTED_HINT
            message = f"the synchronisation from insert_sync leaves a race: {message}"
        for library, own in ((earlier.region, region), (region, earlier.region)):
            if isinstance(library, Borrowed) and not isinstance(own, Borrowed):
                fault, hint = Kind.CAPACITY, library.remedy
                message = f"{own.name} reaches into {library.name}: {message}"
                if own.site:
                    locations.append(Location.at(own.site, core, note="the buffer is placed here"))
        self._firsts[earlier.site, later.site, later.writes] = (fault, message, locations)
        self._launch.report(
            fault,
            message,
            hint,
            locations=locations,
            vendor_code=vendor_code(later.writes),
            count=count,
        )

    def _misplaced(self, earlier: Party, later: Party) -> str | None:
        """The hint if the buffer went from enque to deque, but its queue orders other pipes."""
        role, enque, pipes = (
            later.region.role,
            later.region.generation.passed_at,
            (earlier.pipe, later.pipe),
        )
        if role is None or earlier.region is not later.region:
            return None
        if not (enque and earlier.writes and pipes != role.pipes and pipes in role.others):
            return self._moves.get((role, pipes))
        # The pipe that drains the buffer may have worked in place, after the deque.
        if earlier.pipe is role.pipes[1] and not _precedes(earlier.site, enque):
            return None
        hint = (
            f"{role.name} is in the wrong position: {_orders(role)}, but here {earlier.pipe.name} "
            f"fills its buffer and {later.pipe.name} drains it; make it {role.others[pipes]}"
        )
        if (onward := (role.pipes[1], later.pipe)) != pipes and onward in role.others:
            hint += (
                f". Or keep this queue, and have {onward[0].name} pass the data on through "
                f"{role.others[onward]}"
            )
        for pipe in pipes:
            self._moves[role, (pipe, earlier.pipe)] = hint
        return hint

    def add_repeats(self) -> None:
        for key, count in self._repeats.items():
            fault, message, locations = self._firsts[key]
            code = vendor_code(key[2])
            self._launch.report(fault, message, locations=locations, vendor_code=code, count=count)


def vendor_code(later_writes: bool) -> str:
    return "ErrorSync1" if later_writes else "ErrorSync2"


def _orders(role: QueueRole) -> str:
    return f"a {role.position} queue orders {role.pipes[0].name} before {role.pipes[1].name}"


def _precedes(site: Site, other: Site) -> bool:
    first, second = in_one_call(site, other)
    return first.line < second.line


def _hint(earlier: Party, later: Party, flag: str) -> str:
    region, pipes = later.region, (earlier.pipe, later.pipe)
    line, role = line_beside(later.site, earlier.site), region.role
    handed_over = earlier.writes and earlier.pipe is not later.pipe
    if handed_over and region.generation.enqueued_at is not None:
        return f"deque the tensor before {line}: enque alone makes no pipe wait"
    if handed_over and role is not None and earlier.region is region:
        if pipes == role.pipes:
            return (
                f"enque the tensor after the {earlier.name} and deque it before {line}, or {flag}"
            )
        if pipes in role.others:
            return f"{_orders(role)}: hand this data over in {role.others[pipes]}, or {flag}"
    return flag


def _flag_hint(frontend: Frontend, kind: CoreKind, earlier: Party, later: Party) -> str:
    if earlier.pipe is later.pipe:
        remedy = f"pipe_barrier(PIPE_{later.pipe.name})"
    elif (earlier.pipe, later.pipe) in kind.events:
        remedy = f"set_flag/wait_flag {earlier.pipe.name}_{later.pipe.name}"
    else:
        remedy = "pipe_barrier(PIPE_ALL)"
    line = line_beside(later.site, earlier.site)
    if in_two_functions(frontend, earlier.site, later.site):
        function_at = frontend.function_at
        return (
            f"add {remedy} after the {earlier.name} in {function_at(earlier.site)} and before the "
            f"{later.name} in {function_at(later.site)}, for instance just before {line}"
        )
    (first_file, first), (second_file, second) = in_one_call(earlier.site, later.site)
    if first_file != second_file:
        return f"add {remedy} just before {line}"
    if first < second:
        return f"add {remedy} between lines {first} and {second}"
    return (
        f"add {remedy} just before line {second}: "
        f"it races with line {first} of an earlier loop iteration or call"
    )
