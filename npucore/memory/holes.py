"""Telling where unwritten bytes lie in global memory, and that the host has read them."""

import sys
from types import FrameType

import numpy as np

from npucore.contract.findings import Finding, Kind, Location, Severity, Site
from npucore.memory.shadow import FROM_HOST, NEVER, Origin, Shadow, Visit
from npucore.numerics.dtypes import Array

_SHOWN_RANGES = 4
_LIBRARIES = frozenset({"npucore", "torch", "numpy", "pluggy", "contextlib", "copy"})
_HINT = (
    "check the kernel's counts and offsets, above all in the last tile; "
    "if these bytes are padding, slice them off first"
)


def host_frame() -> FrameType:
    """The innermost frame of the user's program."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame


def host_site() -> Site:
    frame = host_frame()
    return Site(frame.f_code.co_filename, frame.f_lineno)


def ranges(holes: Array, first: int, size: int) -> str:
    """The elements of `size` bytes that `holes` touches. It flags the bytes from `first` on."""
    edges = np.flatnonzero(np.diff(holes, prepend=False, append=False)) + first
    starts, lasts = edges[::2] // size, (edges[1::2] - 1) // size
    apart = starts[1:] > lasts[:-1] + 1
    starts, lasts = starts[np.r_[True, apart]], lasts[np.r_[apart, True]]
    pairs = zip(starts[:_SHOWN_RANGES].tolist(), lasts.tolist(), strict=False)
    listed = ", ".join(
        f"{start} to {last}" if last > start else f"{start}" for start, last in pairs
    )
    unit = ("element" if size > 1 else "byte") + "s" * (not listed.isdecimal())
    more = starts.size - _SHOWN_RANGES
    return f"{unit} {listed}" + f" and {more} more range{'s' * (more > 1)}" * (more > 0)


def trace(shadow: Shadow, start: int, codes: Array, name: str, size: int = 1) -> Origin:
    """The origin of some holes, with their place as its `source`.

    `codes` are those of the bytes from `start` on. They are called elements of `size` bytes in
    `name`, unless a launch had them as an argument.
    """
    holes = codes < FROM_HOST
    origin = shadow.origin_of(int(codes.min()))
    if origin.source and not any(visit.wrote for visit in shadow.visits):
        return origin
    first, last = start + int(holes.argmax()), start + holes.size - int(holes[::-1].argmax())

    def covers(visit: Visit) -> bool:
        return visit.start <= first and last <= visit.stop

    if not shadow.visits:
        return origin._replace(source=f"{ranges(holes, start, size)} of {name}")
    visit = max(reversed(shadow.visits), key=lambda visit: (visit.wrote, covers(visit)))
    if covers(visit):
        start, name, size = start - visit.start, visit.name, visit.element.size
    did = f"last wrote to {visit.name}" if visit.wrote else f"wrote nothing to {visit.name}"
    return origin._replace(
        source=f"{ranges(holes, start, size)} of {name}",
        hint=_HINT if origin is NEVER else origin.hint,
        locations=(Location(*visit.site, note=f"this launch of {visit.kernel} {did}"),),
        kernel=visit.kernel,
    )


def host_finding(does: str, origin: Origin, severity: Severity, site: Site) -> Finding:
    """A finding for the device to complete. `origin` comes from `trace`."""
    return Finding(
        kind=Kind.UNINITIALIZED,
        severity=severity,
        message=f"{does} {origin.source}, {origin.clause}",
        hint=origin.hint,
        soc="",
        kernel=origin.kernel,
        locations=(Location(*site, note="the host reads them here"), *origin.locations),
    )
