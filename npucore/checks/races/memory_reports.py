"""Puts into words what the sweep of global memory finds: between cores, and around the cache."""

from typing import NamedTuple

from npucore.checks.races.cross_core import Clash, Unfenced
from npucore.checks.races.cross_core_clocks import CACHE_LANE, Newsroom
from npucore.checks.races.global_log import Role, StorageLog
from npucore.checks.races.race_reports import Party, RaceReports, vendor_code
from npucore.contract.findings import Kind, Location, Site
from npucore.contract.frontend import Frontend
from npucore.contract.hardware import CoreKind, KernelMode, Pipe
from npucore.contract.instructions import Atomic
from npucore.contract.launch import LaunchView
from npucore.contract.observer import HANDSHAKES
from npucore.diagnostics.places import in_two_functions, line_beside

_FLUSH = "data_cache_clean_and_invalid"


class _Row(NamedTuple):
    party: Party
    role: Role
    atomic: Atomic | None
    core: int
    # They differ only for the traffic of the scalar cache.
    beginning: int
    end: int
    # The stamp at which its core first ran this operand.
    debut: int

    @classmethod
    def of(cls, log: StorageLog, index: int) -> "_Row":
        rows = log.rows()
        row = rows[index]
        origin = log.origins[row["origin"]]
        footprint = origin.footprint(int(row["start"]), int(row["stop"]))
        party = Party(
            origin.site, origin.name, origin.pipe, origin.writes, origin.region, footprint
        )
        beginning = row["clock"][Pipe.S] if origin.role.cached else row["stamp"]
        alike = (rows["origin"] == row["origin"]) & (rows["core"] == row["core"])
        stamps = int(beginning), int(row["stamp"]), int(rows["stamp"][alike.argmax()])
        atomic = None if origin.name in HANDSHAKES else origin.atomic
        return cls(party, origin.role, atomic, int(row["core"]), *stamps)

    @property
    def action(self) -> str:
        if self.role is Role.REST_OF_LINE:
            return "writes back the whole cache line"
        return f"writes (atomic {self.atomic})" if self.atomic else self.party.verb


