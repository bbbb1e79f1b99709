"""Cross-core flags, and the hardware barrier that is made of them."""

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Op
from npucore.contract.operands import Pointer
from npucore.isa.cores.handshakes import soft_sync_all
from npucore.machine.core import Core
from npucore.machine.ffts import Ffts


class _Users:
    """Where a core has used each flag id: in sync_all, and in calls of its own."""

    def __init__(self, core: Core) -> None:
        self._first: dict[tuple[int, bool], Site] = {}

    def note(self, core: Core, flag: int, call: str) -> None:
        barrier = call == "sync_all"
        self._first.setdefault((flag, barrier), core.site)
        if other := self._first.get((flag, not barrier)):
            core.report(
                Kind.NOT_PORTABLE,
                f"cross-core flag {flag} is the kernel's own and also one of sync_all's, so a set "
                "of one can end a wait of the other",
                "use an id that sync_all does not",
                locations=[core.locate(), core.locate(other, note="uses it too")],
            )


def cross_core_set_flag(core: Core, flag: int, mode: int, pipe: Pipe | None) -> None:
    ffts = core.launch.state(Ffts)
    _check_id(core, ffts, flag)
    core.state(_Users).note(core, flag, "cross_core_set_flag")
    if not 0 <= mode <= 3:
        core.report(Kind.FLAG_MISUSE, f"cross-core flags have no mode {mode}", "use 0, 1 or 2")
    offered = core.variants["cross_core_set_flag"]
    if pipe is None or pipe not in core.kind.pipes or pipe.name not in offered:
        usable = [own for own in core.kind.pipes if own.name in offered]
        hint = "name the pipe whose work the other core waits for: " + ", ".join(
            f"PIPE_{own.name}" for own in sorted(usable)
        )
        if pipe is not None and pipe.name in offered:
            hint += (
                "; or keep the call from this type of core, with ascend_is_aic() or ascend_is_aiv()"
            )
        core.report(
            Kind.BAD_PARAMETER,
            f"an {core.kind.name} core cannot set a cross-core flag on "
            f"PIPE_{'ALL' if pipe is None else pipe.name}",
            hint,
        )
        pipe = None
    ffts.send(core, pipe, ffts.message(mode, flag))


def cross_core_wait_flag(core: Core, flag: int) -> None:
    ffts = core.launch.state(Ffts)
    _check_id(core, ffts, flag)
    core.state(_Users).note(core, flag, "cross_core_wait_flag")
    ffts.wait(core, flag % ffts.rules.flags)


def sync_all(
    core: Core,
    vector_only: bool,
    workspaces: tuple[Pointer, Pointer] | None = None,
    used_cores: int = 0,
) -> None:
    if workspaces is not None:
        soft_sync_all(core, *workspaces, used_cores, vector_only)
        return
    ffts = core.launch.state(Ffts)
    core.barrier()
    steps = ffts.rules.kind_barrier if vector_only else ffts.rules.mixed_barrier
    for step in steps.get(core.kind.name, ()):
        core.state(_Users).note(core, step.flag, "sync_all")
        if step.mode is None:
            ffts.wait(core, step.flag, "sync_all")
        else:
            ffts.send(core, None, ffts.message(step.mode, step.flag))


def _check_id(core: Core, ffts: Ffts, flag: int) -> None:
    count = ffts.rules.flags
    if not 0 <= flag < count:
        core.report(
            Kind.FLAG_MISUSE,
            f"cross-core flag {flag} does not exist: ids run from 0 to {count - 1}, "
            f"so this is taken for flag {flag % count}",
            "reuse a few ids in turn, such as the index modulo 2",
        )


OPS = (
    Op("cross_core_set_flag", cross_core_set_flag),
    Op("cross_core_wait_flag", cross_core_wait_flag),
    Op("sync_all", sync_all),
)
