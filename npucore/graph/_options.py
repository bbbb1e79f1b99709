"""The graph engine's options: the runtime's, then a session's and a graph's over them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from npucore.contract.dump_config import DumpConfig, Scene, with_environment
from npucore.contract.graph import PrecisionMode
from npucore.contract.sessions import DumpOptions, ProfilingOptions, SessionOptions
from npucore.device.scopes import DEVICE_COUNT
from npucore.graph import _option_values as read
from npucore.graph._messages import warn
from npucore.support.errors import Status, UsageError, nearest_name

SOC_VERSION = "ge.socVersion"
DEVICE_ID = "ge.exec.deviceId"
MODE_V1 = "ge.exec.precision_mode"
MODE_V2 = "ge.exec.precision_mode_v2"
MIX_LIST = "ge.exec.modify_mixlist"
KEEP_DTYPE = "keep_dtype"
ALLOW_HF32 = "ge.exec.allow_hf32"
EXCEPTION_DUMP = "ge.exec.enable_exception_dump"
WEIGHT_CLIP = "ge.is_weight_clip"
RUN_MODE = "ge.graphRunMode"
FUSIONS = "ge.exec.enableScopeFusionPasses"
JOB_TYPE = "ge.jobType"
TUNING_PATH = "ge.tuningPath"
TUNING_SCOPE = "ge.aoe_config_file"
TUNING_TOLERANCE = "npucore.tuningTolerance"
TOLERANCE = "npucore.tolerance"
SEED = "npucore.seed"

_READERS: dict[str, Callable[[Any], Any]] = {
    SOC_VERSION: read.text,
    DEVICE_ID: read.number_below(DEVICE_COUNT),
    MODE_V1: partial(PrecisionMode.parse, version=1),
    MODE_V2: partial(PrecisionMode.parse, version=2),
    MIX_LIST: read.mix_list,
    KEEP_DTYPE: read.keep_list,
    ALLOW_HF32: read.hf32,
    WEIGHT_CLIP: read.switch,
    RUN_MODE: read.number_below(2),
    FUSIONS: read.names(","),
    JOB_TYPE: read.one_of("1", "2", "4"),
    TUNING_PATH: read.folder,
    TUNING_SCOPE: read.tuning_scope,
    TUNING_TOLERANCE: read.positive_number,
    TOLERANCE: read.tolerance,
    SEED: read.seed,
    "ge.opDebugLevel": read.number_below(5),
    "ge.debugDir": read.folder,
    "ge.exec.hcclFlag": read.switch,
    "ge.exec.profilingMode": read.switch,
    "ge.exec.profilingOptions": read.profiling,
    "ge.exec.profilingFpPointOptions": read.text,
    "ge.exec.profilingBpPointOptions": read.text,
    "ge.exec.enableDump": read.switch,
    "ge.exec.dumpPath": read.folder,
    "ge.exec.dumpStep": read.steps,
    "ge.exec.dumpMode": read.one_of("input", "output", "all"),
    "ge.exec.dumpLayer": read.names(r"\s+"),
    "ge.exec.dumpData": read.one_of("tensor", "stats"),
    EXCEPTION_DUMP: read.number_below(3),
    "ge.exec.enableDumpDebug": read.switch,
    "ge.exec.dumpDebugMode": read.one_of("aicore_overflow", "atomic_overflow", "all"),
}
_KEYS = {key.casefold(): key for key in _READERS}
_VARIABLES = {DEVICE_ID: "ASCEND_DEVICE_ID", ALLOW_HF32: "ENABLE_HF32_EXECUTION"}

OptionMap = Mapping[str, object]


@dataclass(frozen=True)
class Settings:
    """Options that have been read, files included, and found to agree with one another."""

    values: Mapping[str, Any] = field(default_factory=dict)
    for_plugins: SessionOptions = field(default_factory=SessionOptions)

    @classmethod
    def for_runtime(cls, options: OptionMap | None) -> "Settings":
        """The process-wide options. The vendor's environment variables fill in for absent ones."""
        values = _read_all(options)
        for key, variable in _VARIABLES.items():
            if key not in values and (text := os.environ.get(variable, "").strip()):
                values[key] = _read(key, text, f"the environment variable {variable}")
        return cls(values, _combine(values))

    def overridden(self, options: OptionMap | None) -> "Settings":
        """These settings, with a session's or a graph's options over them."""
        own = _read_all(options)
        for key in (SOC_VERSION, DEVICE_ID):
            if key in own and own[key] != self.values.get(key):
                raise _invalid(f"{key} selects the device, so only plugin_init can set it")
        values = {**self.values, **own}
        return Settings(values, _combine(values)) if own else self

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def with_exception_dump(self, config: DumpConfig | None) -> DumpConfig | None:
        """A device's dumps, with the one that these options ask of a custom op's fault."""
        if scene := (None, Scene.NORM, Scene.BRIEF)[self.get(EXCEPTION_DUMP, 0)]:
            return with_environment(replace(config or DumpConfig(), scene=scene))
        return config

    @property
    def has_idle_profiling(self) -> bool:
        """Whether profiling is described, but neither switched on nor off."""
        given = {key for key in self.values if key.startswith("ge.exec.profiling")}
        return bool(given) and "ge.exec.profilingMode" not in given

    @property
    def tunes(self) -> bool:
        return JOB_TYPE in self.values and TUNING_PATH in self.values