class MemoryReports:
    """Gives one finding for each pair of lines."""

    def __init__(
        self,
        launch: LaunchView,
        races: RaceReports,
        cores: list[tuple[str, CoreKind]],
        newsroom: Newsroom,
    ) -> None:
        self._launch = launch
        self._races = races
        self._cores = cores
        self._newsroom = newsroom
        self._clashes: dict[frozenset[Site], list[tuple[Clash, _Row, _Row]]] = {}

    def within_core(self, log: StorageLog, first: int, second: int, times: int) -> None:
        earlier, later = _Row.of(log, first), _Row.of(log, second)
        if later.role.cached:
            message, hint = self._around_cache(earlier, later)
            code = vendor_code(later.party.writes)
            self._report(Kind.RACE, message, hint, (earlier, later), times, code)
        elif not self._races.repeated(
            earlier.party.site, later.party.site, later.party.writes, times
        ):
            self._races.describe(*self._cores[later.core], earlier.party, later.party, times)

    def between_cores(self, log: StorageLog, clash: Clash | Unfenced) -> None:
        if isinstance(clash, Unfenced):
            self._unfenced(_Row.of(log, clash.store), _Row.of(log, clash.later))
            return
        earlier, later = _Row.of(log, clash.earlier), _Row.of(log, clash.later)
        sites = frozenset((earlier.party.site, later.party.site))
        self._clashes.setdefault(sites, []).append((clash, earlier, later))

    def finish(self) -> None:
        for clashes in self._clashes.values():
            # Lines that disagree anywhere are an error, even if other values happen to be equal.
            clash, earlier, later = min(clashes, key=lambda each: each[0].equal)
            roles = {earlier.role, later.role}
            # Two stores to one cache line each undo the other, which is one fault.
            times = sum(
                c.times
                for c, a, b in clashes
                if (a.role, b.role) == (earlier.role, later.role) or Role.REST_OF_LINE not in roles
            )
            kind = Kind.EQUAL_WRITE if clash.equal else Kind.CROSS_CORE_RACE
            message, hint = self._explain(earlier, later, clash.equal)
            self._report(kind, message, hint, (earlier, later), times)

    def _explain(self, earlier: _Row, later: _Row, equal: bool) -> tuple[str, str]:
        shared = _shared_bytes(earlier, later)
        first, second = self._who(earlier), self._who(later)
        if equal:
            return (
                f"{first} and {second} both write {shared}, in no order; the values are equal here",
                "let only one core write these bytes, or offset each core's by its get_block_idx",
            )
        if Role.REST_OF_LINE in (earlier.role, later.role):
            store, other = (later, earlier) if later.role is Role.REST_OF_LINE else (earlier, later)
            size = self._launch.rules.cache_line
            return (
                (
                    f"{self._who(store)} shares a {size}-byte cache line with {shared}, which "
                    f"{self._who(other)} writes; writing the line back can undo that write"
                ),
                (
                    f"keep what different cores write in different {size}-byte lines, or write it "
                    "from a local tensor with a data copy"
                ),
            )
        if later.role is Role.LOAD and self._heard(later, later.end, earlier):
            return self._stale(earlier, later)
        for store, other in ((earlier, later), (later, earlier)):
            if store.role is Role.STORE and self._heard_of_store(other, store):
                return self._unflushed(store, other)
        message = (
            f"{second} {later.action} {shared} while {first} may "
            f"{'write' if earlier.party.writes else 'read'} them"
            f"{' atomically' * bool(earlier.atomic)}: nothing orders the two cores"
        )
        return message, self._remedy(earlier, later)

    def _remedy(self, earlier: _Row, later: _Row) -> str:
        launch, rows = self._launch, (earlier, later)
        if any(row.party.name in HANDSHAKES for row in rows):
            return "fill the workspace with zeros before the launch, and keep nothing else in it"
        frontend = launch.spec.frontend
        if _in_helpers(frontend, earlier, later):
            first, second = sorted(rows, key=lambda row: not row.party.writes)
        else:
            first, second = sorted(rows, key=lambda row: row.party.site)
        both_write = earlier.party.writes and later.party.writes
        same_line = first.party.site.bare is second.party.site.bare
        if same_line and not _in_helpers(frontend, first, second):
            return (
                "give each core its own bytes: check the offset, and that the length is not "
                "rounded up into the next core's part; to sum the cores' values, use set_atomic_add"
            )
        if launch.spec.blocks > launch.plan.resident_blocks:
            return (
                "give each block its own bytes, or split the kernel into two launches: only "
                f"{launch.plan.resident_blocks} blocks run at once, so they cannot all wait"
            )
        if any(Pipe.V not in self._cores[row.core][1].pipes for row in rows):
            hint = self._flags(earlier, later)
        else:
            call = "sync_all"
            if launch.spec.mode is KernelMode.AIV_ONLY:
                call += " (with workspaces, unless kernel_type is a MIX type)"
            hint = (
                f"have every core call {call} between {_step(frontend, first, second)} and "
                f"{_step(frontend, second, first)}, and in a loop also before the next iteration"
            )
        if any(row.party.pipe not in self._cores[row.core][1].pipes for row in rows):
            hint += "; wait for the Matmul to finish before that"
        if any(row.role.cached for row in rows):
            hint += f"; call {_FLUSH} after a scalar store and before a scalar read"
        if both_write and not (earlier.atomic or later.atomic):
            hint += "; or give each core its own bytes"
        return hint

    def _flags(self, earlier: _Row, later: _Row) -> str:
        """The remedy where a cube core takes part: pyasc's sync_all joins only vector cores."""
        writer, other = (earlier, later) if earlier.party.writes else (later, earlier)
        # A core that has heard of an earlier turn of the write must hand the bytes back.
        again = self._clock(other, other.end, writer.core)[writer.party.pipe] >= writer.debut
        sender, receiver = (other, writer) if again else (writer, other)
        sending, receiving = (self._cores[row.core][1] for row in (sender, receiver))
        frontend = self._launch.spec.frontend
        mode = 0 if sending == receiving else 2
        hint = (
            f"with a free id, have every {sending.name} core call cross_core_set_flag(id, {mode}, "
            f"PIPE_{sender.party.pipe.name}) after {_step(frontend, sender, receiver)}, and every "
            f"{receiving.name} core cross_core_wait_flag(id, {mode}, "
            f"PIPE_{receiver.party.pipe.name}) once for each set, before "
            f"{_step(frontend, receiver, sender)}{' runs again' * again}"
        )
        if mode and self._launch.spec.blocks > 1:
            hint += "; between blocks, the senders must first meet on a flag of mode 0"
        return hint

    def _around_cache(self, transfer: _Row, cached: _Row) -> tuple[str, str]:
        if cached.role is Role.LOAD:
            return self._stale(transfer, cached)
        if cached.role is Role.STORE:
            return self._unflushed(cached, transfer)
        return (
            (
                f"{self._who(cached)} shares a cache line with {_shared_bytes(transfer, cached)}, "
                f"which {self._who(transfer)} writes past the cache; the write-back can undo "
                "that write"
            ),
            (
                f"call pipe_barrier(PIPE_ALL) and then {_FLUSH} both before and after "
                f"{_line(cached, transfer)}"
            ),
        )

    def _stale(self, write: _Row, load: _Row) -> tuple[str, str]:
        return (
            (
                f"{self._who(load)} may read a stale {_shared_bytes(write, load)}: its line was "
                f"fetched before {self._who(write)} was known to have written there"
            ),
            (
                f"call {'pipe_barrier(PIPE_ALL) and then ' * (write.core == load.core)}{_FLUSH} on "
                f"that address just before {_line(load, write)}"
            ),
        )

    def _unflushed(self, store: _Row, other: _Row) -> tuple[str, str]:
        return (
            (
                f"{self._who(other)} {other.action} {_shared_bytes(store, other)} while "
                f"the value from {self._who(store)} may still be in the scalar cache"
            ),
            f"call {_FLUSH} on that address just after {_line(store, other)}",
        )

    def _unfenced(self, store: _Row, other: _Row) -> None:
        self._launch.report(
            Kind.NOT_PORTABLE,
            f"{self._who(store)} is flushed, but the flag that tells {self._who(other)} does not "
            "wait for the scalar unit; npucore takes the flush as finished, and the reference "
            "does not promise that",
            f"between the {_FLUSH} and the flag, add set_flag/wait_flag from S to the flag's pipe, "
            "as the vendor's library does, or pipe_barrier(PIPE_ALL)",
            locations=[
                Location.at(store.party.site, self._cores[store.core][0], "S", store.action)
            ],
        )

    def _clock(self, listener: _Row, stamp: int, core: int) -> tuple[int, ...]:
        inbox = self._newsroom.inboxes.get(listener.core)
        return self._newsroom.clock(inbox and inbox.as_of(stamp), core)

    def _heard(self, listener: _Row, stamp: int, row: _Row) -> bool:
        lane = CACHE_LANE if row.role.cached else row.party.pipe
        return self._clock(listener, stamp, row.core)[lane] >= row.end

    def _heard_of_store(self, listener: _Row, store: _Row) -> bool:
        return self._clock(listener, listener.end, store.core)[CACHE_LANE] >= store.beginning

    def _who(self, row: _Row) -> str:
        return f"{row.party.name} on {self._cores[row.core][0]}"

    def _report(
        self,
        kind: Kind,
        message: str,
        hint: str,
        rows: tuple[_Row, _Row],
        times: int,
        code: str | None = None,
    ) -> None:
        locations = [
            Location.at(row.party.site, self._cores[row.core][0], row.party.pipe.name, row.action)
            for row in rows
        ]
        self._launch.report(kind, message, hint, locations=locations, vendor_code=code, count=times)


