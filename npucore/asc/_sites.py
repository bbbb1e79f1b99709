"""The sites of a jit function's statements, which depend on the call that it runs in."""

from types import FrameType

from npucore.contract.findings import Site

# The variable of a rewritten function that holds the sites of this call.
SITES = "@sites"


class Sites(dict[Site, tuple[Site, ...]]):
    """For each call of one function, the sites of its statements. The first is its `def`."""

    def __init__(self, definition: Site) -> None:
        self._definition = definition
        self._indices = {definition.line: 0}

    def index_of(self, line: int) -> int:
        return self._indices.setdefault(line, len(self._indices))

    def __missing__(self, call: Site) -> tuple[Site, ...]:
        # A core starts at the definition of its kernel.
        caller = None if call is self._definition else call
        self[call] = tuple(Site(self._definition.file, line, caller) for line in self._indices)
        return self[call]


def site_of(frame: FrameType, line: int) -> Site | None:
    """The site of a line in a frame, if that runs a jit function.

    The core's own site follows only the statements that can reach the machine.
    """
    sites: tuple[Site, ...] | None = frame.f_locals.get(SITES)
    return Site(sites[0].file, line, sites[0].caller) if sites else None
