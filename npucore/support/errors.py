"""The exceptions that npucore raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class Status(IntEnum):
    """The vendor's status codes."""

    INVALID_PARAMETER = 100000
    RUNTIME_INVALID_PARAMETER = 107000
    BAD_DEVICE = 107001
    NO_CONTEXT = 107002
    UNSUPPORTED = 207000
    OUT_OF_MEMORY = 207001
    AICORE_EXCEPTION = 507015
    GE_PARAM_INVALID = 1343225857
    GE_INTERNAL_ERROR = 1343225860
    GE_NOT_INITIALIZED = 1343229963
    GE_MULTI_INIT = 1343234048
    GE_GRAPH_NOT_EXIST = 1343242242
    GE_GRAPH_ALREADY_EXIST = 1343242243
    GE_GRAPH_MALLOC_FAILED = 1343242245
    GE_GRAPH_FREE_FAILED = 1343242246
    GE_FAILED = 0xFFFFFFFF


class NpuError(Exception):
    """The base of npucore's errors. `status` is the code that the vendor's call would return."""

    status: int = Status.INVALID_PARAMETER
    # As in a finding: the installed SoCs that have the mode which this one lacks.
    available_on: tuple[str, ...] | None = None

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        if status is not None:
            self.status = status


class UsageError(NpuError, ValueError):
    """A wrong call or unusable input."""


class BackendError(NpuError):
    """A backend or plugin is missing, broken or in conflict with another."""

    status = Status.UNSUPPORTED


class NotModelledError(NpuError):
    """The card may well do this, but npucore does not know the result and will not guess."""

    status = Status.UNSUPPORTED


def lack_error(message: str, available_on: tuple[str, ...]) -> NpuError:
    """The error for a mode that the SoC does not have."""
    error = NpuError(message, Status.UNSUPPORTED)
    error.available_on = available_on
    return error


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that is most like `name` in any letter case, if one is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    found = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[found[0]] if found else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known name, or "" if none is near."""
    nearest = nearest_name(name, known)
    return "" if nearest is None else f"; did you mean {nearest}?"
