"""What a core knows of itself."""

from collections.abc import Callable
from operator import index
from typing import Any

from npucore.asc._scalars import Bit, Int32, Int64, UInt64
from npucore.contract.hardware import BLOCK_BYTES, Pipe
from npucore.machine.core import current_core
from npucore.machine.registers import Resets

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
    return Bit(Pipe.V not in current_core().kind.pipes)


def ascend_is_aiv() -> int:
    """Whether this is a vector core."""
    return Bit(Pipe.M not in current_core().kind.pipes)


def init_soc_state() -> None:
    """Put the mask, the atomic mode and the other mode registers back to their defaults."""
    current_core().state(Resets).run()


class _Extensions:
    """`asc.ext.NAME(...)` issues the instruction that a backend added under that name."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def issue(*operands: Any, **named: Any) -> Any:
            core = current_core()
            plain = {key: _plain(value) for key, value in named.items()}
            return core.ops[name](core, *map(_plain, operands), **plain)

        return issue


def _plain(value: Any) -> Any:
    """A run-time scalar as a Python number, so that C's rules stay out of the instruction."""
    if not hasattr(value, "dtype"):
        return value
    if isinstance(value, int):
        return index(value)
    return float(value) if isinstance(value, float) else value


ext = _Extensions()
