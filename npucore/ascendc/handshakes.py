"""Synchronisation in software: cores write and poll 32-byte slots of global memory."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from npucore.ascendc.tensors import GlobalTensor, LocalTensor
from npucore.contract.features import Feature
from npucore.contract.findings import Kind, Location
from npucore.contract.hardware import BLOCK_BYTES, Pipe, PipePair
from npucore.contract.instructions import Atomic, Flow
from npucore.contract.observer import SINGLE_POST
from npucore.contract.operands import Access, Pointer, Storage
from npucore.isa.copy.atomics import AtomicMode
from npucore.isa.scalar import get_value, set_value
from npucore.isa.vector.lanes import REPEAT_BYTES
from npucore.isa.vector.masks import after_count_form
from npucore.machine.causality import Message, Past
from npucore.machine.core import Core
from npucore.machine.launch import Launch
from npucore.machine.ops import routine
from npucore.machine.polls import CorePolls
from npucore.machine.scheduler import Wait, some_of
from npucore.numerics.dtypes import Array

_WORDS = BLOCK_BYTES // 4
_Slot = tuple[Storage, int]


_READ, _REREAD, _WRITE = (Pipe.MTE2, Pipe.S), (Pipe.S, Pipe.MTE2), (Pipe.S, Pipe.MTE3)
# The events of which each call's code takes the lowest free id.
_FETCHED: dict[str, tuple[PipePair, ...]] = {
    "sync_all": (_READ, _WRITE, (Pipe.MTE3, Pipe.MTE2), _REREAD),
    "ib_set": (_READ, _WRITE),
    "ib_wait": (_READ, _WRITE),
    "wait_pre_block": (_READ, _REREAD),
    "notify_next_block": ((Pipe.S, Pipe.V), (Pipe.V, Pipe.MTE3)),
}


class _Board:
    """What travels with the values in a launch's slots."""

    def __init__(self, launch: Launch) -> None:
        # By slot and value. A core is at most one round ahead of another.
        self.messages: dict[_Slot, dict[int, Message]] = {}
        # The core that counts in each slot of a barrier.
        self.owners: dict[_Slot, str] = {}


class _Rounds:
    """Handshakes in a launch with more blocks than cores. If one hangs here, that says enough."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.calls: dict[str, Location] = {}
        launch.scheduler.at_end.append(self._report)

    def _report(self) -> None:
        launch = self._launch
        limit = launch.plan.resident_blocks
        launch.report(
            Kind.DEADLOCK,
            f"{launch.soc.name} runs these {launch.spec.blocks} blocks in several rounds, and the "
            f"reference says that {' and '.join(self.calls)} can then hang the card",
            f"launch at most {limit} blocks when cores wait for one another",
            locations=list(self.calls.values()),
        )


class _Slots:
    """A run of slots, as one call sees them."""

    def __init__(self, core: Core, name: str, first: Pointer, count: int) -> None:
        self._core = core
        self._name = name
        self.board = core.launch.state(_Board)
        self.access = first.dense(count * _WORDS)
        # Shows the whole run to the bounds check before any of it is polled.
        self._issue(self.access, lambda _: None, Atomic.ADD)
        self.sound = self.access.view is not None and first.region.writable
        self._first = first

    @property
    def values(self) -> Array:
        return self.access.load()[::_WORDS]

    def key(self, slot: int) -> _Slot:
        return self.access.storage, self.access.start + slot * BLOCK_BYTES

    def post(self, slots: range, value: int, words: int = 1) -> None:
        """Write `value` into the first words of some slots, behind all of the core's work."""
        access = self._first.moved(slots.start * BLOCK_BYTES).dense(len(slots) * _WORDS)
        mode = Atomic.ADD if self._name == "sync_all" else SINGLE_POST
        self._issue(access, lambda out: out.reshape(-1, _WORDS)[:, :words].fill(value), mode)
        message = self._core.state(Past).send(None)
        for slot in slots:
            earlier = self.board.messages.get(self.key(slot), {})
            latest = [entry for entry in earlier.items() if entry[0] != value][-1:]
            self.board.messages[self.key(slot)] = dict([*latest, (value, message)])

    def wait(self, over: Callable[[], bool], explain: Callable[[], tuple[str, str]]) -> None:
        what = f"[[{self._name}]] on {self.access.region.describe(self.access.start)}"
        self._core.launch.scheduler.block(self._core, Wait(what, over, explain))

    def follow(self, values: Iterable[int]) -> None:
        """Order the core behind whoever posted these values, one for each slot."""
        found = (self.board.messages.get(self.key(n), {}).get(v) for n, v in enumerate(values))
        for message in {id(message): message for message in found if message}.values():
            self._core.state(Past).learn(message.past)
            self._core.watchers.receive(message.tokens)

    def leave_in(self, scratch: Pointer) -> None:
        """The card polls through a buffer, which keeps what was last read."""
        values = self.access.load()
        place = scratch.dense(values.size)
        self._core.issue(
            self._name, Pipe.S, Flow.OPAQUE, partial(np.copyto, src=values), (), (place,)
        )
        self._core.barrier()

    def _issue(self, access: Access, effect: Callable[[Array], object], mode: Atomic) -> None:
        self._core.issue(self._name, Pipe.S, Flow.OPAQUE, effect, (), (access,), mode)


