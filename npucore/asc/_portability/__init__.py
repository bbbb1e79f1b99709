"""Finds Python that pyasc rejects or miscompiles, by reading a kernel as its compiler would.

None of the user's code is run. A value that cannot be told from the source is unknown, and never
causes a warning. Where it decides whether lines are compiled, their traps say so.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from npucore.asc._language.constants import ConstExpr
from npucore.asc._language.structs import Struct
from npucore.asc._portability import objects, scalars, structs
from npucore.asc._portability.functions import FunctionReader
from npucore.asc._portability.inserted_sync import SyncPlan
from npucore.asc._portability.reading import ON_HOST, Build, Reading, TooLongError, Trap
from npucore.asc._portability.references import check_names, check_signature
from npucore.asc._portability.values import UNKNOWN, Value
from npucore.asc._scalars import Scalar
from npucore.asc._source import Source
from npucore.asc._tensors import GlobalAddress
from npucore.contract.findings import Location

__all__ = ["Portability", "Request", "Trap", "Verdict"]

_VARIANTS_KEPT = 256


@dataclass(frozen=True)
class Request:
    """What a launch asks pyasc to compile."""

    # What the kernel gets, and what the host gave, without the parameters that it left out.
    values: Mapping[str, Any]
    given: Mapping[str, Any]
    options: Mapping[str, Any]
    blocks: Any
    inserts_sync: bool


@dataclass(frozen=True)
class Verdict:
    traps: list[Trap]
    # The globals that it rests on: a module's dictionary, a name and what that held.
    globals: list[tuple[dict[str, Any], str, Any]]
    # None unless pyasc inserts the synchronisation, in a way that is known.
    sync: SyncPlan | None = None


class Portability:
    """A kernel's traps, worked out once for each set of constants, types and options."""

    def __init__(self, source: Source) -> None:
        self._source = source
        # The verdict on the build that pyasc keeps, and the one under the latest globals.
        self._variants: dict[object, tuple[Verdict, Verdict]] = {}

    def verdict(self, request: Request) -> Verdict:
        constants = self._source.constants
        key = (
            tuple(_key(value, name in constants) for name, value in request.values.items()),
            tuple(request.given),
            tuple(_form(value) for name, value in request.given.items() if name not in constants),
            repr(request.options) if request.options else "",
            type(request.blocks),
        )
        built, latest = self._variants.get(key, (None, None))
        if latest and all(names.get(name) is old for names, name, old in latest.globals):
            return latest
        latest = self._read(request)
        if built and not request.options.get("always_compile"):
            latest = replace(latest, traps=[*self._stale(built), *latest.traps])
        else:
            built = latest
        if len(self._variants) >= _VARIANTS_KEPT:
            self._variants.clear()
        self._variants[key] = built, latest
        return latest

    def _stale(self, built: Verdict) -> list[Trap]:
        return [
            Trap(
                f"pyasc reuses the kernel that it built when the global {name} was {old!r}",
                f"make {name} a ConstExpr parameter, or use always_compile=True",
                (Location(*self._source.site),),
            )
            for names, name, old in built.globals
            if objects.differ(objects.outside(old), objects.outside(names.get(name)))
        ]

    def _read(self, request: Request) -> Verdict:
        reading, plan = Reading(self._source.site), None
        try:
            _read_kernel(reading, self._source, request)
            plan = _plan_sync(reading) if request.inserts_sync else None
        except TooLongError:
            reading.give_up("unrolls to too much code", "use range in place of a long static_range")
        except Exception as error:
            # The kernel may hold any Python, and it runs whether or not that can be read.
            cause = f"has a line that npucore cannot read ({type(error).__name__})"
            reading.give_up(cause, ON_HOST)
        return Verdict(list(reading.traps.values()), list(reading.globals.values()), plan)


def _read_kernel(reading: Reading, source: Source, request: Request) -> None:
    _check_launch(reading, source, request)
    check_signature(reading, source, list(request.given))
    arguments = {
        name: _argument(reading, request.values[name], constant=name in source.constants)
        for name in request.given
    }
    check_names(reading, source)
    reading.builds[source.name] = Build(source, arguments, source.site)
    FunctionReader(source, arguments, reading).read()


def _plan_sync(reading: Reading) -> SyncPlan | None:
    for site in reading.sync.orphans():
        reading.reject(
            "this deque under insert_sync, which puts the queue's last alloc_tensor in its place",
            "call alloc_tensor once for each queue, before the deque and in its block",
            at=site,
        )
    for site in reading.sync.strays():
        reading.reject(
            "this use under insert_sync, since the tensor was written in another run-time block",
            "write and use the tensor in one block, or use it directly after that block",
            at=site,
        )
    if any(trap.rejects for trap in reading.traps.values()):
        return None
    if reading.sync.unknown:
        reading.warn(
            "npucore cannot tell which queue this call's tensor comes from, so it has not checked "
            "the synchronisation that insert_sync puts around it",
            "use the LocalTensorAuto or alloc_tensor itself, not a variable that a block rebinds",
            at=min(reading.sync.unknown),
        )
    return reading.sync.plan()


def _check_launch(reading: Reading, source: Source, request: Request) -> None:
    if not isinstance(request.blocks, int | tuple):
        what = f"a {type(request.blocks).__name__} as the number of blocks"
        reading.reject(what, f"write {source.name}[int(blocks)]")
    if "tiling_key" in request.options:
        reading.reject("tiling_key in a launch", "pass a ConstExpr argument instead")
    for name, value in request.given.items():
        if name in source.constants:
            continue
        if isinstance(value, ConstExpr):
            reading.reject(f"a ConstExpr for {name}", "annotate the parameter with asc.ConstExpr")
        elif isinstance(value, list | bytes | bytearray):
            hint = "pass a NumPy array or a torch tensor"
            reading.reject(f"the {type(value).__name__} that is given for {name}", hint)
        elif str(_form(value)[1]).endswith("bool"):
            hint = "convert it to uint8, or pass a Python bool"
            reading.reject(f"the bool type of what is given for {name}", hint)


def _argument(reading: Reading, value: Any, *, constant: bool) -> Value:
    if constant or not isinstance(value, Struct | Scalar | GlobalAddress):
        return objects.outside(value)
    if isinstance(value, Struct):
        return structs.instance(reading, type(value))
    if not scalars.has_type(reading, value.dtype):
        return UNKNOWN
    if isinstance(value, Scalar):
        return reading.scalar(value.dtype)
    return reading.instance("GlobalAddress", value.dtype)


def _form(given: Any) -> tuple[type, Any]:
    return type(given), getattr(given, "dtype", None)


def _key(value: Any, constant: bool) -> object:
    """Equal for two arguments that pyasc would compile alike."""
    if constant:
        return objects.fingerprint(value)
    return type(value), value.element if isinstance(value, GlobalAddress) else None
