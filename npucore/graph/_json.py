"""Users' JSON, whose keys may have any letter case but may not repeat."""

import json
from collections.abc import Iterable
from typing import Any

from npucore.support.errors import UsageError, did_you_mean


def parse_json(text: str) -> Any:
    """JSON in which no key is lost to a repeat."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise UsageError("the JSON is nested too deeply") from None
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"not valid JSON: {error}") from None


def json_fields(value: object, known: Iterable[str], what: str) -> dict[str, Any]:
    """A JSON object from `parse_json`, whose keys must be among `known`."""
    if not isinstance(value, dict):
        raise UsageError(f"{what} must be a JSON object")
    for key in value:
        if key not in known:
            advice = did_you_mean(key[:80], known) or f"; use {', '.join(known)}"
            raise UsageError(f"{what} has the unknown key {key[:80]!r}{advice}")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if (folded := key.strip().casefold()) in merged:
            raise UsageError(f"the key {key[:80]!r} appears twice")
        merged[folded] = value
    return merged