@routine("sync_all")
def soft_sync_all(
    core: Core, workspace: Pointer, scratch: Pointer, used_cores: int, vector_only: bool
) -> None:
    """Count up in the core's own slot, and wait until the sum shows that all have."""
    if Pipe.V not in core.kind.pipes:
        core.skip("[[sync_all]] with a workspace")
        return
    _begin(core, "sync_all", workspace, scratch)
    blocks = core.spec.blocks
    if not 0 <= used_cores <= blocks * core.task_ratio:
        core.refuse(
            f"[[sync_all]] waits for {used_cores} cores, "
            f"and the launch has {blocks * core.task_ratio}",
            "leave [[used_cores]] out to wait for all of them",
        )
    own = core.block if vector_only else core.block_index
    total = used_cores or (blocks if vector_only else blocks * core.task_ratio)
    slots = _Slots(core, "sync_all", workspace, max(total, own + 1))
    if not slots.sound:
        return
    _claim(core, slots, own, total)
    count = int(slots.values[own]) + 1

    def complete() -> bool:
        values = slots.values
        if count == 1:
            return int(values[:total].sum()) - int(values[own]) * (own < total) + 1 >= total
        return int(values[:total].sum()) >= total * count

    # In the first round a core rewrites its slot, which a later core's zeroing may have wiped.
    def wiped() -> bool:
        return count == 1 and bool(slots.values[own] != 1)

    def explain() -> tuple[str, str]:
        late = np.flatnonzero(slots.values[:total] < count).tolist()
        names = [_peer(core, n * core.task_ratio if vector_only else n) for n in late]
        cause = f"{some_of(names)} did not arrive; {core.launch.scheduler.whereabouts(names)}"
        return cause, "have each core call [[sync_all]] equally often, on the same zeroed workspace"

    while True:
        slots.post(range(own, own + 1), count)
        slots.wait(lambda: wiped() or complete(), explain)
        if not wiped():
            break
    slots.follow([count] * total)
    slots.leave_in(scratch)


def _claim(core: Core, slots: _Slots, own: int, total: int) -> None:
    """Check that the barrier starts level, and that no two cores count in one slot."""
    owners, values = slots.board.owners, slots.values[:total]
    fresh = not any(slots.key(slot) in owners for slot in range(total))
    if fresh and (values.min() < 0 or values.min() != values.max()):
        slot = int(np.flatnonzero(values)[0])
        core.fail(
            Kind.FLAG_MISUSE,
            f"the workspace of [[sync_all]] does not start at zero: "
            f"{slots.access.region.describe(slots.key(slot)[1])} holds {values[slot]}",
            "fill it with zeros before the launch",
        )
    if slots.key(own) not in owners and core.spec.counts_in_memory:
        storage, start = slots.key(own)
        if any(core.state(CorePolls).view.unordered_start(storage, start)[:4]):
            core.fail(
                Kind.FLAG_MISUSE,
                f"the workspace of [[sync_all]] does not start at zero: another core zeroes "
                f"{slots.access.region.describe(start)}, but {core.name} may get here first",
                "fill it with zeros before the launch, or have every core zero all of it",
            )
    if owners.setdefault(slots.key(own), core.name) != core.name:
        core.fail(
            Kind.FLAG_MISUSE,
            f"{core.name} and {owners[slots.key(own)]} count in the same slot of [[sync_all]], "
            "so it can let cores through early",
            "turn [[is_aiv_only]] off where a block has two vector cores, or use [[sync_all]]()",
        )


@routine("ib_set", Pipe.V)
def ib_set(
    core: Core, workspace: Pointer, scratch: Pointer, block: int, event: int, vector_only: bool
) -> None:
    """Raise the flag of a block and an event, as soon as it is down."""
    _flip(core, "ib_set", workspace, scratch, block, event, vector_only)


@routine("ib_wait", Pipe.V)
def ib_wait(
    core: Core, workspace: Pointer, scratch: Pointer, block: int, event: int, vector_only: bool
) -> None:
    """Wait for the flag of a block and an event, and lower it."""
    _flip(core, "ib_wait", workspace, scratch, block, event, vector_only)


