"""The journal of a run, of which each of its processes has a copy."""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress

from npucore.contract.findings import Finding, Severity
from npucore.diagnostics.console import Console
from npucore.diagnostics.journal import Journal
from npucore.diagnostics.report import Report
from npucore.runs.mailbox import Entry, Mailbox, name_of
from npucore.runs.roll import Roll
from npucore.runs.watch import Watched
from npucore.support.errors import UsageError

# The flags of a run.
CLOSED, LOST, GUEST_LAUNCHED = "closed", "lost", "guest-launched"


class SharedJournal(Journal):
    """Prints each finding once on a stream, and keeps the report up to date in case of a kill.

    The host's copy has all that is posted, and passes it on to `outer`, the journal of an
    enclosing run. With `prints` off, the host shows the findings in its own way.
    """

    def __init__(self, mailbox: Mailbox, roll: Roll, console: Console, *, prints: bool) -> None:
        super().__init__()
        self._mailbox, self._roll, self._console, self._prints = mailbox, roll, console, prints
        self.is_host = False
        self.outer: Journal | None = None
        self.report: Watched | None = None
        # Stands for this process's stream, unless that is the host's.
        self.stream = ""

    @property
    def has_lost_errors(self) -> bool:
        """Whether another process had an error that it could not post."""
        return self._mailbox.is_flagged(LOST)

    @property
    def has_guest_launches(self) -> bool:
        return self.is_host and self._mailbox.is_flagged(GUEST_LAUNCHED)

    def forked(self) -> None:
        self._lock = threading.RLock()
        self.is_host, self.outer = False, None

    def record(
        self, soc: str, findings: Iterable[Finding] = (), silenced: Iterable[Finding] = ()
    ) -> None:
        own = Entry(soc, tuple(findings), tuple(silenced))
        with self._lock:
            if self.is_host:
                # The others need only enough to write a checkpoint, whose counts may lag.
                has_news = not all(map(self.knows, own.findings))
            else:
                self._roll.note_launch()
                self._mailbox.flag(GUEST_LAUNCHED)
                has_news = bool(own.findings or own.silenced)
            if has_news or soc not in self.socs:
                self._share(own)
            else:
                super().record(*own)
                self._pass_on(own)

    def gather(self) -> None:
        """Take in what the other processes have posted."""
        with self._lock:
            self._share(None)

    def close(self) -> None:
        """Gather for the last time. No process writes a checkpoint from now on."""
        with self._mailbox.locked():
            self._mailbox.flag(CLOSED)
        self.gather()
        self._mailbox.remember(LOST)

    def as_report(self, *, finished: bool = False) -> Report:
        return super().as_report(finished=finished and not self.has_lost_errors)

    def checkpoint(self) -> None:
        """Save the findings so far. The last write will say so if the file cannot be written."""
        if self.report is None or self._mailbox.is_flagged(CLOSED):
            return
        # The orphan of a killed run must leave a later run's report alone.
        if self.is_host or self.report.is_ours:
            with suppress(UsageError):
                self.as_report().write(self.report)

    def claim(self, finding: Finding) -> bool:
        """Whether nobody has printed the finding on this stream. From now on, somebody has."""
        return self._mailbox.flag(f"shown{self.stream}-{name_of(finding)}")

    def _share(self, own: Entry | None) -> None:
        lost = False
        with self._mailbox.locked():
            known = len(self.findings)
            others = self._mailbox.fetch()
            if own is not None:
                lost = not self._mailbox.post(own) and not self.is_host
            entries = [*others, *filter(None, [own])]
            for entry in entries:
                super().record(*entry)
            if len(self.findings) > known:
                self.checkpoint()
        # Printing can block on a full pipe, so the other processes must not wait for it.
        for entry in entries if self.is_host else filter(None, [own]):
            for finding in entry.findings:
                if lost and finding.severity is Severity.ERROR:
                    self._mailbox.flag(LOST)
                if (self._prints or lost) and self.claim(finding):
                    self._console.finding(finding)
                    if lost:
                        self._console.problem(f"process {os.getpid()} cannot tell its run of this")
            self._pass_on(entry)

    def _pass_on(self, entry: Entry) -> None:
        if self.outer is None:
            return
        if self._prints and isinstance(self.outer, SharedJournal):
            for finding in entry.findings:
                self.outer.claim(finding)
        self.outer.record(*entry)
