"""The two files that steer precision: ATC's keep-dtype list and the engine's mix list."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

from npucore.graph._json import json_fields, parse_json
from npucore.graph._messages import about
from npucore.support.errors import UsageError
from npucore.support.files import PathName, atomic_write, read_text

MAX_KEEP_LIST_BYTES = 16 << 20
MAX_MIX_LIST_BYTES = 1 << 20
TYPE_PREFIX = "OpType::"

_MIX_FIELDS = {
    "black-list": {"to-add": "black_add", "to-remove": "black_remove"},
    "white-list": {"to-add": "white_add", "to-remove": "white_remove"},
    "gray-list": {"to-add": "gray_add", "to-remove": "gray_remove"},
}


class Selection(NamedTuple):
    """The nodes that a list keeps, and those of its entries that match no node."""

    nodes: frozenset[str]
    unmatched: tuple[str, ...]


@dataclass(frozen=True)
class KeepList:
    """The nodes that keep their dtype in every precision mode, by name or by operator type."""

    names: tuple[str, ...] = ()
    op_types: tuple[str, ...] = ()

    def __init__(self, names: Iterable[str] = (), op_types: Iterable[str] = ()) -> None:
        object.__setattr__(self, "names", _unique(names, "node names"))
        object.__setattr__(self, "op_types", _unique(op_types, "operator types"))

    def __len__(self) -> int:
        return len(self.names) + len(self.op_types)

    def __or__(self, other: "KeepList") -> "KeepList":
        return KeepList(self.names + other.names, self.op_types + other.op_types)

    @classmethod
    def read(cls, path: PathName) -> Self:
        """Read a file with one node name or `OpType::Name` on each line."""
        names, op_types = [], []
        text = read_text(path, "keep-dtype list", MAX_KEEP_LIST_BYTES)
        for number, line in enumerate(text.splitlines(), 1):
            if (op_type := _op_type_in(line)) == "":
                raise UsageError(f"{os.fspath(path)}, line {number}: {TYPE_PREFIX} names no type")
            if op_type is not None:
                op_types.append(op_type)
            elif line.strip():
                names.append(line.strip())
        return cls(names, op_types)

    def write(self, path: PathName) -> None:
        """Write a file that ATC's `--keep_dtype` takes."""
        for name in self.names:
            if name.strip().splitlines() != [name] or _op_type_in(name) is not None:
                raise UsageError(f"a keep-dtype file cannot hold the node name {name!r}")
        lines = [*self.names, *(TYPE_PREFIX + op_type for op_type in self.op_types)]
        with atomic_write(path) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())

    def select(self, nodes: Mapping[str, Iterable[str]]) -> Selection:
        """Apply the list to nodes, each given with the types that it goes by.

        Letter case counts only where it tells two nodes apart.
        """
        by_name, by_type = defaultdict(list), defaultdict(list)
        for name, op_types in nodes.items():
            by_name[name.casefold()].append(name)
            for op_type in (op_types,) if isinstance(op_types, str) else op_types:
                by_type[op_type.casefold()].append(name)
        kept, unmatched = set(), []
        for name in self.names:
            found = [name] if name in nodes else by_name.get(name.casefold(), [])
            if len(found) > 1:
                raise UsageError(
                    f"{name!r} in the keep-dtype list could be {found[0]!r} or {found[1]!r}"
                )
            kept.update(found)
            if not found:
                unmatched.append(name)
        for op_type in self.op_types:
            found = by_type[op_type.casefold()]
            kept.update(found)
            if not found:
                unmatched.append(TYPE_PREFIX + op_type)
        return Selection(frozenset(kept), tuple(unmatched))


@dataclass(frozen=True, kw_only=True)
class MixList:
    """Changes to a SoC's mixed-precision lists, as Ascend operator types in any letter case."""

    black_add: tuple[str, ...] = ()
    black_remove: tuple[str, ...] = ()
    white_add: tuple[str, ...] = ()
    white_remove: tuple[str, ...] = ()
    gray_add: tuple[str, ...] = ()
    gray_remove: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _unique(getattr(self, field.name), field.name))
        added: dict[str, str] = {}
        for colour in ("black", "white", "gray"):
            removed = _folded(getattr(self, f"{colour}_remove"))
            for op_type in getattr(self, f"{colour}_add"):
                if (other := added.setdefault(op_type.casefold(), colour)) != colour:
                    raise UsageError(f"{op_type!r} is added to the {other} and the {colour} list")
                if op_type.casefold() in removed:
                    raise UsageError(f"{op_type!r} is added to and removed from the {colour} list")
        for op_type in self.gray_remove:
            if op_type.casefold() not in added:
                raise UsageError(f"{op_type!r} leaves the gray list, but is added to no other")

    def __bool__(self) -> bool:
        return bool(self.op_types)

    @property
    def op_types(self) -> tuple[str, ...]:
        """Every type that the list names."""
        return tuple(dict.fromkeys(name for f in fields(self) for name in getattr(self, f.name)))

    def colour(self, op_type: str, built_in: str) -> str:
        """The list ("white", "black" or "gray") of an operator that the SoC has on `built_in`."""
        folded = op_type.casefold()
        for colour in ("black", "white", "gray"):
            if folded in _folded(getattr(self, f"{colour}_add")):
                return colour
        return "gray" if folded in _folded(getattr(self, f"{built_in}_remove")) else built_in

    @classmethod
    def read(cls, path: PathName) -> Self:
        """Read the JSON file that `modify_mixlist` names."""
        text = read_text(path, "mix list", MAX_MIX_LIST_BYTES)
        found = {}
        with about(f"the mix list {os.fspath(path)}"):
            for colour, changes in json_fields(parse_json(text), _MIX_FIELDS, "the file").items():
                for change, names in json_fields(changes, _MIX_FIELDS[colour], colour).items():
                    if not isinstance(names, list) or not all(isinstance(n, str) for n in names):
                        raise UsageError(f"{change} of {colour} must be a list of operator types")
                    found[_MIX_FIELDS[colour][change]] = tuple(filter(None, map(str.strip, names)))
            return cls(**found)

    def write(self, path: PathName) -> None:
        """Write a file that `modify_mixlist` takes."""
        content: dict[str, dict[str, tuple[str, ...]]] = {}
        for colour, changes in _MIX_FIELDS.items():
            for change, field in changes.items():
                if names := getattr(self, field):
                    content.setdefault(colour, {})[change] = names
        with atomic_write(path) as file:
            file.write(f"{json.dumps(content, indent=2)}\n".encode())


def _op_type_in(line: str) -> str | None:
    prefix, separator, op_type = line.partition("::")
    return op_type.strip() if separator and prefix.strip().casefold() == "optype" else None


def _unique(names: Iterable[str], what: str) -> tuple[str, ...]:
    listed = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) and name for name in listed):
        raise UsageError(f"{what} must be strings that are not empty")
    return tuple(dict.fromkeys(listed))


def _folded(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names}