def _flip(
    core: Core,
    name: str,
    workspace: Pointer,
    scratch: Pointer,
    block_index: int,
    event: int,
    vector_only: bool,
) -> None:
    """A set waits until its slot holds 0, and writes 1. A wait does the opposite."""
    _begin(core, name, workspace, scratch)
    cores, expected = core.spec.blocks, int(name == "ib_wait")
    if not vector_only and core.chip.offers(Feature.MIXED, name):
        cores *= 2
    if not 0 <= block_index < max(cores, core.spec.blocks * core.task_ratio):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has [[block_idx]] {block_index}, outside 0 to {cores - 1}, so it uses "
            "the slot of another [[event_id]]",
            "pass the index of the core that calls [[ib_set]]",
        )
    slots = _Slots(core, name, workspace.moved((cores * event + block_index) * BLOCK_BYTES), 1)
    if not slots.sound:
        return

    def explain() -> tuple[str, str]:
        held, partner = int(slots.values[0]), "ib_set" if expected else "ib_wait"
        if held not in (0, 1):
            return f"the slot holds {held}", "fill the workspace with zeros before the launch"
        flag = f"[[block_idx]] {block_index} and [[event_id]] {event}"
        cause = f"no [[{partner}]] with {flag} is still to come"
        if expected and (setter := _peer(core, block_index)) != core.name:
            cause += f"; {core.launch.scheduler.whereabouts([setter])}"
        return cause, "pair each [[ib_set]] with one [[ib_wait]] of the same block and event"

    slots.wait(lambda: bool(slots.values[0] == expected), explain)
    slots.follow([expected])
    slots.post(range(1), 1 - expected)
    slots.leave_in(scratch)


@routine("wait_pre_block", Pipe.V)
def wait_pre_block(core: Core, gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Wait until every lower block has called `notify_next_block` in this round."""
    slots, turn = _chain(core, "wait_pre_block", gm_workspace, ub_workspace)
    if not slots.sound:
        return
    blocks = core.spec.blocks
    # The earlier blocks' slots show this round, and the others 0.
    wanted = np.where(np.arange(blocks) < core.block_index, turn, 0)

    def explain() -> tuple[str, str]:
        slot = int(np.flatnonzero(slots.values != wanted)[0])
        writer = _peer(core, slot if wanted[slot] else blocks - 1)
        cause = (
            f"slot {slot} holds {slots.values[slot]}, and round {turn} needs {wanted[slot]} from "
            f"the [[notify_next_block]] of {core.launch.scheduler.whereabouts([writer])}"
        )
        hint = (
            f"zero the workspace, set element {blocks * _WORDS} of the local one to 1, and call "
            "[[notify_next_block]] after each [[wait_pre_block]]"
        )
        return cause, hint

    slots.wait(lambda: np.array_equal(slots.values, wanted), explain)
    slots.follow(wanted.tolist())
    slots.leave_in(ub_workspace)


@routine("notify_next_block", Pipe.V)
def notify_next_block(core: Core, gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Let the next block past its `wait_pre_block`."""
    slots, turn = _chain(core, "notify_next_block", gm_workspace, ub_workspace)
    blocks, own = core.spec.blocks, core.block_index
    # A block marks its slot with the round. The last one clears them all instead.
    marked, value = (range(blocks), 0) if own + 1 == blocks else (range(own, own + 1), turn)
    slots.post(marked, value, _WORDS)
    after_count_form(core, len(marked) * _WORDS, REPEAT_BYTES // 4)  # it calls Duplicate
    staged = ub_workspace.moved(marked.start * BLOCK_BYTES).dense(len(marked) * _WORDS)
    core.issue("notify_next_block", Pipe.S, Flow.OPAQUE, lambda out: out.fill(value), (), (staged,))
    set_value(ub_workspace, blocks * _WORDS, turn + 1)
    core.barrier()


def _chain(core: Core, name: str, workspace: Pointer, scratch: Pointer) -> tuple[_Slots, int]:
    """The blocks' slots, and the round, which a core keeps just past its copy of them."""
    _begin(core, name, workspace, scratch)
    blocks = core.spec.blocks
    turn = get_value(scratch, blocks * _WORDS)
    return _Slots(core, name, workspace, blocks), int(turn)


def _begin(core: Core, name: str, workspace: Pointer, scratch: Pointer) -> None:
    """Check the operands, drain the pipes, and check what the core has left set."""
    for tensor in (workspace, scratch):
        core.require(name, tensor.element.name)
    core.require("set_value", scratch.space)
    core.barrier()
    for pipes in _FETCHED[name]:
        # After the barrier the flag orders nothing. It matters only if it meets the kernel's own.
        if (event := core.events.get(pipes)) and event.pending():
            event.pulse()
    mode = core.read(AtomicMode)
    if mode.operation is not None and name != "wait_pre_block":
        core.report(
            Kind.BAD_PARAMETER,
            f"[[{name}]] writes its slot with a copy, and atomic {mode.operation} is still on, "
            "so on a card the slot gets a wrong value",
            "call [[set_atomic_none]] first",
            locations=[core.locate(), core.locate(mode.site, note="mode set here")],
        )
    if core.spec.blocks > core.core_plan.resident_blocks:
        core.launch.state(_Rounds).calls.setdefault(f"[[{name}]]", core.locate())


def _peer(core: Core, block_index: int) -> str:
    return f"{core.name.rpartition('_')[0]}_{block_index}"
