"""The settings of a run."""

from dataclasses import dataclass
from enum import StrEnum

from npucore.contract.errors import UsageError


class CheckMode(StrEnum):
    # A launch with an error finding finishes, then raises.
    ERROR = "error"
    # Findings are recorded and the program goes on.
    WARN = "warn"
    # Only a fault that ends the launch is recorded.
    OFF = "off"


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a device checks its launches."""

    check: CheckMode = CheckMode.ERROR

    def __post_init__(self) -> None:
        mode = str(self.check).strip().lower()
        if mode not in list(CheckMode):
            raise UsageError(f"check must be error, warn or off, not {self.check!r}")
        object.__setattr__(self, "check", CheckMode(mode))
