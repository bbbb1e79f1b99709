"""The settings of a run."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from npucore.contract.dump_config import DumpConfig
from npucore.contract.findings import Kind, ModelKind
from npucore.support.errors import UsageError, did_you_mean

PLUGIN_KIND = "plugin:"


class CheckMode(StrEnum):
    # A launch with an error finding finishes, then raises.
    ERROR = "error"
    # Findings are recorded and the program goes on.
    WARN = "warn"
    # Only a fault that ends the launch is recorded.
    OFF = "off"


def kind_names(given: str | Iterable[str]) -> frozenset[str]:
    """The kinds in one or more comma lists, in lower case and with hyphens."""
    lists = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(text, str) for text in lists):
        raise UsageError(f"ignore takes names of kinds, such as 'race', not {given!r}")
    names = ",".join(lists).lower().replace("_", "-").split(",")
    return frozenset(name.strip() for name in names) - {""}


def known_kinds(given: str | Iterable[str]) -> frozenset[str]:
    """The kinds that a user names. A plugin's own kind is marked, so that no typo passes as one."""
    names = kind_names(given)
    kinds = [*Kind, *ModelKind]
    for name in sorted(names.difference(kinds)):
        if not name.startswith(PLUGIN_KIND) or name == PLUGIN_KIND:
            advice = did_you_mean(name, kinds) or f"; use {', '.join(kinds)}"
            raise UsageError(
                f"cannot ignore {name!r}, which is no kind of finding{advice} "
                f"(write a plugin's kind as {PLUGIN_KIND}NAME)"
            )
    return kind_names(name.removeprefix(PLUGIN_KIND) for name in names)


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a device checks and dumps its launches."""

    check: CheckMode = CheckMode.ERROR
    # The kinds of finding that are silenced, as `kind_names` spells them.
    ignore: frozenset[str] = frozenset()
    # The dumps that were asked for. A device adds those of the environment variables.
    dump: DumpConfig | None = None
    # The node of a graph whose custom op makes the launches, if any.
    node: str | None = None

    def __post_init__(self) -> None:
        mode = str(self.check).strip().lower()
        if mode not in list(CheckMode):
            raise UsageError(f"check must be error, warn or off, not {self.check!r}")
        object.__setattr__(self, "check", CheckMode(mode))
