"""What is to be dumped, and where. `npucore.dump` reads an acl.json into this."""

import os
import time
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from npucore.support.errors import UsageError
from npucore.support.files import PathName


class Scene(StrEnum):
    """What a kernel's fault leaves behind, by the vendor's names."""

    NORM = "aic_err_norm_dump"
    BRIEF = "aic_err_brief_dump"
    DETAIL = "aic_err_detail_dump"


@dataclass(frozen=True, kw_only=True)
class Exclusion:
    """A blacklist's entry. `positions` are such as "input0" and "output1"."""

    name: str
    positions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DumpEntry:
    """An item of `dump_list`. No `model` means any, and no `layers` or `ranges` every node."""

    model: str | None = None
    layers: tuple[str, ...] = ()
    ranges: tuple[tuple[str, str], ...] = ()
    watched: tuple[str, ...] = ()
    excluded_types: tuple[Exclusion, ...] = ()
    excluded_names: tuple[Exclusion, ...] = ()


@dataclass(frozen=True, kw_only=True)
class DumpConfig:
    """Which dumps are on. The default is none."""

    # The absolute folder of operator and overflow dumps.
    path: Path | None = None
    # Whether every kernel launch is dumped: `dump_op_switch`.
    launches: bool = False
    # The graphs and nodes that are dumped: `dump_list`.
    entries: tuple[DumpEntry, ...] = ()
    # Whether launches and nodes that overflow are dumped: `dump_debug`.
    overflow: bool = False
    # "input", "output" or "all".
    mode: str = "output"
    # "tensor" or "stats", and the columns of the latter: none means the usual ones.
    data: str = "tensor"
    stats: tuple[str, ...] = ()
    # The runs of a graph that are dumped: none means all.
    steps: tuple[range, ...] = ()
    # "op", "kernel" or "all".
    level: str = "all"
    # The dump of a fault, and its absolute folder.
    scene: Scene | None = None
    scene_path: Path | None = None
    # The address in a `dump_path` of the form ipv4:path. Nothing is ever sent there.
    host: str | None = None
    # Names the folder under `path`, which a run's child processes share.
    started: str = field(default_factory=lambda: time.strftime("%Y%m%d%H%M%S"), compare=False)
    # Marks the run's files, since runs that start within one second share that folder.
    run_id: str = field(default_factory=lambda: os.urandom(8).hex(), compare=False)

    @classmethod
    def everything(cls, folder: PathName) -> "DumpConfig":
        """The inputs and outputs of every launch and node, and the tensors of a fault."""
        if not os.fspath(folder).strip():
            raise UsageError("the name of the dump folder is empty")
        path = Path(folder).absolute()
        return cls(
            path=path,
            launches=True,
            entries=(DumpEntry(),),
            mode="all",
            scene=Scene.NORM,
            scene_path=path,
        )

    @property
    def is_on(self) -> bool:
        """Whether anything at all is dumped."""
        return bool(self.launches or self.entries or self.overflow or self.scene)

    @property
    def roles(self) -> tuple[str, ...]:
        """Which of "input" and "output" an operator dump holds."""
        return ("input", "output") if self.mode == "all" else (self.mode,)

    def covers(self, step: int) -> bool:
        """Whether a graph's run with this number is dumped."""
        return not self.steps or any(step in group for group in self.steps)

    def device_folder(self, device_id: int) -> Path:
        """Where a launch's operator and overflow dumps go. A graph's go in folders below."""
        if self.path is None:
            raise UsageError("a dump needs a folder")
        return self.path / self.started / str(device_id)

    def fault_folder(self, device_id: int) -> Path:
        """Where the dump of a fault goes."""
        return (self.scene_path or Path.cwd()) / "extra-info" / "data-dump" / str(device_id)


def with_environment(config: DumpConfig | None) -> DumpConfig | None:
    """`config` under the vendor's environment variables, which decide the dump of a fault.

    Every configuration passes through here on its way to a device.
    """
    if config is not None and config.is_on and config.host is not None:
        raise UsageError(
            f"dump_path names the host {config.host}, and npucore sends nothing over a network; "
            "name a local folder"
        )
    named = _variable("ASCEND_DUMP_SCENE").lower()
    folder = _variable("ASCEND_DUMP_PATH") or _variable("ASCEND_WORK_PATH")
    if named:
        if named not in list(Scene):
            choices = ", ".join(Scene)
            raise UsageError(f"ASCEND_DUMP_SCENE must be one of {choices}, not {named[:80]!r}")
        scene = Scene(named)
    elif collected := _variable("NPU_COLLECT_PATH"):
        scene, folder = Scene.NORM, collected
    elif config is not None and config.scene is not None:
        scene = config.scene
    else:
        return config
    config = config or DumpConfig()
    path = Path(folder).absolute() if folder else config.scene_path or Path.cwd()
    return replace(config, scene=scene, scene_path=path)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
