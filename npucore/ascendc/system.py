"""What a core knows of itself, and the instructions that its backend adds."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from importlib import import_module
from inspect import signature
from pkgutil import walk_packages
from typing import Any

from npucore import ascendc
from npucore.contract.hardware import Pipe
from npucore.machine.core import Definition, current_core
from npucore.machine.ops import DEFINED
from npucore.support.errors import did_you_mean

# If an `if` tests the running call: whether a no, and a yes, can lead to any other call.
Branches = Callable[[], tuple[bool, bool] | None]


def get_block_idx() -> int:
    return current_core().block_index


def get_block_num() -> int:
    return current_core().spec.blocks


def get_sub_block_idx() -> int:
    return current_core().sub_block


def get_task_ratio() -> int:
    """How many cores of this kind a block has."""
    return current_core().task_ratio


def ascend_is_aic(branches: Branches | None = None) -> bool:
    """Whether this is a cube core. A unified core is neither that nor an AIV."""
    return _lacks(Pipe.V, branches)


def ascend_is_aiv(branches: Branches | None = None) -> bool:
    return _lacks(Pipe.M, branches)


def _lacks(pipe: Pipe, branches: Branches | None) -> bool:
    core = current_core()
    answer, skips = pipe not in core.kind.pipes, core.launch.skips
    skips.guard(core)
    if branches and not skips.busy and (calls := branches()) and any(calls):
        skips.branch(core, admitted=calls[answer])
    return answer


def init_soc_state() -> None:
    """Give the atomic mode, and on some SoCs the mask and other registers, their defaults."""
    current_core().init_soc_state()


@cache
def built_in_calls() -> frozenset[str]:
    """The names of the library's calls, which are the rows that a backend's tables may have."""
    # Part of the library loads on first use, and a call is defined when its module loads.
    for module in walk_packages(ascendc.__path__, f"{ascendc.__name__}."):
        import_module(module.name)
    return frozenset(DEFINED)


def call_extension(name: str, operands: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
    """Issue the instruction that a backend added under this name."""
    core = current_core()
    chip = core.chip
    if name in built_in_calls() or (chip.has(name) and name not in chip.ops):
        core.refuse(f"{name} is built in, so [[ext]] does not reach it")
    if name not in chip.ops:
        # A name that another SoC has is no typo, and its neighbour here does something else.
        elsewhere = chip.socs_where(lambda other: other.has(name))
        hint = "" if elsewhere else did_you_mean(name, chip.ops.keys() - built_in_calls())
        core.unsupported(name, lambda other: other.has(name), hint.removeprefix("; "))
    op = chip.ops[name]
    if misfit := _misfit(op.run, len(operands), tuple(named)):
        core.refuse(f"[[ext]].{name}{misfit}")
    return core.execute(Definition(name, op.pipe, op.run, decodes=False), operands, named)


@lru_cache(maxsize=256)
def _misfit(run: Callable[..., Any], positional: int, keywords: tuple[str, ...]) -> str:
    """The instruction's operands and why a call of this form does not fit them, or ""."""
    expected = signature(run)
    try:
        expected.bind(*range(1 + positional), **dict.fromkeys(keywords))
    except TypeError as error:
        return f"({', '.join(list(expected.parameters)[1:])}): {error}"
    return ""
