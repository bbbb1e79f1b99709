"""What a core knows of itself."""

from collections.abc import Callable
from functools import lru_cache
from inspect import signature
from operator import index
from typing import Any

from npucore.asc._guards import tested_branches
from npucore.asc._scalars import Bit, Int32, Int64, UInt64
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.machine.core import current_core
from npucore.machine.ops import DEFINED
from npucore.machine.registers import Registers

__all__ = [
    "ascend_is_aic",
    "ascend_is_aiv",
    "ext",
    "get_block_idx",
    "get_block_num",
    "get_data_block_size_in_bytes",
    "get_sub_block_idx",
    "get_sub_block_num",
    "get_task_ratio",
    "init_soc_state",
]


def get_block_idx() -> int:
    return Int32(current_core().block_index)


def get_block_num() -> int:
    return Int32(current_core().launch.spec.blocks)


def get_sub_block_idx() -> int:
    return Int64(current_core().sub_block)


def get_sub_block_num() -> int:
    return UInt64(current_core().task_ratio)


def get_task_ratio() -> int:
    return Int64(current_core().task_ratio)


def get_data_block_size_in_bytes() -> int:
    return Int32(BLOCK_BYTES)


def ascend_is_aic() -> int:
    """Whether this is a cube core. As in Ascend C, a unified core is neither that nor an AIV."""
    return _lacks(Pipe.V)


def ascend_is_aiv() -> int:
    """Whether this is a vector core."""
    return _lacks(Pipe.M)


def _lacks(pipe: Pipe) -> int:
    core = current_core()
    answer, skips = pipe not in core.kind.pipes, core.launch.skips
    skips.guard(core)
    if not skips.busy and (branches := tested_branches()) and any(branches):
        skips.branch(core, admitted=branches[answer])
    return Bit(answer)


def init_soc_state() -> None:
    """Give the atomic mode, and on some SoCs the mask and other registers, their defaults."""
    current_core().state(Registers).initialize()


class _Extensions:
    """`asc.ext.NAME(...)` issues the instruction that a backend added under that name."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def issue(*operands: Any, **named: Any) -> Any:
            core = current_core()
            if name in DEFINED:
                # Their operands are npucore's own affair, and only `asc` knows how to make them.
                core.fail(Kind.BAD_PARAMETER, f"{name} is built in, so asc.ext does not reach it")
            run = core.ops[name]
            if misfit := _misfit(core.launch.chip.ops[name].run, len(operands), tuple(named)):
                core.fail(Kind.BAD_PARAMETER, f"asc.ext.{name}{misfit}")
            plain = {key: _plain(value) for key, value in named.items()}
            return run(core, *map(_plain, operands), **plain)

        return issue


@lru_cache(maxsize=256)
def _misfit(run: Callable[..., Any], positional: int, keywords: tuple[str, ...]) -> str:
    """The instruction's operands and why a call of this form does not fit them, or ""."""
    expected = signature(run)
    try:
        expected.bind(*range(1 + positional), **dict.fromkeys(keywords))
    except TypeError as error:
        return f"({', '.join(list(expected.parameters)[1:])}): {error}"
    return ""


def _plain(value: Any) -> Any:
    """A run-time scalar as a Python number, so that C's rules stay out of the instruction."""
    if not hasattr(value, "dtype"):
        return value
    if isinstance(value, int):
        return index(value)
    return float(value) if isinstance(value, float) else value


ext = _Extensions()
