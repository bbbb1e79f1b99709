"""The findings for races in global memory: between cores, and around the scalar cache."""

from typing import NamedTuple

from npucore.checks.races.cross_core import Race, UnfencedStore
from npucore.checks.races.cross_core_clocks import CACHE_LANE, ClockTrees
from npucore.checks.races.global_log import Role, StorageLog
from npucore.checks.races.reports import AccessRecord, RaceReports, wait_for_matmul
from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import CoreKind, KernelMode, Pipe
from npucore.contract.instructions import Atomic
from npucore.contract.launch import LaunchView
from npucore.contract.observer import HANDSHAKES
from npucore.diagnostics.places import in_one_call, in_two_functions, line_beside

_FLUSH = "[[data_cache_clean_and_invalid]]"
_DRAIN = "[[pipe_barrier]](PIPE_ALL)"
# A message and its hint.
_Wording = tuple[str, str]


class _Side(NamedTuple):
    """One of the two rows of a race."""

    access: AccessRecord
    role: Role
    atomic: Atomic | None
    core: int
    core_name: str
    kind: CoreKind
    # They differ only for the traffic of the scalar cache.
    beginning: int
    end: int
    # The stamp at which its core first ran this operand.
    first_run: int

    def __str__(self) -> str:
        return f"{self.access.call} on {self.core_name}"

    @property
    def is_served(self) -> bool:
        """Whether it is a Matmul's work, which a cube core does for this core."""
        return self.access.pipe not in self.kind.pipes

    @property
    def flag_pipe(self) -> str:
        """The pipe for a flag that orders it. A Matmul's requests go out on MTE3."""
        return f"PIPE_{(Pipe.MTE3 if self.is_served else self.access.pipe).name}"

    @property
    def action(self) -> str:
        if self.role is Role.REST_OF_LINE:
            return "writes back the whole cache line"
        return f"writes (atomic {self.atomic})" if self.atomic else self.access.verb

    @property
    def location(self) -> Location:
        return Location.at(self.access.site, self.core_name, self.access.pipe.name, self.action)

    def line(self, beside: "_Side") -> str:
        return line_beside(self.access.site, beside.access.site)

    def shared_with(self, other: "_Side") -> str:
        alias = other.access.region.name
        remark = "" if alias == self.access.region.name else f", also known as {alias}"
        return self.access.shared_with(other.access, remark)


