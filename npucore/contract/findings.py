"""What a check has to say about a kernel or a model."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from npucore.support.errors import NpuError, Status

# A site keeps at most this many of the calls that led to it.
MOST_CALLERS = 16


@dataclass(frozen=True)
class Caller:
    """The line of a call."""

    file: str
    line: int


class Site(tuple[str, int]):
    """A source line, with the call that led to it. It unpacks as `(file, line)`.

    Sites are interned, so they hash and compare by identity. One line of a helper is a different
    site for each way to reach it, and `bare` is the site that they share: the line alone.
    """

    file: str
    line: int
    caller: "Site | None"
    # Innermost first.
    callers: tuple[Caller, ...]
    bare: "Site"

    __hash__, __eq__, __ne__ = object.__hash__, object.__eq__, object.__ne__

    def __new__(cls, file: str, line: int, caller: "Site | None" = None) -> "Site":
        caller = caller and caller._bounded()
        if known := _SITES.get((file, line, caller)):
            return known
        site = super().__new__(cls, (file, line))
        site.file, site.line, site.caller = file, line, caller
        site.callers = (Caller(*caller), *caller.callers) if caller else ()
        site.bare = Site(file, line) if caller else site
        return _SITES.setdefault((file, line, caller), site)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Site, (self.file, self.line, self.caller)

    def path(self) -> list["Site"]:
        """The calls that led here, outermost first, and then this site."""
        return [*self.caller.path(), self] if self.caller else [self]

    def _bounded(self) -> "Site":
        """This site as a caller. A recursive call counts once; a deep chain loses its middle."""
        path = self.path()
        first = next(site for site in path if site.bare is self.bare)
        if first is self and len(path) > MOST_CALLERS:
            return Site(*self, path[MOST_CALLERS - 2])
        return first


_SITES: dict[tuple[str, int, Site | None], Site] = {}


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Kind(StrEnum):
    RACE = "race"
    CROSS_CORE_RACE = "cross-core-race"
    DEADLOCK = "deadlock"
    FLAG_MISUSE = "flag-misuse"
    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED = "misaligned"
    UNINITIALIZED = "uninitialized"
    USE_AFTER_FREE = "use-after-free"
    LEAK = "leak"
    CAPACITY = "capacity"
    BAD_PARAMETER = "bad-parameter"
    UNSUPPORTED = "unsupported"
    OVERFLOW = "overflow"
    NOT_PORTABLE = "not-portable"
    EQUAL_WRITE = "equal-write"


class ModelKind(StrEnum):
    """The kinds that only a model has. It may have `overflow` and `unsupported` too."""

    UNDERFLOW = "underflow"
    TOLERANCE = "tolerance"
    NON_FINITE = "non-finite"


KERNEL_WARNINGS = frozenset({Kind.OVERFLOW, Kind.NOT_PORTABLE, Kind.EQUAL_WRITE})
# The kind that says where the cores were at Ctrl-C. No check gives it, and nothing silences it.
INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Location:
    """A source line, and the core and pipe that ran it.

    `note` says what it did there. `callers` are the calls that led to the line, innermost first.
    """

    file: str
    line: int
    core: str | None = None
    pipe: str | None = None
    note: str = ""
    callers: tuple[Caller, ...] = ()

    @classmethod
    def at(
        cls, site: tuple[str, int], core: str | None = None, pipe: str | None = None, note: str = ""
    ) -> "Location":
        """The location of a site with its callers, or of a plain `(file, line)`."""
        return cls(*site, core, pipe, note, site.callers if isinstance(site, Site) else ())

    @property
    def call_path(self) -> tuple[tuple[str, int], ...]:
        """The file and line of this location, and then of each caller."""
        return (self.file, self.line), *((call.file, call.line) for call in self.callers)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One fault. `count` is how often it occurred; the message describes the first time.

    `kind` is a `Kind`, or any other string when a plugin reports it. A fault in a model names its
    `node`, and has no `kernel`. `available_on` names the installed SoCs that have what an
    `unsupported` finding misses; it is None where nobody looked.
    """

    kind: str
    severity: Severity
    message: str
    hint: str = ""
    count: int = 1
    soc: str
    kernel: str | None = None
    node: str | None = None
    vendor_code: str | None = None
    locations: tuple[Location, ...] = ()
    available_on: tuple[str, ...] | None = None


class KernelError(NpuError):
    """A launch ended with error findings."""

    status = Status.AICORE_EXCEPTION

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)
