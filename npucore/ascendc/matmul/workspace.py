"""The system workspace: the bytes that Matmul's messages take, and the kernel's own data there.

The messages are only counted. What they would have overwritten is judged when the launch ends, so
the verdict is the same whichever core ran first.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from npucore.contract.findings import Kind, Location, Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Instruction
from npucore.contract.layout import whole_blocks
from npucore.contract.library import MatmulServer
from npucore.contract.operands import Access, Pointer, Storage
from npucore.machine.core import Core
from npucore.machine.launch import Launch

# The top bit of a message's second byte says that it waits to be served.
_STATE_BYTE, _WAITING = 1, 0x80


class _Stretch(NamedTuple):
    """Bytes of a storage that one client uses, and what for."""

    start: int
    stop: int
    purpose: str
    share: "Share"


class Share:
    """One vector core's part of the workspace."""

    def __init__(self, core: Core, rules: MatmulServer, workspace: Pointer) -> None:
        self.rules = rules
        self.workspace = workspace
        self.client = core.block * rules.clients_per_block + core.sub_block
        self.place = core.locate(note="the workspace is given here")
        # Even an idle client tells the server when it is done.
        self.messages = 1
        self._head = self._staged = 0
        self._queue = workspace.offset + self.client * rules.queue_stride
        self._first_stale = self._find_stale()

    @property
    def room(self) -> int:
        return max(self.workspace.region.stop - self.workspace.offset, 0)

    @property
    def stale(self) -> int | None:
        """The offset of a slot that the server reads, and that held a message from the start."""
        slot = self._first_stale
        if slot is None or slot > self.messages:
            return None
        return self._queue + slot * self.rules.message_bytes

    def stage(self, size: int) -> None:
        """Take the next bytes of the staging area, which is a ring."""
        size = whole_blocks(size)
        if self._head + size >= self.rules.staging_bytes:
            self._head = 0
        self._head += size
        self._staged = max(self._staged, self._head)

    def stretches(self) -> Iterator[_Stretch]:
        rules, base = self.rules, self.workspace.offset
        # The server also polls the slot after the last message.
        length = min(self.messages + 1, rules.queue_length) * rules.message_bytes
        yield _Stretch(self._queue, self._queue + length, "the messages", self)
        if self._staged:
            mark = base + rules.mark_start + self.client * rules.mark_stride
            staging = base + rules.staging_start + self.client * rules.staging_bytes
            yield _Stretch(mark, mark + rules.mark_stride, "the progress mark", self)
            yield _Stretch(staging, staging + self._staged, "the staged tiles", self)

    def _find_stale(self) -> int | None:
        rules, region = self.rules, self.workspace.region
        stop = min(self._queue + rules.queue_length * rules.message_bytes, region.stop)
        if self._queue < region.start:
            return None
        states = region.storage.data[self._queue + _STATE_BYTE : stop : rules.message_bytes]
        waiting = np.flatnonzero(states & _WAITING)
        return int(waiting[0]) if waiting.size else None


class _Use(NamedTuple):
    """A line of the kernel that has data in the reserved bytes."""

    does: str
    place: Location
    share: Share
    accesses: dict[object, Access]


