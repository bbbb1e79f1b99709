"""Cross-core flags, and the hardware barrier that is made of them."""

from collections.abc import Container

from npucore.contract.findings import Kind, Site
from npucore.contract.hardware import Pipe
from npucore.machine.core import Core
from npucore.machine.ffts import Ffts
from npucore.machine.ops import routine


class _Users:
    """Where a core has used each flag id: in sync_all, and in calls of its own."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._first: dict[tuple[int, bool], Site] = {}

    def note(self, flag: int, *, barrier: bool) -> None:
        core = self._core
        self._first.setdefault((flag, barrier), core.site)
        if other := self._first.get((flag, not barrier)):
            core.report(
                Kind.NOT_PORTABLE,
                f"cross-core flag {flag} is the kernel's own and also one of [[sync_all]]'s, so a "
                "set of one can end a wait of the other",
                "use an id that [[sync_all]] does not",
                locations=[core.locate(), core.locate(other, note="uses it too")],
            )


@routine("cross_core_set_flag")
def set_flag(core: Core, flag: int, mode: int, pipe: Pipe | None) -> None:
    """Send a message to FFTS once `pipe` has drained. None is PIPE_ALL, which no SoC takes."""
    ffts = _use(core, flag)
    if not 0 <= mode <= 3:
        core.report(Kind.FLAG_MISUSE, f"cross-core flags have no mode {mode}", "use 0, 1 or 2")
    offered = core.chip.variants["cross_core_set_flag"]
    if pipe is None or pipe not in core.kind.pipes or pipe.name not in offered:
        _report_pipe(core, pipe, offered)
        pipe = None
    ffts.send(core, pipe, ffts.message(mode, flag))


@routine("cross_core_wait_flag")
def wait_flag(core: Core, flag: int) -> None:
    """Hold the core until its counter of the flag is positive, and take 1 from it."""
    ffts = _use(core, flag)
    ffts.wait(core, flag % ffts.rules.flags)


@routine("sync_all")
def sync_all(core: Core, vector_only: bool) -> None:
    """Drain the pipes, then take the sets and waits that the backend lists for this core."""
    ffts = core.launch.state(Ffts)
    core.barrier()
    steps = ffts.rules.kind_barrier if vector_only else ffts.rules.mixed_barrier
    for step in steps.get(core.kind.name, ()):
        core.state(_Users).note(step.flag, barrier=True)
        if step.mode is None:
            ffts.wait(core, step.flag, "[[sync_all]]")
        else:
            ffts.send(core, None, ffts.message(step.mode, step.flag))


def _use(core: Core, flag: int) -> Ffts:
    """Check an id that the kernel itself gives."""
    ffts = core.launch.state(Ffts)
    count = ffts.rules.flags
    if not 0 <= flag < count:
        core.report(
            Kind.FLAG_MISUSE,
            f"cross-core flag {flag} does not exist: ids run from 0 to {count - 1}, "
            f"so this is taken for flag {flag % count}",
            "reuse a few ids in turn, such as the index modulo 2",
        )
    core.state(_Users).note(flag, barrier=False)
    return ffts


def _report_pipe(core: Core, pipe: Pipe | None, offered: Container[str]) -> None:
    usable = ", ".join(f"PIPE_{own.name}" for own in sorted(core.kind.pipes) if own.name in offered)
    hint = f"name the pipe whose work the other core waits for: {usable}"
    if pipe is not None and pipe.name in offered:
        hint += "; or keep the call from this type of core, with [[ascend_is_aic]]()"
        hint += " or [[ascend_is_aiv]]()"
    core.report(
        Kind.BAD_PARAMETER,
        f"an {core.kind.name} core cannot set a cross-core flag on "
        f"PIPE_{'ALL' if pipe is None else pipe.name}",
        hint,
    )
