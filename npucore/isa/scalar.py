"""The scalar unit's loads and stores, and the cache through which they reach global memory.

A load or store is a routine: it depends on the cache's lines, and a scalar loop seldom repeats an
address, so a placed plan would cost more than it saves.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from npucore.contract.hardware import Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Access, Operand, Pointer
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core
from npucore.machine.decoder import Decoder
from npucore.machine.ops import instruction, routine

# Looking up a member of an enumeration is slow, and scalar loops are hot.
_SCALAR, _OPAQUE, _GM = Pipe.S, Flow.OPAQUE, Space.GM


class DcciDst(IntEnum):
    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3


class MemDsbT(IntEnum):
    ALL = 0
    DDR = 1
    UB = 2
    SEQ = 3


@routine("get_value")
def get_value(core: Core, src: Pointer, index: int) -> Any:
    """The element at `index`, as a Python number. A core that lacks the memory gets 0."""
    if not _reaches(core, "get_value", src):
        return 0
    place = _element_at(src, index)
    loaded, cached = [], None
    if place.storage.space is _GM and place.view is not None and core.chip.rules.cache_line:
        cached = core.state(ScalarCache).element(place)
    core.issue("get_value", _SCALAR, _OPAQUE, lambda one: loaded.append(one.item()), (place,), ())
    return loaded[0] if cached is None else cached.item()


@routine("set_value")
def set_value(core: Core, dst: Pointer, index: int, value: np.generic | int) -> None:
    """Store one element. In global memory it goes only as far as the cache."""
    if not _reaches(core, "set_value", dst):
        return
    place = _element_at(dst, index)
    sound = place.view is not None and place.region.writable
    if place.storage.space is _GM and sound and core.chip.rules.cache_line:
        cached = core.state(ScalarCache).element(place, storing=True)
        core.issue("set_value", _SCALAR, _OPAQUE, lambda _: cached.fill(value), (), (place,))
    else:
        core.issue("set_value", _SCALAR, _OPAQUE, lambda out: out.fill(value), (), (place,))


@instruction("data_cache_clean_and_invalid")
def flush_cache(core: Decoder, line: Operand | None, target: DcciDst | None = None) -> None:
    """Write back and drop the line of an address, or with None all. `target` names the memory."""
    if target is not None:
        core.require("data_cache_clean_and_invalid", target.name.removeprefix("CACHELINE_"))
    if target is not DcciDst.CACHELINE_UB and core.chip.rules.cache_line:
        core.then(_flush, line)


@instruction("data_cache_preload")
def preload_line(core: Decoder, line: Operand) -> None:
    """Fetch the cache line of an address."""
    core.require("data_cache_preload", line.element.name)
    if core.chip.rules.cache_line:
        core.then(_prefetch, line)


@instruction("data_sync_barrier")
def data_sync_barrier(core: Decoder, memory: MemDsbT) -> None:
    """Hold later instructions until earlier scalar accesses are done. It flushes nothing."""
    core.require("data_sync_barrier", memory.name)
    if memory is not MemDsbT.SEQ:
        core.then(lambda running: running.watchers.order(_SCALAR, _SCALAR))


def _element_at(pointer: Pointer, index: int) -> Access:
    size = pointer.element.size
    start = pointer.offset + index * size
    return Access(pointer, start, start + size, pointer.element, None, size)


def _reaches(core: Core, name: str, pointer: Pointer) -> bool:
    space = pointer.region.storage.space
    if space is _GM:
        return True
    if space not in core.chip.variants[name]:
        core.require(name, space)
    if space in core.kind.spaces:
        return True
    core.skip(f"[[{name}]] in {space}")
    return False


def _flush(core: Core, line: Pointer | None) -> None:
    if line is None:
        core.state(ScalarCache).flush_all()
    else:
        core.state(ScalarCache).flush(line.region, line.offset)


def _prefetch(core: Core, line: Pointer) -> None:
    # Running ahead of the data is what a prefetch is for, and what it fetches there is not used.
    if line.region.start <= line.offset < line.region.stop:
        core.state(ScalarCache).fetch(line.region, line.offset)
