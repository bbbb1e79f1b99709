"""What a check has to say about a kernel or a model."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from npucore.support.errors import NpuError, Status

# A file and a line. A plain tuple, so that compiled kernels can hold it as a constant.
Site = tuple[str, int]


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
    """A source line, and the core and pipe that ran it. `note` says what it did there."""

    file: str
    line: int
    core: str | None = None
    pipe: str | None = None
    note: str = ""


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
