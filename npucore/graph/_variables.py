"""The variables that a session's graphs share by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npucore.graph._values import Arrays
from npucore.numerics.dtypes import Array
from npucore.support.errors import Status, UsageError


class Variables:
    """Each begins with the value that the first graph to be compiled gives it.

    A later graph that declares another dtype changes the stored one, once per variable. From then
    on, a graph with another dtype converts as it reads and assigns.
    """

    def __init__(self) -> None:
        # Replaced, never changed, so that a reader on another thread sees whole steps.
        self.values: Arrays = {}
        self._changed: set[str] = set()

    def declare(self, initial: Mapping[str, Array]) -> set[str]:
        """Take in a graph's variables, and name those whose dtype that has changed."""
        declared, changed = {}, set()
        for name, value in initial.items():
            held = self.values.get(name)
            if held is None:
                declared[name] = _frozen(value, value.dtype)
                continue
            _require_shape(name, held, value, "declares")
            if held.dtype != value.dtype and name not in self._changed:
                declared[name] = _frozen(held, value.dtype)
                changed.add(name)
        self.values = self.values | declared
        self._changed |= changed
        return changed

    def read(self, declared: Mapping[str, Array]) -> Arrays:
        """The present values, in the dtypes that a graph declares."""
        return {n: self.values[n].astype(value.dtype, copy=False) for n, value in declared.items()}

    def after(self, assigned: Mapping[str, Array]) -> Arrays:
        """What `values` is to become with these assignments."""
        for name, value in assigned.items():
            _require_shape(name, self.values[name], value, "assigns")
        return self.values | {n: _frozen(v, self.values[n].dtype) for n, v in assigned.items()}


def _require_shape(name: str, held: Array, value: Array, verb: str) -> None:
    if held.shape != value.shape:
        raise UsageError(
            f"variable {name!r} has the shape {held.shape}, and this graph {verb} {value.shape}",
            Status.GE_PARAM_INVALID,
        )


def _frozen(value: Array, dtype: np.dtype[Any]) -> Array:
    copy = np.array(value, dtype)
    copy.flags.writeable = False
    return copy
