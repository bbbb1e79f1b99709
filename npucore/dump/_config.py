"""Reads the `dump` section of an acl.json, with the vendor's rules and error codes."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from npucore.contract.dump_config import DumpConfig, DumpEntry, Exclusion, Scene
from npucore.support.errors import UsageError, did_you_mean
from npucore.support.files import PathName, read_text

MAX_BYTES = 16 << 20
MAX_DEPTH = 64
MAX_PATH_BYTES = 512
MAX_STEP_GROUPS = 100
MAX_EXCLUSIONS = 100

MISSING, BAD_CHOICE, BAD_VALUE, UNREADABLE, CONFLICT = (f"EP000{n}" for n in range(1, 6))

_SCENES = {scene.value: scene for scene in Scene} | {"lite_exception": Scene.BRIEF}
_STATS = ("Max", "Min", "Avg", "Nan", "Negative Inf", "Positive Inf", "L2norm")
_KERNEL_DATA = ("all", "printf", "tensor", "assert", "timestamp")
_CHOICES = {
    "dump_mode": ("input", "output", "all"),
    "dump_data": ("tensor", "stats"),
    "dump_op_switch": ("on", "off"),
    "dump_level": ("op", "kernel", "all"),
    "dump_debug": ("on", "off"),
    "dump_scene": (*_SCENES, "watcher"),
}
_BLACKLIST = [{"name": str, "pos": [str]}]
_SHAPE = {
    **dict.fromkeys(("dump_path", *_CHOICES, "dump_kernel_data", "dump_step"), str),
    "dump_stats": [str],
    "dump_list": [
        {
            "model_name": str,
            "layer": [str],
            "watcher_nodes": [str],
            "optype_blacklist": _BLACKLIST,
            "opname_blacklist": _BLACKLIST,
            "opname_range": [{"begin": str, "end": str}],
        }
    ],
}
_JSON_TYPES: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}
_REMOTE = re.compile(r"((?:[0-9]{1,3}\.){3}[0-9]{1,3}):(.+)", re.DOTALL)
_REMOTE_PATH = re.compile(r"[-A-Za-z0-9=\[\];\\,./!@#$%^&*()_+{}:?]+")
_STEPS = re.compile(r"([0-9]{1,20})(?:-([0-9]{1,20}))?")
_POSITION = re.compile(r"(input|output)0*([0-9]{1,10})")
_MAX_REMARKS = 10
_WHAT = "dump configuration"

Section = Mapping[str, Any]


class DumpConfigError(UsageError):
    """An acl.json that the vendor would refuse. `code` is the vendor's, such as EP0001."""

    def __init__(self, message: str, code: str = UNREADABLE) -> None:
        super().__init__(message)
        self.code = code


class DumpConfigWarning(UserWarning):
    """A part of a dump configuration that has no effect."""


def read_acl_config(path: PathName) -> DumpConfig:
    """The dumps that an acl.json switches on. A relative `dump_path` starts at the current folder.

    Raises `DumpConfigError` for what the vendor refuses, and warns of what it skips in silence.
    """
    remarks: list[str] = []
    try:
        config = _convert(_parse(path), remarks)
    except DumpConfigError as error:
        raise DumpConfigError(f"{os.fspath(path)}: {error.code}: {error}", error.code) from None
    for remark in remarks:
        warnings.warn(f"{os.fspath(path)}: {remark}", DumpConfigWarning, stacklevel=2)
    return config


def _parse(path: PathName) -> Any:
    too_deep = DumpConfigError(f"it nests deeper than {MAX_DEPTH} levels")
    try:
        # No number matters here, and `float` takes any number of digits.
        text = read_text(path, _WHAT, MAX_BYTES)
        document = json.loads(text, parse_int=float, parse_constant=_no_constant)
    except RecursionError:
        raise too_deep from None
    except UsageError as error:
        raise DumpConfigError(str(error).replace(f"{_WHAT} {os.fspath(path)}", _WHAT, 1)) from None
    except ValueError as error:
        raise DumpConfigError(f"it is not JSON: {error}") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        nested = (item for item in level if isinstance(item, dict | list))
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise too_deep
    return document


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON value")


