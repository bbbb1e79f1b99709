"""The cube cores that serve the Matmul objects of a mixed kernel, and their cross-core flags."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from npucore.contract.findings import Kind, Location, Severity
from npucore.contract.hardware import Pipe, core_name
from npucore.contract.library import MatmulServer
from npucore.contract.operands import Pointer
from npucore.isa.cube.registers import Hf32
from npucore.machine.causality import Message, Past
from npucore.machine.core import Core
from npucore.machine.ffts import Ffts
from npucore.machine.launch import Launch
from npucore.machine.scheduler import Wait


@dataclass
class _Flag:
    """A cross-core flag that the library keeps for itself on one vector core."""

    purpose: str
    place: Location
    # How many of the kernel's own waits were over when the library first needed the flag.
    earlier_waits: int | None = None


@dataclass
class Server:
    """One block's cube core. It serves from its own `register_matmul` on."""

    place: Location | None = None
    workspace: Pointer | None = None
    hf32: Callable[[], Hf32] = Hf32
    # Its earlier work on FIX, which every reply follows.
    earlier: Message | None = None
    # By name: the workspace that each client gave, and where.
    clients: dict[str, tuple[Pointer, Location]] = field(default_factory=dict)
    # The line of the client that is in a synchronous iteration. No other is served meanwhile.
    holder: Location | None = None


class Servers:
    """For `Launch.state`."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._by_block: defaultdict[int, Server] = defaultdict(Server)
        self._flags: dict[tuple[str, int], _Flag] = {}
        launch.scheduler.at_end.append(self._judge)

    def start(self, core: Core, workspace: Pointer) -> None:
        server = self._by_block[core.block]
        server.place, server.workspace = core.locate(), workspace
        server.hf32 = partial(core.read, Hf32)
        server.earlier = core.state(Past).send(Pipe.FIX)

    def join(self, core: Core, workspace: Pointer) -> Server:
        server = self._by_block[core.block]
        server.clients[core.name] = workspace, core.locate()
        return server

    def await_turn(self, core: Core, *, queued: bool) -> None:
        """Block a client until its server runs and, for a request just `queued`, is free."""
        server, scheduler = self._by_block[core.block], self._launch.scheduler
        if server.place is not None and server.holder is None:
            return

        def served() -> bool:
            holder = server.holder if queued else None
            return server.place is not None and (holder is None or holder.core == core.name)

        def explain() -> tuple[str, str]:
            if server.place is not None and server.holder is not None:
                cause = (
                    f"the cube core serves only {server.holder.core}, which took a tile at line "
                    f"{server.holder.line} and has not called [[end]]"
                )
                hint = "call [[end]] after the [[iterate]] loop, before waiting for another core"
                return cause, hint
            cube = scheduler.whereabouts(self._names(core.block, cube=True))
            cause = f"its cube core has not called [[register_matmul]]; {cube}"
            return cause, "let every core of the block reach [[register_matmul]]"

        # A deadlock may be reported from another core's side, so the cause goes here as well.
        what = "a reply to its Matmul call"
        if queued and server.holder is not None:
            what += f", which comes only after {server.holder.core} calls [[end]]"
        scheduler.block(core, Wait(what, served, explain))

    def reserve(self, core: Core, rules: MatmulServer, number: int) -> int:
        """Keep the flags of a client's object. Gives the one on which this client gets replies."""
        place, first = core.locate(note="the Matmul object"), number * rules.clients_per_block
        for flag in range(first, first + rules.clients_per_block):
            # The cube core only sends on these, so a set that reaches it does no harm.
            for name in (core.name, *self._names(core.block, cube=True)):
                self._flags[name, flag] = _Flag("for its replies", place)
        if not number:
            self._flags[core.name, rules.ready_flag] = _Flag("to start its vector cores", place)
            if self._launch.state(Ffts).taken(core, rules.ready_flag):
                self._flags[core.name, rules.ready_flag].earlier_waits = 0
        return first + core.sub_block

    def reply_on(self, core: Core, flag: int) -> None:
        kept = self._flags[core.name, flag]
        if kept.earlier_waits is None:
            kept.earlier_waits = self._launch.state(Ffts).taken(core, flag)

    def _names(self, block: int, *, cube: bool) -> list[str]:
        slots = self._launch.plan.slots
        return [core_name(slot, block) for slot in slots if (Pipe.M in slot.kind.pipes) == cube]

    def _judge(self) -> None:
        for block, server in sorted(self._by_block.items()):
            if server.place is not None and server.workspace is not None:
                self._judge_clients(block, server, server.place, server.workspace)
        if self._flags:
            self._judge_flags()

    def _judge_clients(self, block: int, server: Server, place: Location, own: Pointer) -> None:
        names, forever = self._names(block, cube=False), f"{place.core} serves Matmul forever"
        if not names:
            self._launch.report(
                Kind.DEADLOCK,
                f"{forever}: a kernel of type {self._launch.spec.mode} has no vector core to call "
                "it, and the cube core runs no line after [[register_matmul]]",
                "[[build_cube_only]]",
                locations=[place],
            )
        for name in names:
            if name not in server.clients:
                cause = f"{name} ends without [[register_matmul]], so it never says it is done"
                hint = "call [[register_matmul]] on every core, and skip only the work after it"
            elif (given := server.clients[name][0]).address != own.address:
                cause = (
                    f"it reads its messages from {own.region.describe(own.offset)}, and {name} "
                    f"sends them to {given.region.describe(given.offset)}"
                )
                hint = "give every core the same workspace; the library finds each core's part"
            else:
                continue
            self._launch.report(Kind.DEADLOCK, f"{forever}: {cause}", hint, locations=[place])

    def _judge_flags(self) -> None:
        """A set is harmless only if the library needs the flag after its wait, or never."""
        ffts = self._launch.state(Ffts)
        kept = {flag for _, flag in self._flags}
        free = [flag for flag in range(ffts.rules.flags) if flag not in kept]
        hint = f"use an id from {free[0]} on; Matmul keeps {_listed(sorted(kept))}" if free else ""
        clashes: dict[tuple[str, int, int], tuple[bool, Location, _Flag]] = {}
        for (name, flag), use in sorted(self._flags.items()):
            count, place = ffts.received(name, flag)
            if place is not None:
                harmful = use.earlier_waits is not None and count > use.earlier_waits
                key = (place.file, place.line, flag)
                if key not in clashes or harmful > clashes[key][0]:
                    clashes[key] = harmful, place, use
        for (*_, flag), (harmful, place, use) in clashes.items():
            outcome = (
                "a wait can take the other's signal, and go on too early"
                if harmful
                else "the two do not meet in this launch"
            )
            self._launch.report(
                Kind.FLAG_MISUSE,
                f"Matmul keeps cross-core flag {flag} {use.purpose}, and this line sets it too; "
                f"{outcome}",
                hint,
                locations=[place, use.place],
                severity=Severity.ERROR if harmful else Severity.WARNING,
            )


def _listed(flags: list[int]) -> str:
    return f"{', '.join(map(str, flags[:-1]))} and {flags[-1]}"
