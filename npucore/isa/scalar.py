"""The scalar unit's loads and stores."""

from typing import Any

from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow, Op
from npucore.contract.operands import Pointer
from npucore.machine.core import Core
from npucore.numerics.dtypes import Array

_SCALAR, _OPAQUE, _GM = Pipe.S, Flow.OPAQUE, Space.GM


def get_value(core: Core, source: Pointer, index: int) -> Any:
    size = source.element.size
    if index:
        source = source.moved(index * size)
    if not _reaches(core, "get_value", source):
        return 0
    loaded: list[Array] = []
    core.issue("get_value", _SCALAR, _OPAQUE, loaded.append, (source.dense(1, size),), ())
    return loaded[0].item()


def set_value(core: Core, destination: Pointer, index: int, value: Any) -> None:
    size = destination.element.size
    if _reaches(core, "set_value", destination):
        place = destination.moved(index * size).dense(1, size)
        core.issue("set_value", _SCALAR, _OPAQUE, lambda out: out.fill(value), (), (place,))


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


OPS = (Op("get_value", get_value), Op("set_value", set_value))
