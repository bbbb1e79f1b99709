"""A core's identity, its flags and barriers, and the instructions that its backend adds."""

from collections.abc import Callable
from operator import index
from typing import Any

from npucore.asc._binder import bound, refuse
from npucore.asc._callers import tested_branches
from npucore.asc._scalars import Bit, Int32, Int64, UInt64
from npucore.ascendc import sync, system
from npucore.ascendc.enums import HardEvent, PipeID
from npucore.ascendc.kernel import current_core
from npucore.contract.hardware import BLOCK_BYTES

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
    "pipe_barrier",
    "set_flag",
    "wait_flag",
]


def get_block_idx() -> int:
    return Int32(system.get_block_idx())


def get_block_num() -> int:
    return Int32(system.get_block_num())


def get_sub_block_idx() -> int:
    return Int64(system.get_sub_block_idx())


def get_sub_block_num() -> int:
    return UInt64(system.get_task_ratio())


def get_task_ratio() -> int:
    return Int64(system.get_task_ratio())


def get_data_block_size_in_bytes() -> int:
    return Int32(BLOCK_BYTES)


def ascend_is_aic() -> int:
    """Whether this is a cube core. As in Ascend C, a unified core is neither that nor an AIV."""
    return Bit(system.ascend_is_aic(tested_branches))


def ascend_is_aiv() -> int:
    """Whether this is a vector core."""
    return Bit(system.ascend_is_aiv(tested_branches))


init_soc_state = bound(system.init_soc_state)


# insert_sync deletes the kernel's own flags and barriers, but not those of the library.
@bound.unwrapped
def set_flag(event: HardEvent, event_id: int = 0) -> None:
    """Raise a flag once the event's source pipe has finished its earlier work."""
    flag = index(event_id) if type(event) is HardEvent else refuse()
    if not current_core().spec.sequential:
        sync.set_flag(event, flag)


@bound.unwrapped
def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    """Hold the event's destination pipe until the flag is up, and clear it."""
    flag = index(event_id) if type(event) is HardEvent else refuse()
    if not current_core().spec.sequential:
        sync.wait_flag(event, flag)


@bound.unwrapped
def pipe_barrier(pipe: PipeID) -> None:
    """Make a pipe finish its earlier work before it starts any later work."""
    if type(pipe) is not PipeID:
        refuse()
    if not current_core().spec.sequential:
        sync.pipe_barrier(pipe)


class _Extensions:
    """`asc.ext.NAME(...)` issues the instruction that a backend added under that name."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def issue(*operands: Any, **named: Any) -> Any:
            plain = {key: _plain(value) for key, value in named.items()}
            return system.call_extension(name, tuple(map(_plain, operands)), plain)

        return issue


def _plain(value: Any) -> Any:
    """A run-time scalar as a Python number, so that C's rules stay out of the instruction."""
    if not hasattr(value, "dtype"):
        return value
    if isinstance(value, int):
        return index(value)
    return float(value) if isinstance(value, float) else value


ext = _Extensions()