def _shared_bytes(first: _Row, second: _Row) -> str:
    start, stop = second.party.footprint.first_shared(first.party.footprint) or (0, 0)
    region, other = second.party.region, first.party.region
    alias = "" if other.name == region.name else f", also known as {other.name}"
    return (
        f"{region.describe(start)} to {region.describe(stop)} ({stop - start} bytes of GM{alias})"
    )


def _line(row: _Row, beside: _Row) -> str:
    return line_beside(row.party.site, beside.party.site)


def _in_helpers(frontend: Frontend, first: _Row, second: _Row) -> bool:
    """Whether the accesses lie in two functions, or in two calls of one that copies both ways."""
    one, other = first.party, second.party
    if (one.site.bare, one.name) == (other.site.bare, other.name):
        return one.pipe is not other.pipe and frontend.function_at(one.site) is not None
    return in_two_functions(frontend, one.site, other.site)


def _step(frontend: Frontend, row: _Row, beside: _Row) -> str:
    """A helper's line may also run for other tensors, so there the access itself is named."""
    party, line = row.party, _line(row, beside)
    if not _in_helpers(frontend, row, beside):
        return line
    access = "write to" if party.writes else "read of"
    return f"the {access} {party.region.name} in {frontend.function_at(party.site)} ({line})"
