"""Adds the pyasc way to Python's own errors in a kernel: a mistyped name, or NumPy's way."""

import re
import sys
from collections.abc import Mapping
from enum import EnumType
from inspect import Signature
from numbers import Integral, Real
from types import ModuleType
from typing import Any

from npucore.asc._tensors import GlobalAddress
from npucore.support.errors import nearest_name

_NO_SHAPE = "a kernel gets only an array's address and dtype: pass its sizes as further arguments"
# Python's and NumPy's words for the error, and what to write instead.
_ADVICE = {
    r"'GlobalAddress' (has no len|object has no attribute '(shape|size|ndim|numel)')": _NO_SHAPE,
    r"operand type.* ('\w+' and 'GlobalAddress'|-=?: 'GlobalAddress')": (
        "an array's address takes only + with the address first, as in x + 8 or x + (-8)"
    ),
    r"(operand type|not supported between).*'(Local|Global)Tensor'|ufunc .* type \w+Tensor": (
        "tensors take no operators or NumPy functions: write asc.add(dst, a, b, count), "
        "asc.adds(dst, a, 1.0, count) and so on"
    ),
    r"operand type.*'function'": "a function needs its brackets, as in asc.get_block_idx()",
    r"GlobalTensor\.__init__\(\)": "make it with GlobalTensor(), then call its set_global_buffer",
}


def advise(error: Exception) -> None:
    """Say what to write instead, if the error is a known one."""
    if not isinstance(error, TypeError | AttributeError):
        return
    for words, advice in _ADVICE.items():
        if re.search(words, str(error)):
            error.add_note(advice)
            return
    if isinstance(error, AttributeError) and error.name:
        _offer_nearest(error, error.name, error.obj)


def note_misfit_arguments(error: Exception, signature: Signature, given: Mapping[str, Any]) -> None:
    """Name the launch's arguments that do not match their annotations, which pyasc ignores."""
    for name, value in given.items():
        annotation = signature.parameters[name].annotation
        declared = str(getattr(annotation, "__name__", annotation)).rpartition(".")[2]
        if isinstance(value, GlobalAddress):
            got, misfit = "an array", declared in ("int", "float", "bool")
        elif isinstance(value, Integral):
            got, misfit = "an integer", declared == "GlobalAddress"
        else:
            got = "a float"
            misfit = isinstance(value, Real) and declared in ("GlobalAddress", "int")
        if misfit:
            error.add_note(f"{name} is annotated {declared}, but the launch gave it {got}")


def _offer_nearest(error: AttributeError, name: str, owner: Any) -> None:
    if isinstance(owner, ModuleType):
        module, label = owner.__name__, owner.__name__.removeprefix("npucore.")
    else:
        kind = owner if isinstance(owner, type) else type(owner)
        module, label = kind.__module__, kind.__name__
    # The enumerations come from the layers below.
    if not f"{module}.".startswith("npucore." if isinstance(owner, EnumType) else "npucore.asc."):
        return
    names = owner.__members__ if isinstance(owner, EnumType) else dir(owner)
    known = {each: f"{label}.{each}" for each in names if not each.startswith("_")}
    if name in known:
        return  # it exists, and failed for another reason
    if label in ("asc", "asc.adv"):
        other = "asc" if label == "asc.adv" else "asc.adv"
        public = (each for each in dir(sys.modules[f"npucore.{other}"]) if each[0] != "_")
        known = {each: f"{other}.{each}" for each in public} | known
    if nearest := nearest_name(name, known):
        error.args = (f"{label} has no {name!r}; did you mean {known[nearest]}?",)
        # Or Python would add a guess of its own.
        error.name = None