def _convert(document: Any, remarks: list[str]) -> DumpConfig:
    if not isinstance(document, dict) or "dump" not in document:
        remarks.append('it has no "dump" section, so nothing is dumped')
        return DumpConfig()
    dump = document["dump"]
    _require_shape(dump, _SHAPE, "dump", remarks)
    if not dump:
        return DumpConfig()
    _require_choices(dump)
    _require_one_switch(dump)
    if "dump_kernel_data" in dump:
        remarks.append("dump_kernel_data has no effect: what a kernel prints is not saved to files")
    if scene := _SCENES.get(dump.get("dump_scene")):
        text = dump.get("dump_path", "")  # the vendor does not look at it until there is a fault
        if remote := _remote(text):
            return DumpConfig(scene=scene, host=remote[1])
        return DumpConfig(scene=scene, scene_path=Path(text).absolute())
    host, folder = _destination(dump)
    level, data = dump.get("dump_level", "all"), dump.get("dump_data", "tensor")
    if dump.get("dump_debug") == "on":
        return DumpConfig(path=folder, host=host, overflow=True, mode="all", level=level)
    steps = _steps(dump.get("dump_step", ""))
    entries = tuple(
        _entry(item, f"dump_list[{index}]", dump, remarks)
        for index, item in enumerate(dump.get("dump_list", ()))
    )
    if "dump_stats" in dump:
        _required(dump, "dump_stats")
        if data != "stats":
            raise DumpConfigError('dump_stats needs dump_data "stats"', CONFLICT)
    if dump.get("dump_op_switch") == "on":
        if steps:
            remarks.append("dump_step selects only a graph's runs; every kernel launch is dumped")
        if any(entry != DumpEntry() for entry in entries):
            remarks.append("dump_list selects only within graphs; every kernel launch is dumped")
    return DumpConfig(
        path=folder,
        host=host,
        launches=dump.get("dump_op_switch") == "on",
        entries=entries,
        mode=dump.get("dump_mode", "output"),
        data=data,
        stats=tuple(dict.fromkeys(dump.get("dump_stats", ()))),
        steps=steps,
        level=level,
    )


def _require_shape(value: Any, shape: Any, where: str, remarks: list[str]) -> None:
    kind: type = str if shape is str else type(shape)
    if not isinstance(value, kind):
        raise DumpConfigError(f"{where} must be {_JSON_TYPES[kind]}", MISSING)
    if isinstance(value, str):
        if re.search("[\ud800-\udfff]", value):
            raise DumpConfigError(f"{where} holds half of a surrogate pair")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _require_shape(item, shape[0], f"{where}[{index}]", remarks)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in shape:
                _require_shape(item, shape[key], f"{where}.{key}".removeprefix("dump."), remarks)
            elif len(remarks) < _MAX_REMARKS:
                advice = did_you_mean(key[:80], shape)
                remarks.append(f"the key {key[:80]!r} of {where} has no effect{advice}")


def _require_choices(dump: Section) -> None:
    for key, choices in _CHOICES.items():
        if key in dump:
            _require_choice(dump[key], choices, key)
    for kind in dump.get("dump_kernel_data", "all").split(","):
        _require_choice(kind, _KERNEL_DATA, "dump_kernel_data")
    for index, column in enumerate(dump.get("dump_stats", ())):
        _require_choice(column, _STATS, f"dump_stats[{index}]")


def _require_choice(value: str, choices: tuple[str, ...], where: str) -> None:
    if not value:
        raise DumpConfigError(f"{where} is empty", MISSING)
    if value not in choices:
        raise DumpConfigError(
            f"{where} must be exactly one of {', '.join(choices)}, not {value[:80]!r}"
            + did_you_mean(value[:80], choices),
            BAD_CHOICE,
        )


def _require_one_switch(dump: Section) -> None:
    on = ["dump_scene"] if "dump_scene" in dump else []
    on += [f'{key} "on"' for key in ("dump_debug", "dump_op_switch") if dump.get(key) == "on"]
    if len(on) > 1:
        if "dump_scene" not in dump:
            _destination(dump)  # the vendor reports a bad path first
        raise DumpConfigError(f"{on[0]} and {on[1]} exclude each other", CONFLICT)
    if dump.get("dump_scene") == "watcher" and dump.get("dump_mode", "output") != "output":
        raise DumpConfigError('dump_scene "watcher" needs dump_mode "output"', CONFLICT)


