"""The options of `asc.jit`. Those that only steer pyasc's compiler change nothing here."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any

from npucore.contract.hardware import CoreRules, KernelMode, Pipe
from npucore.memory.allocation import whole_number
from npucore.support.errors import UsageError, did_you_mean

__all__ = ["CodegenOptions", "CompileOptions", "LaunchOptions"]

_OLDER_NAMES = {"MIX_AIV_HARD_SYNC": "MIX_AIV_1_0", "MIX_AIC_HARD_SYNC": "MIX_AIC_1_0"}


class KernelType(Enum):
    """Which cores a block of a launch takes."""

    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


@dataclass
class CodegenOptions:
    """Settings of pyasc's code generator."""

    capture_exceptions: bool = True
    ir_multithreading: bool = True


@dataclass
class CompileOptions:
    """Settings of pyasc's compiler. docs/kernels.md lists those that change a run."""

    debug: bool = False
    strip_loc: bool = False
    verify_sync: bool = False
    print_ir_before_all: bool = False
    run_passes: bool = True
    kernel_type: KernelType | None = None
    opt_level: int | None = 3
    auto_sync: bool | None = True
    auto_sync_log: str | None = ""
    bisheng_options: tuple[str, ...] | None = None
    always_compile: bool = False
    matmul_cube_only: bool = False
    insert_sync: bool | None = None


@dataclass
class LaunchOptions:
    """What stands in the brackets of `kernel[core_num, stream]`."""

    core_num: int = 0
    stream: Any = None


_COMPILE = frozenset(field.name for field in fields(CompileOptions))
_LAUNCH = frozenset(field.name for field in fields(LaunchOptions))
OPTION_NAMES = _COMPILE | _LAUNCH | {field.name for field in fields(CodegenOptions)}


def compile_options(given: Mapping[str, Any]) -> CompileOptions:
    """Check the keywords of a decorator or a launch."""
    for name in given:
        if name not in OPTION_NAMES:
            raise UsageError(f"asc.jit has no option {name}{did_you_mean(name, OPTION_NAMES)}")
        if name in _LAUNCH:
            raise UsageError(f"{name} goes in the brackets: kernel[core_num, stream](...)")
    options = CompileOptions(**{name: given[name] for name in _COMPILE & given.keys()})
    if not isinstance(options.kernel_type, KernelType | None):
        nearest = did_you_mean(str(options.kernel_type), KernelType.__members__)
        raise UsageError(
            f"kernel_type must be a config.KernelType, not {options.kernel_type!r}{nearest}"
        )
    if options.opt_level not in (1, 2, 3):
        raise UsageError(f"opt_level must be 1, 2 or 3, not {options.opt_level!r}")
    return options


def checked_tiling_key(key: Any) -> int:
    number = whole_number(key, "tiling_key")
    if not 0 <= number < 1 << 64:
        raise UsageError(f"tiling_key must be from 0 to 2**64 - 1, not {number}")
    return number


def kernel_mode(options: CompileOptions, reached: frozenset[str], rules: CoreRules) -> KernelMode:
    """The cores that a launch takes, given the names of asc that the kernel reaches."""
    if options.kernel_type is not None:
        name = options.kernel_type.name
        return KernelMode(_OLDER_NAMES.get(name, name))
    if "register_matmul" not in reached:
        return KernelMode.AIV_ONLY
    unified = any({Pipe.M, Pipe.V} <= kind.pipes for kind in rules.kinds)
    return KernelMode.AIC_ONLY if options.matmul_cube_only or unified else KernelMode.MIX_AIC_1_2


def inserts_sync(options: CompileOptions, reached: frozenset[str]) -> bool:
    """Whether pyasc would replace the kernel's synchronisation with its own."""
    if options.insert_sync is None:
        return "LocalTensorAuto" in reached
    return bool(options.insert_sync)
