"""The findings for races within one core."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from npucore.checks.races.footprints import Footprint, first_shared
from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import CoreKind, Pipe, PipePair
from npucore.contract.launch import LaunchView
from npucore.contract.operands import Borrowed, QueueRole, Region
from npucore.diagnostics.places import in_one_call, in_two_functions, line_beside

_MATMUL_WAITS = {
    "iterate_all": "wait_iterate_all",
    "iterate_batch": "wait_iterate_batch",
    "iterate_n_batch": "wait_iterate_batch",
}


class AccessRecord(NamedTuple):
    """One of the two accesses of a race."""

    site: Site
    name: str
    pipe: Pipe
    writes: bool
    footprint: Footprint

    @property
    def region(self) -> Region:
        return self.footprint[0]

    @property
    def call(self) -> str:
        return f"[[{self.name}]]"

    @property
    def verb(self) -> str:
        return "writes" if self.writes else "reads"

    @property
    def vendor_code(self) -> str:
        """Of a race in which this access is the later one."""
        return "ErrorSync1" if self.writes else "ErrorSync2"

    def shared_with(self, other: "AccessRecord", remark: str = "") -> str:
        """The first bytes that both touch, by their place in this one's region."""
        region, (start, stop) = self.region, first_shared(self.footprint, other.footprint) or (0, 0)
        size = f"{stop - start} bytes of {region.storage.space}"
        return f"{region.describe(start)} to {region.describe(stop)} ({size}{remark})"


class RaceReports:
    """Describes each race once. Its repeats are only counted, until the launch is over."""

    def __init__(self, launch: LaunchView) -> None:
        self._launch = launch
        self._described: dict[tuple[Site, Site, bool], Callable[..., None]] = {}
        self._repeats: Counter[tuple[Site, Site, bool]] = Counter()
        # A queue in the wrong position also races with the pipe that fills a buffer again.
        self._position_hints: dict[tuple[QueueRole, PipePair], str] = {}

    def add(
        self, core: str, kind: CoreKind, earlier: AccessRecord, later: AccessRecord, count: int = 1
    ) -> None:
        key = earlier.site, later.site, later.writes
        if key in self._described:
            self._repeats[key] += count
            return
        alias = "" if earlier.region.name == later.region.name else f" (as {earlier.region.name})"
        message = (
            f"{later.call} on {later.pipe.name} {later.verb} {later.shared_with(earlier)} while "
            f"{'an earlier ' * (earlier.name == later.name)}{earlier.call} on {earlier.pipe.name} "
            f"may still be {'writing' if earlier.writes else 'reading'} them{alias}"
        )
        locations = [
            Location.at(earlier.site, core, earlier.pipe.name, f"{earlier.verb} first"),
            Location.at(later.site, core, later.pipe.name, f"{later.verb} without waiting for it"),
        ]
        fault = Kind.RACE
        hint = self._position_hint(earlier, later) or self._order_hint(kind, earlier, later)
        if self._launch.spec.sequential:
            # The kernel cannot order these itself: the compiler deletes its flags.
            fault, hint = Kind.NOT_PORTABLE, "[[help_insert_sync]]"
            message = f"the synchronisation from [[insert_sync]] leaves a race: {message}"
        for library, own in ((earlier.region, later.region), (later.region, earlier.region)):
            if isinstance(library, Borrowed) and not isinstance(own, Borrowed):
                fault, hint = Kind.CAPACITY, library.remedy
                message = f"{own.name} reaches into {library.name}: {message}"
                if own.site:
                    locations.append(Location.at(own.site, core, note="the buffer is placed here"))
        report, code = self._launch.report, later.vendor_code
        self._described[key] = partial(
            report, fault, message, hint, locations=locations, vendor_code=code
        )
        self._described[key](count=count)

    def finish(self) -> None:
        for key, count in self._repeats.items():
            self._described[key](count=count)

    def _position_hint(self, earlier: AccessRecord, later: AccessRecord) -> str | None:
        """The hint if the buffer went from enque to deque, but its queue orders other pipes."""
        role, enque = later.region.role, later.region.generation.passed_at
        pipes = earlier.pipe, later.pipe
        if role is None or earlier.region is not later.region:
            return None
        if not (enque and earlier.writes and pipes != role.pipes and pipes in role.others):
            return self._position_hints.get((role, pipes))
        # The pipe that drains the buffer may have worked in place, after the deque.
        write, enque = in_one_call(earlier.site, enque)
        if earlier.pipe is role.pipes[1] and write.line >= enque.line:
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
            self._position_hints[role, (pipe, earlier.pipe)] = hint
        return hint

    def _order_hint(self, kind: CoreKind, earlier: AccessRecord, later: AccessRecord) -> str:
        region, role, pipes = later.region, later.region.role, (earlier.pipe, later.pipe)
        line = line_beside(later.site, earlier.site)
        if earlier.pipe not in kind.pipes:
            return wait_for_matmul(earlier, self._between(earlier, later))
        if earlier.pipe is later.pipe:
            return f"add [[pipe_barrier]](PIPE_{later.pipe.name}) {self._between(earlier, later)}"
        if earlier.writes and region.generation.enqueued_at is not None:
            return f"[[deque]] the tensor before {line}: [[enque]] alone makes no pipe wait"
        flag = f"[[set_flag]]/[[wait_flag]] {earlier.pipe.name}_{later.pipe.name}"
        sync = flag if pipes in kind.events else "[[pipe_barrier]](PIPE_ALL)"
        hint = f"add {sync} {self._between(earlier, later)}"
        if earlier.writes and role is not None and earlier.region is region:
            if pipes == role.pipes:
                queue = f"[[enque]] the tensor after the {earlier.call} and [[deque]] it"
                return f"{queue} before {line}, or {hint}"
            if pipes in role.others:
                return f"{_orders(role)}: hand this data over in {role.others[pipes]}, or {hint}"
        return hint

    def _between(self, earlier: AccessRecord, later: AccessRecord) -> str:
        """Where the synchronisation goes."""
        frontend, line = self._launch.spec.frontend, line_beside(later.site, earlier.site)
        if in_two_functions(frontend, earlier.site, later.site):
            return (
                f"after the {earlier.call} in {frontend.function_at(earlier.site)} and before the "
                f"{later.call} in {frontend.function_at(later.site)}, "
                f"for instance just before {line}"
            )
        first, second = in_one_call(earlier.site, later.site)
        if first.file != second.file:
            return f"just before {line}"
        if first.line < second.line:
            return f"between lines {first.line} and {second.line}"
        return (
            f"just before line {second.line}: "
            f"it races with line {first.line} of an earlier loop iteration or call"
        )


def wait_for_matmul(work: AccessRecord, where: str) -> str:
    """The fix for work that a cube core does for a vector core. No barrier or flag waits for it."""
    if wait := _MATMUL_WAITS.get(work.name):
        return f"call [[{wait}]] {where}, once for each {work.call} that has [[{wait}]]=[[true]]"
    if work.name == "iterate":
        return f"take every tile with [[get_tensor_c]] {where}"
    return f"pass [[sync]]=[[true]] to {work.call}"


def _orders(role: QueueRole) -> str:
    return f"a {role.position} queue orders {role.pipes[0].name} before {role.pipes[1].name}"
