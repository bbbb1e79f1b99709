"""Watches a kernel launch, and writes the dumps that were asked for as it ends."""

import itertools
import time
from contextlib import nullcontext
from dataclasses import dataclass

from npucore.contract.dump import DumpType, FaultingCore, KernelFault, TensorType
from npucore.contract.dump_config import DumpConfig, Scene
from npucore.contract.findings import Finding, Severity
from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Instruction
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer
from npucore.dump._arguments import Arguments, packed, typed
from npucore.dump._core_file import LOCAL_MEMORIES
from npucore.dump._faults import FaultWriter
from npucore.dump._header import Origin
from npucore.dump._names import dump_path
from npucore.dump._overflow_record import OverflowRecord, OverflowStatus, write_overflow
from npucore.dump._sinks import announce, only_logged
from npucore.dump._stats import write_stats
from npucore.dump._writer import write_dump
from npucore.numerics.dtypes import FLOAT16, Array, DType
from npucore.support.errors import NotModelledError

# Launches run one after another, whatever stream they were given.
_STREAM = 0
_tasks = itertools.count()


@dataclass(frozen=True)
class _Moment:
    """Memory as the first error found it."""

    message: str
    finding: Finding | None
    cores: tuple[FaultingCore, ...]
    arguments: list[Array]
    buffers: dict[str, dict[str, Array]]


@dataclass
class _Overflow:
    """The first core to overflow, and all the ways in which it did."""

    core_name: str
    block: int
    status: int = 0


class _CoreDumper(CoreObserver):
    """Notes which arguments a core reads and writes, and how it overflows."""

    def __init__(self, owner: "LaunchDumper", core: CoreView) -> None:
        self._owner, self._core = owner, core

    def before(self, instruction: Instruction) -> None:
        self._owner.arguments.observe(instruction)

    def after(self, instruction: Instruction) -> None:
        if instruction.overflowed:
            self._owner.note_overflow(self._core, _cause(instruction))

    def scalar_overflowed(self, element: DType, converts: bool) -> None:
        self._owner.note_overflow(self._core, _status(element, converts))

    def finish(self) -> None:
        del self._owner.unfinished[self._core.name]


