"""What the layers below a front end ask of it. They do not know the kernel's language.

Their messages mark each name that a kernel's author types, by its snake_case id:
`"call [[free_tensor]] after the last use"`. The front end of the launch spells the marks.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from npucore.contract.findings import Finding, Site

# A subscript that a message quotes from the kernel, such as `rows[[i]]`, is not a mark.
_MARK = re.compile(r"(?<!\w)\[\[([A-Za-z_][^][]*)\]\]")


class Frontend(Protocol):
    """A kernel language. A subclass inherits the answers of one that has no source to read."""

    # What starts a comment.
    comment_sign: str = "#"

    def spell(self, name: str) -> str:
        """How this language writes the call, parameter or phrase with this id."""
        return name

    def function_at(self, site: Site) -> str | None:
        """The name of the innermost function that holds the line, if its source can be read."""
        return None

    def comments_at(self, site: Site) -> Sequence[str]:
        """The comments on the statement at the line. They may silence its findings."""
        return ()

    def stop(self, thread: int) -> None:
        """Stop kernel code on this thread that may never call the machine again.

        The call comes from another thread or a signal handler, so it must not block.
        """
        return


class PlainFrontend(Frontend):
    """For a launch whose body calls the machine directly."""


def spelled(text: str, frontend: Frontend) -> str:
    """`text` with each `[[id]]` written as the front end writes it."""
    return _MARK.sub(lambda mark: frontend.spell(mark[1]), text)


def spelled_finding(finding: Finding, frontend: Frontend) -> Finding:
    return replace(
        finding,
        message=spelled(finding.message, frontend),
        hint=spelled(finding.hint, frontend),
        locations=tuple(replace(at, note=spelled(at.note, frontend)) for at in finding.locations),
    )
