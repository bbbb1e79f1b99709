"""The calls that concern compiled kernels and the card's own services."""

from collections.abc import Callable
from typing import NoReturn

from npucore.asc._binder import runtime_call
from npucore.asc.lib.runtime.support import CoreType, MagicElf, MsprofTaskType
from npucore.support.errors import NotModelledError

_CODES = {
    CoreType.AiCore: (MagicElf.RT_DEV_BINARY_MAGIC_ELF, MsprofTaskType.MSPROF_TASK_TYPE_AI_CORE),
    CoreType.VectorCore: (
        MagicElf.RT_DEV_BINARY_MAGIC_ELF_AIVEC,
        MsprofTaskType.MSPROF_TASK_TYPE_AIV,
    ),
    CoreType.CubeCore: (
        MagicElf.RT_DEV_BINARY_MAGIC_ELF_AICUBE,
        MsprofTaskType.MSPROF_TASK_TYPE_AI_CORE,
    ),
    CoreType.AiCpu: (
        MagicElf.RT_DEV_BINARY_MAGIC_ELF_AICPU,
        MsprofTaskType.MSPROF_TASK_TYPE_AI_CPU,
    ),
}


@runtime_call.checked
def magic_elf_value(core_type: CoreType) -> int:
    """The number that marks a binary as built for this type of core."""
    return _CODES[core_type][0].value


@runtime_call.checked
def msprof_task_type(core_type: CoreType) -> int:
    """The vendor profiler's number for a task on this type of core."""
    return _CODES[core_type][1].value


def _not_modelled(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotModelledError(f"asc.lib.runtime.{name} is not modelled: {reason}")

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Not modelled: {reason}."
    return refuse


_BINARY = "it needs a compiled binary, and npucore runs a kernel from its Python source"
_CARD = "it needs the vendor's runtime and a card"

register_device_binary_kernel = _not_modelled("register_device_binary_kernel", _BINARY)
unregister_device_binary_kernel = _not_modelled("unregister_device_binary_kernel", _BINARY)
register_function = _not_modelled("register_function", _BINARY)
launch_kernel = _not_modelled("launch_kernel", _BINARY)
call_print_interface = _not_modelled("call_print_interface", _BINARY)
c2c_ctrl_addr = _not_modelled("c2c_ctrl_addr", _BINARY)
set_pro_switch = _not_modelled("set_pro_switch", _CARD)
acl_init = _not_modelled("acl_init", _CARD)
acl_finalize = _not_modelled("acl_finalize", _CARD)
npu_utils = _not_modelled("npu_utils", _CARD)
current_tick = _not_modelled("current_tick", "it reads the clock of the vendor's simulator")
