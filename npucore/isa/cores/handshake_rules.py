"""What a handshake in software needs of its core and its launch, besides its workspaces."""

from npucore.contract.findings import Kind, Location
from npucore.contract.hardware import Pipe, PipePair
from npucore.isa.copy.atomics import AtomicMode
from npucore.machine.core import Core
from npucore.machine.launch import Launch

_READ, _REREAD, _WRITE = (Pipe.MTE2, Pipe.S), (Pipe.S, Pipe.MTE2), (Pipe.S, Pipe.MTE3)
# The events of which each call's code takes the lowest free id.
_FETCHED: dict[str, tuple[PipePair, ...]] = {
    "sync_all": (_READ, _WRITE, (Pipe.MTE3, Pipe.MTE2), _REREAD),
    "ib_set": (_READ, _WRITE),
    "ib_wait": (_READ, _WRITE),
    "wait_pre_block": (_READ, _REREAD),
    "notify_next_block": ((Pipe.S, Pipe.V), (Pipe.V, Pipe.MTE3)),
}


def check_handshake(core: Core, name: str) -> None:
    """Call this once the core's pipes are drained."""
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


def check_block_index(core: Core, name: str, block_index: int, cores: int) -> None:
    if not 0 <= block_index < max(cores, core.spec.blocks * core.task_ratio):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] has [[block_idx]] {block_index}, outside 0 to {cores - 1}, so it uses "
            "the slot of another [[event_id]]",
            "pass the index of the core that calls [[ib_set]]",
        )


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
