"""`printf`. As on the card, a launch's output appears when it ends, core by core."""

import re
import sys
from collections import defaultdict
from typing import Any

from npucore.asc._scalars import Floating, Integer, to_run_time
from npucore.contract.findings import Kind
from npucore.contract.operands import Pointer
from npucore.machine.cache import ScalarCache
from npucore.machine.core import Core, current_core
from npucore.machine.launch import Launch
from npucore.support.errors import UsageError

# pyasc pastes the format into a C++ string, so "\\n" is a line break too.
_ESCAPE = re.compile(r"""\\([nrt"'\\])""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(?:hh?|ll?|z)?(.?)", re.DOTALL)
_WORD = (1 << 64) - 1
_MOST_BYTES = 32 * 1024


class Transcript:
    """What the cores of one launch have printed."""

    def __init__(self, launch: Launch) -> None:
        self.texts: defaultdict[tuple[int, str, int], list[str]] = defaultdict(list)

    def show(self) -> None:
        for _, pieces in sorted(self.texts.items()):
            # A card prints bytes, so no code page can make its kernel fail.
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            text = "".join(pieces).encode(encoding, "backslashreplace").decode(encoding)
            sys.stdout.write(text if text.endswith("\n") else f"{text}\n")


def printf(desc: str, *params: Any) -> None:
    """Print `params` by the conversions %d, %i, %u, %x, %f, %s and %p in `desc`."""
    core = current_core()
    if not isinstance(desc, str):
        raise UsageError(f"printf starts with a format string, not {type(desc).__name__}")
    pending = list(reversed(params))

    def convert(found: re.Match[str]) -> str:
        flags, letter = found.groups()
        if letter == "%":
            return letter
        if not letter or letter not in "diuxfsp":
            raise UsageError(f"printf has %d, %i, %u, %x, %f, %s and %p, but no {found[0]!r}")
        if not pending:
            raise UsageError(f"printf has no value left for {found[0]} in {desc!r}")
        return _formatted(flags, letter, to_run_time(pending.pop()))

    text = _CONVERSION.sub(convert, _unescaped(desc))
    if pending:
        raise UsageError(f"printf has {len(pending)} more values than conversions in {desc!r}")
    rules = core.launch.rules
    if not rules.prints:
        message = f"printf prints nothing on {core.launch.soc.name}; a debug build stops here"
        core.report(Kind.NOT_PORTABLE, message, "remove it before you run on that card")
    elif len(text.encode()) > _MOST_BYTES:
        message = f"one printf of more than {_MOST_BYTES} bytes prints nothing on a card"
        core.report(Kind.NOT_PORTABLE, message, "split it into several calls")
    transcribe(core, text)


def transcribe(core: Core, text: str) -> None:
    """Add to what the core prints when the launch ends. The library flushes the scalar cache."""
    if core.launch.rules.cache_line:
        core.state(ScalarCache).flush_all()
    if text:
        place = (core.block, core.kind.name, core.sub_block)
        core.launch.state(Transcript).texts[place].append(text)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), text)


def _formatted(flags: str, letter: str, value: Any) -> str:
    match letter, value:
        case "s", str():
            return f"%{flags}s" % _unescaped(value)
        case "f", Floating():
            return f"%{flags}f" % float(value)
        case "d" | "i", int():
            return f"%{flags}d" % int(value)
        case "u" | "x", int():
            return f"%{flags}{letter}" % (int(value) & _WORD)
        case "p", int() | Pointer():
            return hex(value.address if isinstance(value, Pointer) else int(value) & _WORD)
    kind = value.type_name if isinstance(value, Integer | Floating) else type(value).__name__
    raise UsageError(f"printf's %{letter} cannot print a value of type {kind}")