class SystemWorkspace:
    """For `Launch.state`."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._shares: list[Share] = []
        self._uses: dict[tuple[Site, Pipe, bool, Storage], _Use] = {}
        launch.scheduler.at_end.append(self._judge)

    def share(self, core: Core, rules: MatmulServer, workspace: Pointer) -> Share:
        """Give a client its part, and note from now on where its own accesses fall."""
        share = Share(core, rules, workspace)
        self._shares.append(share)
        storage, start = workspace.region.storage, workspace.offset
        stop = start + min(share.room, rules.workspace_bytes)

        def look(instruction: Instruction) -> None:
            for access in instruction.reads + instruction.writes:
                if access.storage is storage and access.start < stop and start < access.stop:
                    self._note(core, share, instruction, access)

        core.add_watchpoint(look)
        return share

    def _note(self, core: Core, share: Share, instruction: Instruction, access: Access) -> None:
        writes = access in instruction.writes
        key = (instruction.site, instruction.pipe, writes, access.storage)
        if key not in self._uses:
            does = f"[[{instruction.name}]] {'writes' if writes else 'reads'}"
            self._uses[key] = _Use(does, core.locate(instruction.site, instruction.pipe), share, {})
        self._uses[key].accesses[access.start, access.stop, access.layout] = access

    def _judge(self) -> None:
        self._shares.sort(key=lambda share: share.client)
        used: defaultdict[Storage, list[_Stretch]] = defaultdict(list)
        for share in self._shares:
            used[share.workspace.region.storage].extend(share.stretches())
        for stretches in used.values():
            stretches.sort(key=lambda stretch: stretch.start)
            self._judge_size(stretches)
            self._judge_clients(stretches)
        clashes = [self._judge_use(use, used[key[-1]]) for key, use in self._uses.items()]
        # The kernel's own data in a queue would look like stale messages too.
        if not any(clashes):
            self._judge_contents()

    def _judge_size(self, stretches: list[_Stretch]) -> None:
        last = max(stretches, key=lambda stretch: stretch.stop)
        share, region = last.share, last.share.workspace.region
        needed, reserved = last.stop - share.workspace.offset, share.rules.workspace_bytes
        hint = f"pass a zeroed array of {reserved} bytes, and keep your own data after them"
        if region.start == region.stop:
            message = f"Matmul sends its messages through {region.name}, which has no bytes"
            self._report(Kind.OUT_OF_BOUNDS, message, hint, share.place)
        elif needed > share.room:
            message = (
                f"Matmul uses {needed} bytes of its workspace, up to {last.purpose} of "
                f"{share.place.core}, but {region.name} gives it {share.room}"
            )
            self._report(Kind.OUT_OF_BOUNDS, message, hint, share.place)
        elif reserved > share.room:
            message = (
                f"{region.name} gives Matmul {share.room} bytes of workspace; this launch uses "
                f"{needed}, but the library reserves {reserved}"
            )
            self._report(Kind.NOT_PORTABLE, message, hint, share.place)

    def _judge_clients(self, stretches: list[_Stretch]) -> None:
        share = max((stretch.share for stretch in stretches), key=lambda share: share.client)
        rules = share.rules
        if share.client < rules.clients:
            return
        blocks = rules.clients // rules.clients_per_block
        message = (
            f"Matmul's workspace has room for {blocks} blocks, and this launch has "
            f"{self._launch.spec.blocks}"
        )
        kind = Kind.NOT_PORTABLE
        for first, second in pairwise(stretches):
            if second.start < first.stop:
                kind = Kind.CAPACITY
                message += (
                    f": {second.purpose} of {second.share.place.core} overwrite "
                    f"{first.purpose} of {first.share.place.core}"
                )
                break
        hint = "launch at most one block for each cube core, and loop over the rest"
        self._report(kind, message, hint, share.place)

    def _judge_use(self, use: _Use, stretches: list[_Stretch]) -> bool:
        """Report a line's data in the reserved bytes. Says whether the library touches it."""
        edges = np.array([stretch[:2] for stretch in stretches])
        reach = np.maximum.accumulate(edges[:, 1])
        reserved = use.share.rules.workspace_bytes
        hint = f"keep your own data after the first {reserved} bytes, or in an array of its own"
        accesses = sorted(use.accesses.values(), key=lambda access: access.start)
        for access in accesses:
            starts, stops = access.runs()
            following = np.searchsorted(reach, starts, "right")
            hits = np.flatnonzero(np.append(edges[:, 0], np.inf)[following] < stops)
            if hits.size:
                hit = stretches[following[hits[0]]]
                first = access.region.describe(max(int(starts[hits[0]]), hit.start))
                message = (
                    f"{use.does} {first}, where Matmul keeps {hit.purpose} of "
                    f"{hit.share.place.core}"
                )
                self._report(Kind.CAPACITY, message, hint, use.place, hit.share.place)
                return True
        message = (
            f"{use.does} {accesses[0].region.describe(accesses[0].start)}, in the {reserved} "
            "bytes that the library reserves; Matmul leaves these alone in this launch"
        )
        self._report(Kind.NOT_PORTABLE, message, hint, use.place, use.share.place)
        return False

    def _judge_contents(self) -> None:
        for share in self._shares:
            if (offset := share.stale) is not None:
                self._report(
                    Kind.UNINITIALIZED,
                    f"the workspace is not cleared: the cube core takes the bytes at "
                    f"{share.workspace.region.describe(offset)} for a message from "
                    f"{share.place.core}",
                    "fill the workspace with zeros before the launch; nothing else clears it",
                    share.place,
                )
                return

    def _report(self, kind: Kind, message: str, hint: str, *places: Location) -> None:
        self._launch.report(kind, message, hint, locations=places)