def _required(section: Section, key: str, where: str = "") -> Any:
    if not section.get(key):
        state = "empty" if key in section else "missing"
        raise DumpConfigError(f"{where}{'.' if where else ''}{key} is {state}", MISSING)
    return section[key]


def _remote(text: str) -> re.Match[str] | None:
    match = _REMOTE.fullmatch(text)
    return match if match and max(map(int, match[1].split("."))) <= 255 else None


def _destination(dump: Section) -> tuple[str | None, Path | None]:
    """The address or the folder that `dump_path` names."""
    text = _required(dump, "dump_path")
    if len(text.encode()) > MAX_PATH_BYTES:
        raise DumpConfigError(f"dump_path is longer than {MAX_PATH_BYTES} bytes", BAD_VALUE)
    if remote := _remote(text):
        if not _REMOTE_PATH.fullmatch(remote[2]):
            message = f"dump_path has a character that may not follow an address: {text!r}"
            raise DumpConfigError(message, BAD_VALUE)
        return remote[1], None
    if not os.path.isdir(text):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        raise DumpConfigError(f"dump_path {text!r} is no existing folder", BAD_VALUE)
    if not os.access(text, os.R_OK | os.W_OK):
        raise DumpConfigError(f"dump_path {text!r} cannot be read and written", BAD_VALUE)
    return None, Path(text).absolute()


def _steps(text: str) -> tuple[range, ...]:
    groups = text.split("|", MAX_STEP_GROUPS) if text else []
    if len(groups) > MAX_STEP_GROUPS:
        raise DumpConfigError(f"dump_step has more than {MAX_STEP_GROUPS} parts", BAD_VALUE)
    steps = []
    for group in groups:
        match = _STEPS.fullmatch(group)
        if match is None or int(match[1]) > int(match[2] or match[1]):
            raise DumpConfigError(
                f"{group[:80]!r} in dump_step is no step or rising range; write them as 0|3-5, "
                "without spaces",
                BAD_VALUE,
            )
        steps.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(steps)


def _entry(item: Section, where: str, dump: Section, remarks: list[str]) -> DumpEntry:
    if dump.get("dump_op_switch") != "on":
        for key in ("model_name", "layer"):
            if key in item:
                _required(item, key, where)
    if dump.get("dump_scene") == "watcher":
        _required(item, "watcher_nodes", where)
        if "model_name" in item:
            message = f'{where}.model_name and dump_scene "watcher" exclude each other'
            raise DumpConfigError(message, CONFLICT)
    elif item.get("watcher_nodes"):
        raise DumpConfigError(f'{where}.watcher_nodes needs dump_scene "watcher"', CONFLICT)
    blacklists = ("optype_blacklist", "opname_blacklist")
    for key in blacklists:
        if len(item.get(key, ())) > MAX_EXCLUSIONS:
            raise DumpConfigError(f"{where}.{key} has more than {MAX_EXCLUSIONS} items", BAD_VALUE)
    for key in (*blacklists, "opname_range"):
        if item.get(key) and dump.get("dump_level") != "op":
            raise DumpConfigError(f'{where}.{key} needs dump_level "op"', CONFLICT)
    ranges = tuple((r.get("begin", ""), r.get("end", "")) for r in item.get("opname_range", ()))
    for index, ends in enumerate(ranges):
        _required(item, "model_name", where)
        if not all(ends):
            message = f"{where}.opname_range[{index}] needs both begin and end"
            raise DumpConfigError(message, BAD_VALUE)
    types, names = (_exclusions(item.get(key, ()), f"{where}.{key}", remarks) for key in blacklists)
    return DumpEntry(
        model=item.get("model_name") or None,
        layers=tuple(item.get("layer", ())),
        ranges=ranges,
        watched=tuple(item.get("watcher_nodes", ())),
        excluded_types=types,
        excluded_names=names,
    )


def _exclusions(items: Iterable[Section], where: str, remarks: list[str]) -> tuple[Exclusion, ...]:
    exclusions = []
    for item in items:
        matches = [_POSITION.fullmatch(position) for position in item.get("pos", ())]
        if not (matches and all(matches)) and len(remarks) < _MAX_REMARKS:
            remarks.append(f'{where} leaves out only what "pos" names, as in input0 or output1')
        positions = tuple(match[1] + match[2] for match in matches if match)
        exclusions.append(Exclusion(name=item.get("name", ""), positions=positions))
    return tuple(exclusions)
