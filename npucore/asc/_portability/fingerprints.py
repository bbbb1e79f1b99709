"""Tells whether a `ConstExpr` value is one that the kernel has been read for."""

from collections import deque
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from npucore.asc._portability.objects import is_users
from npucore.asc._portability.values import LONG, SIMPLE
from npucore.asc._source.call_graph import source_of


def fingerprint(value: Any) -> object:
    """Equal for values with equal contents, as far as the first `LONG` parts go.

    Each launch pays for this, and it runs none of the user's code, such as a `__repr__`.
    """
    if isinstance(value, SIMPLE):
        return type(value), value
    parts: list[object] = []
    pending = deque([value])
    while pending and len(parts) < LONG:
        item = pending.popleft()
        own, inner = _split(item)
        parts.append((type(item), own))
        pending.extend(islice(inner, max(LONG - len(parts) - len(pending), 0)))
    return tuple(parts)


def _split(item: Any) -> tuple[object, Any]:
    """What an object is by itself, and the objects that it holds."""
    if isinstance(item, SIMPLE):
        return item, ()
    if isinstance(item, dict):
        return len(item), (part for pair in dict.items(item) for part in pair)
    if isinstance(item, tuple | list | set | frozenset):
        return len(item), item
    if isinstance(item, np.ndarray):
        return (item.dtype, item.shape, item.flat[:LONG].tobytes()), ()
    if isinstance(item, type):
        return id(item), vars(item).values() if is_users(item) else ()
    if isinstance(item, FunctionType | ModuleType) or source_of(item):
        return id(item), ()
    if state := object.__getstate__(item):
        return None, [state]
    is_value = isinstance(item, np.generic | np.dtype | range | bytes | bytearray | complex)
    return repr(item) if is_value else id(item), ()