class GlobalReports:
    """Gives one finding for each pair of lines."""

    def __init__(
        self,
        launch: LaunchView,
        within_cores: RaceReports,
        cores: list[tuple[str, CoreKind]],
        trees: ClockTrees,
    ) -> None:
        self._launch = launch
        self._within_cores = within_cores
        self._cores = cores
        self._trees = trees
        self._races: dict[frozenset[Site], list[tuple[Race, _Side, _Side]]] = {}

    def within_core(self, log: StorageLog, first: int, second: int, times: int) -> None:
        earlier, later = self._side(log, first), self._side(log, second)
        if not later.role.cached:
            self._within_cores.add(later.core_name, later.kind, earlier.access, later.access, times)
            return
        self._launch.report(
            Kind.RACE,
            *_around_cache(earlier, later),
            locations=[earlier.location, later.location],
            vendor_code=later.access.vendor_code,
            count=times,
        )

    def between_cores(self, log: StorageLog, race: Race | UnfencedStore) -> None:
        earlier, later = self._side(log, race.earlier), self._side(log, race.later)
        if isinstance(race, Race):
            sites = frozenset((earlier.access.site, later.access.site))
            self._races.setdefault(sites, []).append((race, earlier, later))
            return
        self._launch.report(
            Kind.NOT_PORTABLE,
            f"{earlier} is flushed, but the flag that tells {later} does not wait for the scalar "
            "unit; npucore takes the flush as finished, and the reference does not promise that",
            f"between the {_FLUSH} and the flag, add [[set_flag]]/[[wait_flag]] from S to the "
            f"flag's pipe, as the vendor's library does, or {_DRAIN}",
            locations=[earlier.location],
        )

    def finish(self) -> None:
        for races in self._races.values():
            # Lines that disagree anywhere are an error, even if other values happen to be equal.
            race, earlier, later = min(races, key=lambda each: each[0].equal)
            roles = earlier.role, later.role
            # Two stores to one cache line each undo the other, which is one fault.
            times = sum(
                each.times
                for each, first, second in races
                if (first.role, second.role) == roles or Role.REST_OF_LINE not in roles
            )
            self._launch.report(
                Kind.EQUAL_WRITE if race.equal else Kind.CROSS_CORE_RACE,
                *(_equal_writes(earlier, later) if race.equal else self._explain(earlier, later)),
                locations=[earlier.location, later.location],
                count=times,
            )

    def _side(self, log: StorageLog, index: int) -> _Side:
        row, rows = log[index], log.rows()
        site, name, pipe, writes, atomic, _, _, role = row.source
        alike = (rows["source"] == rows["source"][index]) & (rows["core"] == row.core)
        return _Side(
            AccessRecord(site, name, pipe, writes, row.footprint),
            role,
            None if name in HANDSHAKES else atomic,
            row.core,
            *self._cores[row.core],
            row.beginning,
            row.stamp,
            int(rows["stamp"][alike.argmax()]),
        )

    def _known(self, side: _Side, other: _Side, lane: int) -> int:
        """What one side knew, by its end, to be done in a lane of the other's core."""
        return self._trees.clock(self._trees.as_of(side.core, side.end), other.core)[lane]

    def _explain(self, earlier: _Side, later: _Side) -> _Wording:
        shared = later.shared_with(earlier)
        for store, other in ((later, earlier), (earlier, later)):
            if store.role is Role.REST_OF_LINE:
                size = self._launch.rules.cache_line
                message = (
                    f"{store} shares a {size}-byte cache line with {shared}, which {other} "
                    "writes; writing the line back can undo that write"
                )
                return message, (
                    f"keep what different cores write in different {size}-byte lines, or write it "
                    "from a local tensor with [[data_copy]]"
                )
        lane = CACHE_LANE if earlier.role.cached else earlier.access.pipe
        if later.role is Role.LOAD and self._known(later, earlier, lane) >= earlier.end:
            return _stale(earlier, later)
        for store, other in ((earlier, later), (later, earlier)):
            if (
                store.role is Role.STORE
                and self._known(other, store, CACHE_LANE) >= store.beginning
            ):
                return _unflushed(store, other)
        message = (
            f"{later} {later.action} {shared} while {earlier} may "
            f"{'write' if earlier.access.writes else 'read'} them"
            f"{' atomically' * bool(earlier.atomic)}: nothing orders the two cores"
        )
        return message, self._hint(earlier, later)

    def _hint(self, earlier: _Side, later: _Side) -> str:
        launch, sides = self._launch, (earlier, later)
        if any(side.access.name in HANDSHAKES for side in sides):
            return "fill the workspace with zeros before the launch, and keep nothing else in it"
        if earlier.access.site is later.access.site and earlier.access.pipe is later.access.pipe:
            return (
                "give each core its own bytes: check the offset, and that the length is not "
                "rounded up into the next core's part; to sum the cores' values, use "
                "[[set_atomic_add]]"
            )
        if launch.spec.blocks > launch.plan.resident_blocks:
            return (
                "give each block its own bytes, or split the kernel into two launches: only "
                f"{launch.plan.resident_blocks} blocks run at once, so they cannot all wait"
            )
        if all(Pipe.V in side.kind.pipes for side in sides):
            hint = self._barrier_hint(earlier, later)
        else:
            hint = self._flag_hint(earlier, later)
        if any(side.is_served for side in sides):
            hint += "; wait for the Matmul to finish before that"
        if any(side.role.cached for side in sides):
            hint += f"; call {_FLUSH} after a scalar store and before a scalar read"
        if all(side.access.writes and not side.atomic for side in sides):
            hint += "; or give each core its own bytes"
        return hint

    def _barrier_hint(self, earlier: _Side, later: _Side) -> str:
        call = "[[sync_all]]"
        if self._launch.spec.mode is KernelMode.AIV_ONLY:
            call += " (with workspaces, unless [[kernel_type]] is a MIX type)"
        one, other = in_one_call(earlier.access.site, later.access.site)
        sides = [(one, not earlier.access.writes, earlier), (other, not later.access.writes, later)]
        first, second = (side for *_, side in sorted(sides, key=lambda each: each[:2]))
        return (
            f"have every core call {call} between {self._step(first, second)} and "
            f"{self._step(second, first)}, and in a loop also before the next iteration"
        )

    def _flag_hint(self, earlier: _Side, later: _Side) -> str:
        """The fix where a cube core takes part. A plain sync_all joins only vector cores."""
        writer, other = (earlier, later) if earlier.access.writes else (later, earlier)
        # A core that knows of an earlier turn of the write must hand the bytes back.
        again = self._known(other, writer, writer.access.pipe) >= writer.first_run
        sender, receiver = (other, writer) if again else (writer, other)
        mode = 0 if sender.kind == receiver.kind else 2
        hint = (
            f"with a free id, have every {sender.kind.name} core call [[cross_core_set_flag]](id, "
            f"{mode}, {sender.flag_pipe}) after {self._step(sender, receiver)}, and "
            f"every {receiver.kind.name} core [[cross_core_wait_flag]](id, {mode}, "
            f"{receiver.flag_pipe}) once for each set, before "
            f"{self._step(receiver, sender)}{' runs again' * again}"
        )
        if mode and self._launch.spec.blocks > 1:
            hint += "; between blocks, the senders must first meet on a flag of mode 0"
        return hint

    def _step(self, side: _Side, beside: _Side) -> str:
        """Name an access. A helper's line may also run for other tensors, so name its call."""
        frontend, access = self._launch.spec.frontend, side.access
        call, other_call = in_one_call(access.site, beside.access.site)
        function = frontend.function_at(access.site)
        direct = call is access.site and not in_two_functions(frontend, call, other_call)
        if direct or function is None:
            return line_beside(call, other_call)
        what = f"the {'write to' if access.writes else 'read of'} {access.region.name}"
        called = "" if call is access.site else f", called at {line_beside(call, access.site)}"
        return f"{what} in {function} ({side.line(beside)}{called})"


