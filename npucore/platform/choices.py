"""Lists of SoCs, as users write them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npucore.contract.hardware import Soc
from npucore.platform.catalog import find_backend, find_soc, installed_socs, is_path
from npucore.plugins import registry
from npucore.support.errors import BackendError, UsageError

ALL = "all"


@dataclass(frozen=True, eq=False)
class Choice:
    """A SoC, and the name or absolute path by which another process finds it."""

    soc: Soc
    source: str

    @property
    def name(self) -> str:
        return self.soc.name


def split_list(text: str, folder: Path) -> list[str]:
    """The entries of a list, with each path made absolute from `folder`."""
    return [
        str(folder / os.path.expanduser(entry)) if is_path(entry) else entry  # noqa: PTH111
        for entry in _entries(text.strip(), folder)
    ]


def choose_socs(entries: Iterable[str]) -> list[Choice]:
    """The SoCs that `split_list` gave, each once, in the order given."""
    chosen: dict[str, Choice] = {}
    for entry in entries:
        if entry.casefold() == ALL:
            choices = [Choice(soc, soc.name) for soc in installed_socs()]
        else:
            soc = find_soc(entry)
            choices = [Choice(soc, entry if is_path(entry) else soc.name)]
        for choice in choices:
            known = chosen.setdefault(choice.name.casefold(), choice)
            one, other = known.soc, choice.soc
            if one.device != other.device or one.instructions != other.instructions:
                raise UsageError(
                    f"{known.source} and {choice.source} are different SoCs with one name, "
                    f"{choice.name}; change SoC_version in the file"
                )
    if not chosen:
        raise UsageError(f"no SoC is named; give names, .ini files or {ALL}")
    return list(chosen.values())


def goes_by(soc: Soc, name: str) -> bool:
    """Whether `name` is that of `soc` or of its backend. A name that nothing has is refused."""
    if isinstance(name, str) and name.strip().casefold() == soc.name.casefold():
        return True
    try:
        try:
            return find_soc(name).name == soc.name
        except UsageError as no_soc:
            try:
                return find_backend(str(name)).info.name == soc.backend
            except UsageError:
                raise no_soc from None
    except BackendError:  # a real name, whose backend is not installed
        return False


def _entries(text: str, folder: Path) -> Iterator[str]:
    # A path may hold commas and spaces of its own.
    if is_path(text) and os.path.isfile(folder / text):  # noqa: PTH113 (it never raises)
        yield text
        return
    for part in map(str.strip, re.split(r"[,\n]", text)):
        words = part.split()
        names = {ALL, *(soc.name.casefold() for soc in registry().socs())}
        apart = all(word.casefold() in names or word.lower().endswith(".ini") for word in words)
        yield from words if apart or not is_path(part) else [part]
