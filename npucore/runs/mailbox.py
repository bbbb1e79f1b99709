"""A run's folder, in which its processes leave findings and flags for one another."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from npucore.contract.findings import Finding
from npucore.diagnostics.journal import call_path, merge_key
from npucore.diagnostics.report import finding_from
from npucore.support.locks import exclusively


class Entry(NamedTuple):
    """What `Journal.record` takes."""

    soc: str
    findings: tuple[Finding, ...] = ()
    silenced: tuple[Finding, ...] = ()


def digest(value: object) -> str:
    """A short name for a value, which is the same in every process."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def name_of(finding: Finding) -> str:
    return digest(merge_key(finding))


def _posted_name(finding: Finding) -> str:
    """A repeat that came through other calls is posted whole."""
    return digest([merge_key(finding), sorted(set(map(call_path, finding.locations)))])


class Mailbox:
    """The folder may be full or gone at any time. Each process then goes on by itself."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read = 0
        self._posted: dict[str, Finding] = {}
        self._flags: set[str] = set()
        self.forked()

    def forked(self) -> None:
        """Another thread may have had the lock when this process was forked."""
        self._lock = threading.RLock()
        self._depth = 0

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep the run's other threads and processes out. Blocks may nest."""
        with self._lock, ExitStack() as stack:
            if not self._depth:
                with suppress(OSError):
                    file = stack.enter_context((self.folder / "lock").open("ab"))
                    stack.enter_context(exclusively(file.fileno()))
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def fetch(self) -> list[Entry]:
        """What other processes have posted since the last call."""
        with self.locked():
            try:
                with (self.folder / "log").open("rb") as log:
                    log.seek(self._read)
                    text = log.read()
            except OSError:
                return []
            self._read += len(text)
            entries = []
            for line in filter(None, text.splitlines()):
                with suppress(ValueError, KeyError):  # its writer was killed, or the disk was full
                    soc, *lists = json.loads(line)
                    entries.append(Entry(soc, *(tuple(map(self._decode, it)) for it in lists)))
            return entries

    def post(self, entry: Entry) -> bool:
        """Whether that worked. Call `fetch` first, in the same `locked` block."""
        lists = [list(map(self._encode, found)) for found in (entry.findings, entry.silenced)]
        try:
            with (self.folder / "log").open("ab") as log:
                log.write(f"\n{json.dumps([entry.soc, *lists])}\n".encode())
                log.flush()
                self._read = log.tell()
        except OSError:
            return False
        for finding in (*entry.findings, *entry.silenced):
            self._posted.setdefault(_posted_name(finding), finding)
        return True

    def flag(self, name: str) -> bool:
        """Set a flag for the whole run, and say if this call was the first to. It needs no room."""
        if name in self._flags:
            return False
        self._flags.add(name)
        try:
            os.close(os.open(self.folder / name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except OSError as error:
            return not isinstance(error, FileExistsError)
        return True

    def is_flagged(self, name: str) -> bool:
        return name in self._flags or os.access(self.folder / name, os.F_OK)

    def remember(self, name: str) -> None:
        """Know of this flag even when the folder is gone."""
        if self.is_flagged(name):
            self._flags.add(name)

    def _encode(self, finding: Finding) -> list[Any]:
        """A repeat takes a few bytes, since it may come with every launch."""
        name = _posted_name(finding)
        return [name, finding.count, None if name in self._posted else asdict(finding)]

    def _decode(self, encoded: list[Any]) -> Finding:
        name, count, whole = encoded
        if whole is not None:
            self._posted[name] = finding_from(whole)
        return replace(self._posted[name], count=count)