def _equal_writes(earlier: _Side, later: _Side) -> _Wording:
    return (
        (
            f"{earlier} and {later} both write {later.shared_with(earlier)}, in no order; "
            "the values are equal here"
        ),
        "let only one core write these bytes, or offset each core's by its [[get_block_idx]]",
    )


def _around_cache(transfer: _Side, cached: _Side) -> _Wording:
    if cached.role is Role.LOAD:
        return _stale(transfer, cached)
    if cached.role is Role.STORE:
        return _unflushed(cached, transfer)
    return (
        (
            f"{cached} shares a cache line with {cached.shared_with(transfer)}, which {transfer} "
            "writes past the cache; the write-back can undo that write"
        ),
        _flush_after(transfer, cached, f"both before and after {cached.line(transfer)}"),
    )


def _stale(write: _Side, load: _Side) -> _Wording:
    return (
        (
            f"{load} may read a stale {load.shared_with(write)}: its line was fetched before "
            f"{write} was known to have written there"
        ),
        _flush_after(write, load, f"on that address just before {load.line(write)}"),
    )


def _flush_after(write: _Side, cached: _Side, where: str) -> str:
    """A core must wait for its own write before it flushes."""
    if write.core != cached.core:
        return f"call {_FLUSH} {where}"
    if write.is_served:
        wait = wait_for_matmul(write.access, "first")
        return f"call {_FLUSH} {where}; if the Matmul is asynchronous, {wait}"
    return f"call {_DRAIN} and then {_FLUSH} {where}"


def _unflushed(store: _Side, other: _Side) -> _Wording:
    return (
        (
            f"{other} {other.action} {other.shared_with(store)} while the value from {store} may "
            "still be in the scalar cache"
        ),
        f"call {_FLUSH} on that address just after {store.line(other)}",
    )
