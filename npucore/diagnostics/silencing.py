"""What sets a finding aside: the option `ignore`, or a comment such as `npucore: ignore[race]`."""

import re
from collections.abc import Iterator

from npucore.contract.findings import Finding, Kind, Site
from npucore.contract.frontend import Frontend
from npucore.contract.options import Options, kind_names

_REQUEST = r"\s*npucore\s*:\s*ignore\s*(?:\[([^\]]*)\])?"


def is_silenced(finding: Finding, options: Options, frontend: Frontend) -> bool:
    """A comment counts at any line of the finding, and at any call that led to such a line."""
    ignored = (options.ignore, *_requests(finding, frontend))
    return any(kind_names(finding.kind) <= kinds for kinds in ignored)


def silencing_advice(finding: Finding, frontend: Frontend) -> str:
    """A hint if a comment there names no kind of ours, and so was probably meant for this one."""
    if any(not kinds or kinds - set(Kind) for kinds in _requests(finding, frontend)):
        comment = f"{frontend.comment_sign} npucore: ignore[{finding.kind}]"
        return f"to silence this, the comment must say `{comment}`"
    return ""


def _requests(finding: Finding, frontend: Frontend) -> Iterator[frozenset[str]]:
    """The kinds that each silencing comment names."""
    pattern = re.compile(re.escape(frontend.comment_sign) + _REQUEST, re.IGNORECASE)
    for site in {Site(*line) for place in finding.locations for line in place.call_path}:
        for comment in frontend.comments_at(site):
            yield from map(kind_names, pattern.findall(comment))