def _read_all(options: OptionMap | None) -> dict[str, Any]:
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise _invalid(f"give the options as a dict, not {type(options).__name__}")
    values = {}
    for given, value in options.items():
        if not isinstance(given, str) or not given.strip():
            raise _invalid(f"an option's key must be text that is not empty, not {given!r}")
        key = _KEYS.get(given.strip().casefold())
        if key is None:
            shown = given[:80]
            warn(f"the option {shown!r} is unknown, and has no effect{_nearest(shown)}")
        elif key in values:
            raise _invalid(f"the option {key} is given twice")
        elif value is not None and not (isinstance(value, str) and not value.strip()):
            values[key] = _read(key, value, f"the option {key}")
    return values


def _nearest(key: str) -> str:
    # The shared prefixes alone would make any two keys look alike.
    by_ending = {known.rpartition(".")[2]: known for known in _READERS}
    ending = nearest_name(key.rpartition(".")[2], by_ending)
    return f"; did you mean {by_ending[ending]}?" if ending else ""


def _read(key: str, value: object, source: str) -> Any:
    try:
        return _READERS[key](value)
    except UsageError as error:
        raise _invalid(f"{source}: {error}") from None


def _combine(values: Mapping[str, Any]) -> SessionOptions:
    if MODE_V1 in values and MODE_V2 in values:
        raise _invalid(f"{MODE_V1} and {MODE_V2} exclude each other")
    work_path = Path(os.environ.get("ASCEND_WORK_PATH", "").strip()).absolute()
    return SessionOptions(
        dump=_dump(values),
        profiling=_profiling(values),
        op_debug_level=values.get("ge.opDebugLevel", 0),
        debug_dir=values.get("ge.debugDir", work_path),
    )


def _dump(values: Mapping[str, Any]) -> DumpOptions | None:
    every, overflows = values.get("ge.exec.enableDump"), values.get("ge.exec.enableDumpDebug")
    if every and overflows:
        raise _invalid("ge.exec.enableDump and ge.exec.enableDumpDebug exclude each other")
    if not every and not overflows:
        return None
    if "ge.exec.dumpPath" not in values:
        raise _invalid("a dump needs the option ge.exec.dumpPath")
    return DumpOptions(
        path=values["ge.exec.dumpPath"],
        steps=values.get("ge.exec.dumpStep", ()),
        mode=values.get("ge.exec.dumpMode", "output"),
        layers=values.get("ge.exec.dumpLayer", ()),
        data=values.get("ge.exec.dumpData", "tensor"),
        overflow=values.get("ge.exec.dumpDebugMode", "all") if overflows else None,
    )


def _profiling(values: Mapping[str, Any]) -> ProfilingOptions | None:
    if not values.get("ge.exec.profilingMode"):
        return None
    if "ge.exec.profilingOptions" not in values:
        raise _invalid("ge.exec.profilingMode needs the option ge.exec.profilingOptions")
    options: ProfilingOptions = values["ge.exec.profilingOptions"]
    return replace(
        options,
        fp_point=options.fp_point or values.get("ge.exec.profilingFpPointOptions"),
        bp_point=options.bp_point or values.get("ge.exec.profilingBpPointOptions"),
    )


def _invalid(message: str) -> UsageError:
    return UsageError(message, Status.GE_PARAM_INVALID)
