"""Readers for the values of options. Each takes the vendor's text, or what Python would write."""

import math
import os
import re
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from npucore.contract.sessions import ProfilingOptions
from npucore.graph._json import json_fields, parse_json
from npucore.graph._lists import KeepList, MixList
from npucore.graph._messages import about, warn
from npucore.support.errors import UsageError
from npucore.support.files import read_text

MAX_STEP_GROUPS = 100
MAX_JSON_BYTES = 1 << 20
_STEP_GROUP = re.compile(r"\s*([0-9]{1,10})\s*(?:-\s*([0-9]{1,10})\s*)?")
_AIC_METRICS = (
    "ArithmeticUtilization",
    "PipeUtilization",
    "Memory",
    "MemoryL0",
    "MemoryUB",
    "ResourceConflictRatio",
    "L2Cache",
)


def text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, str | float):
        return str(value).strip()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise UsageError(f"it takes text, not {type(value).__name__}")


def one_of(*choices: str) -> Callable[[object], str]:
    def choose(value: object) -> str:
        for choice in choices:
            if choice.casefold() == text(value).casefold():
                return choice
        raise UsageError(f"{text(value)[:80]!r} is none of {', '.join(choices)}")

    return choose


def number_below(limit: int) -> Callable[[object], int]:
    return lambda value: int(one_of(*map(str, range(limit)))(value))


def switch(value: object) -> bool:
    return one_of("0", "1", "false", "true", "off", "on")(value) in {"1", "true", "on"}


def names(separator: str) -> Callable[[object], tuple[str, ...]]:
    """A reader of a list, or of text that the pattern `separator` divides."""

    def split(value: object) -> tuple[str, ...]:
        parts = value if isinstance(value, list | tuple) else re.split(separator, text(value))
        return tuple(dict.fromkeys(filter(None, map(text, parts))))

    return split


def _number(value: object) -> float:
    try:
        return float(text(value))
    except ValueError:
        return math.nan


def positive_number(value: object) -> float:
    if not 0 < (number := _number(value)) < math.inf:
        raise UsageError(f"{text(value)[:80]!r} is not a positive number")
    return number


def tolerance(value: object) -> float:
    if not 0 <= (number := _number(value)) < math.inf:
        raise UsageError(f"{text(value)[:80]!r} is not a finite number of at least 0")
    return number


def seed(value: object) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,80}", text(value)):
        raise UsageError(f"{text(value)[:80]!r} is not a whole number of at least 0")
    return int(text(value))


def hf32(value: object) -> tuple[bool, bool]:
    """The flags for Conv and MatMul."""
    chosen = one_of("true", "false", "1", "0", "00", "01", "10", "11")(value)
    digits = chosen if len(chosen) == 2 else "11" if switch(chosen) else "00"
    return digits[0] == "1", digits[1] == "1"


def folder(value: object) -> Path:
    path = Path(text(value)).absolute()
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        raise UsageError(f"there is no folder {text(value)[:200]!r}")
    if not os.access(path, os.R_OK | os.W_OK):
        raise UsageError(f"the folder {text(value)!r} must be readable and writable")
    return path


def steps(value: object) -> tuple[range, ...]:
    groups = text(value).split("|", MAX_STEP_GROUPS)
    if len(groups) > MAX_STEP_GROUPS:
        raise UsageError(f"it takes at most {MAX_STEP_GROUPS} groups of steps")
    found = []
    for group in groups:
        match = _STEP_GROUP.fullmatch(group)
        if match is None or int(match[2] or match[1]) >= 1 << 31:
            raise UsageError(f"{group[:80]!r} is no step or range of steps; write them as 0|3-5")
        first, last = int(match[1]), int(match[2] or match[1])
        if match[2] and first >= last:
            raise UsageError(f"the range {group.strip()} must end after it starts")
        found.append(range(first, last + 1))
    return tuple(found)


def keep_list(value: object) -> KeepList:
    return value if isinstance(value, KeepList) else KeepList.read(text(value))


def mix_list(value: object) -> MixList:
    return value if isinstance(value, MixList) else MixList.read(text(value))


def tuning_scope(value: object) -> KeepList:
    """The node names and op types to which an AOE configuration file narrows the search."""
    content = parse_json(read_text(text(value), "AOE configuration", MAX_JSON_BYTES))
    lists = ("tune_ops_name", "tune_ops_type")
    for key in json_fields(content, (*lists, "tune_optimization_level", "feature"), "the file"):
        if key not in lists:
            warn(f"{key} in the AOE configuration is about speed on a card, and has no effect")
        elif not isinstance(content[key], list):
            raise UsageError(f"{key} must be a list")
    return KeepList(*(names(",")(content.get(key, [])) for key in lists))


def _future_folder(value: object) -> Path:
    """A folder that is there, or can be made when it is needed."""
    path = Path(text(value)).absolute()
    folder(next((place for place in (path, *path.parents) if os.path.lexists(place)), path))
    return path


_PROFILING_READERS: dict[str, Callable[[object], Any]] = {
    "output": _future_folder,
    "task_trace": switch,
    "training_trace": switch,
    "aicpu": switch,
    "fp_point": text,
    "bp_point": text,
    "aic_metrics": one_of(*_AIC_METRICS),
}


def profiling(value: object) -> ProfilingOptions:
    content = value if isinstance(value, Mapping) else parse_json(text(value))
    if not isinstance(content, Mapping):
        raise UsageError("it takes a JSON object")
    found = {}
    for key, setting in content.items():
        if key not in _PROFILING_READERS:
            warn(f"the profiling option {str(key)[:80]!r} is unknown here, and has no effect")
        elif setting != "":
            with about(key):
                found[key] = _PROFILING_READERS[key](setting)
    return ProfilingOptions(**found)
