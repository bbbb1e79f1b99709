"""The scalar unit's loads and stores, and the cache through which they reach global memory."""

from typing import Any

from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Pointer
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core
from npucore.machine.repeatable import Repeatable
from npucore.numerics.dtypes import Array

_SCALAR, _OPAQUE, _GM = Pipe.S, Flow.OPAQUE, Space.GM
_REMEMBERED_LOADS = 64


class _Loads(dict[object, Repeatable]):
    """A core's loads of a tensor's first element, which is where a reduction leaves its result."""

    def __init__(self, core: Core) -> None:
        super().__init__()


def get_value(core: Core, source: Pointer, index: int) -> Any:
    loaded: list[Array] = []
    loads, key = (
        core.state(_Loads),
        (source.region, source.offset, source.element, source.generation.usable),
    )
    if not index and (known := loads.get(key)):
        core.repeat(known, loaded.append)
        return loaded[0].item()
    size = source.element.size
    if index:
        source = source.moved(index * size)
    if not _reaches(core, "get_value", source):
        return 0
    place = source.dense(1, size)
    if place.storage.space is not _GM:
        if not index and len(loads) < _REMEMBERED_LOADS:
            loads[key] = Repeatable("get_value", core.site, _SCALAR, _OPAQUE, (place,), ())
    elif place.view is not None and core.launch.rules.cache_line:
        loaded.append(core.state(ScalarCache).element(source))
    core.issue("get_value", _SCALAR, _OPAQUE, lambda one: loaded.append(one.copy()), (place,), ())
    return loaded[0].item()


def set_value(core: Core, destination: Pointer, index: int, value: Any) -> None:
    size = destination.element.size
    if not _reaches(core, "set_value", destination):
        return
    destination = destination.moved(index * size)
    place = destination.dense(1, size)
    sound = place.view is not None and place.region.writable
    if place.storage.space is _GM and sound and core.launch.rules.cache_line:
        cached = core.state(ScalarCache).element(destination, storing=True)
        core.issue("set_value", _SCALAR, _OPAQUE, lambda _: cached.fill(value), (), (place,))
    else:
        core.issue("set_value", _SCALAR, _OPAQUE, lambda out: out.fill(value), (), (place,))


def data_cache_clean_and_invalid(core: Core, line: Pointer | None, target: str | None) -> None:
    """Flush one line, or with None all. `target` names the memory to agree with."""
    if target is not None:
        core.require("data_cache_clean_and_invalid", target)
    if target == Space.UB or not core.launch.rules.cache_line:
        return
    if line is None:
        core.state(ScalarCache).flush_all()
    else:
        core.state(ScalarCache).flush(line)


def data_cache_preload(core: Core, source: Pointer) -> None:
    core.require("data_cache_preload", source.element.name)
    # Running ahead of the data is what a prefetch is for, and what it fetches there is not used.
    if source.region.start <= source.offset < source.region.stop and core.launch.rules.cache_line:
        core.state(ScalarCache).fetch(source)


def data_sync_barrier(core: Core, memory: str) -> None:
    core.require("data_sync_barrier", memory)
    if memory != "SEQ":
        core.watchers.wait(_SCALAR, core.watchers.signal(_SCALAR))


def _reaches(core: Core, name: str, pointer: Pointer) -> bool:
    space = pointer.region.storage.space
    if space is _GM:
        return True
    if space not in core.variants[name]:
        core.require(name, space)
    if space in core.kind.spaces:
        return True
    core.skip(f"{name} in {space}")
    return False


OPS = (
    Op("get_value", get_value),
    Op("set_value", set_value),
    Op("data_cache_clean_and_invalid", data_cache_clean_and_invalid),
    Op("data_cache_preload", data_cache_preload),
    Op("data_sync_barrier", data_sync_barrier),
)