class LaunchDumper(Observer):
    def __init__(self, launch: LaunchView, config: DumpConfig) -> None:
        self._launch = launch
        self._config = config
        self._task = next(_tasks)
        self.arguments = Arguments(launch.spec.arguments)
        self.unfinished: dict[str, CoreView] = {}
        wants_inputs = config.overflow or (config.launches and "input" in config.roles)
        self._before = self.arguments.copies() if wants_inputs else []
        self._moment: _Moment | None = None
        self._overflow: _Overflow | None = None

    def watch(self, core: CoreView) -> CoreObserver:
        self.unfinished[core.name] = core
        return _CoreDumper(self, core)

    def reported(self, finding: Finding) -> None:
        if finding.severity is Severity.ERROR:
            names = dict.fromkeys(place.core for place in finding.locations if place.core)
            self._freeze(f"{finding.kind}: {finding.message}", finding, list(names))

    def finish(self, error: BaseException | None) -> None:
        launch = self._launch
        errors = [found for found in launch.findings if found.severity is Severity.ERROR]
        if errors:
            self.reported(errors[0])
        # Neither Ctrl-C nor a gap in this model is a fault of the kernel.
        elif isinstance(error, Exception) and not isinstance(error, NotModelledError):
            self._freeze(repr(error), None, [launch.running.name] if launch.running else [])
        failure = f"kernel {launch.spec.kernel} was not dumped"
        if self._moment:
            with only_logged(f"the fault of {failure}"):
                self._dump_fault(self._moment)
        if error is None:
            with only_logged(failure) if errors else nullcontext():
                self._dump_operator()
        # The launch refers to this observer, so only the cycle collector would free these.
        self._before, self._moment, self.unfinished = [], None, {}

    def note_overflow(self, core: CoreView, cause: OverflowStatus) -> None:
        if self._config.overflow:
            self._overflow = self._overflow or _Overflow(core.name, core.block)
            if self._overflow.core_name == core.name:
                self._overflow.status |= cause

    def _freeze(self, message: str, finding: Finding | None, names: list[str]) -> None:
        if self._moment or not self._config.scene:
            return
        with only_logged("the state of a fault was not kept"):
            running = self.unfinished if self._config.scene is Scene.DETAIL else {}
            buffers = {name: _buffers(running[name]) for name in names if name in running}
            cores = tuple(map(self._identify, names))
            self._moment = _Moment(message, finding, cores, self.arguments.copies(), buffers)

    def _identify(self, name: str) -> FaultingCore:
        """Blocks take the chip's cores in order, and surplus blocks start again at the first."""
        plan = self._launch.plan
        prefix, _, index = name.rpartition("_")
        slot = next(slot for slot in plan.slots if slot.prefix == prefix)
        return FaultingCore(
            name=name,
            core_type=int(Pipe.M not in slot.kind.pipes),
            core_id=int(index) % (plan.resident_blocks * slot.task_ratio),
        )

    def _dump_fault(self, moment: _Moment) -> None:
        spec = self._launch.spec
        fault = KernelFault(
            kernel_name=spec.kernel,
            source=spec.source,
            message=moment.message,
            finding=moment.finding,
            device_id=self._launch.device_id,
            stream_id=_STREAM,
            task_id=self._task,
            cores=moment.cores,
            args=packed(spec.arguments),
            tensors=tuple(self.arguments.tensors(moment.arguments)),
        )
        writer = FaultWriter(fault, self._launch, self._config.fault_folder(fault.device_id))
        if self._config.scene is Scene.DETAIL:
            writer.detail(moment.buffers, self.arguments.summary())
        elif self._config.scene is Scene.BRIEF:
            writer.args_exception()
        else:
            writer.exception()

    def _dump_operator(self) -> None:
        config, overflow, launch = self._config, self._overflow, self._launch
        if not (config.launches or overflow):
            return
        infos = self.arguments.tensors(self.arguments.contents(), self._before)
        if not overflow and config.mode != "all":
            inputs = config.mode == "input"
            infos = [info for info in infos if (info.type is TensorType.INPUT) == inputs]
        name, now = launch.spec.kernel, time.time_ns() // 1000
        folder = config.device_folder(launch.device_id)
        parts = (name, name, self._task, _STREAM, now)
        if config.data == "stats" and not overflow:
            path = dump_path(folder, *parts, suffix=".csv")
            write_stats(path, map(typed, infos), config.stats)
        else:
            path = dump_path(folder, *parts)
            origin = Origin(config.run_id, complete=not overflow and "output" in config.roles)
            write_dump(path, name, map(typed, infos), dump_time=now, attrs=origin.as_attrs())
        kind = DumpType.OP_OVERFLOW if overflow else DumpType.OPERATOR
        announce(launch, kind, path, name)
        if overflow:
            core = self._identify(overflow.core_name)
            record = OverflowRecord(
                unit="AIV" if core.core_type else "AIC",
                status=overflow.status,
                stream_id=_STREAM,
                task_id=self._task,
                core_id=core.core_id,
                block_id=overflow.block,
            )
            announce(launch, kind, write_overflow(folder, record, now), name)


def _buffers(core: CoreView) -> dict[str, Array]:
    present = [space for space in map(Space, LOCAL_MEMORIES) if space in core.kind.spaces]
    return {space.value: core.storage(space).data.copy() for space in present}


def _cause(instruction: Instruction) -> OverflowStatus:
    result = instruction.writes[0].element
    # Matmul delivers its product by an instruction that reads nothing.
    if instruction.pipe is Pipe.M or not instruction.reads:
        return OverflowStatus.CUBE_ACCUMULATION
    return _status(result, instruction.reads[0].element.size > result.size)


def _status(result: DType, narrows: bool) -> OverflowStatus:
    if result is FLOAT16 and narrows:
        return OverflowStatus.CAST_TO_FLOAT16
    if result.kind == "float":
        return OverflowStatus.FLOAT_ARITHMETIC
    return OverflowStatus.INTEGER_ARITHMETIC
