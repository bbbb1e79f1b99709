"""Scope fusions: the nodes under one name scope act as a single op, which rounds once."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from npucore.support.errors import UsageError

_PASS = re.compile(r"Scope([a-z0-9]+)Pass", re.IGNORECASE)


class Fused(NamedTuple):
    """The pass that took a node, and the name scope that the node was fused with."""

    fusion: str
    scope: str


def fusion_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """The passes in a comma list, or in a sequence."""
    listed = given.split(",") if isinstance(given, str) else given
    names = tuple(dict.fromkeys(filter(None, (str(name).strip() for name in listed))))
    for name in names:
        if not _PASS.fullmatch(name):
            raise UsageError(f"{name!r} is no scope fusion pass, such as ScopeLayerNormPass")
    return names


def fused_scope(node_name: str, fusions: Sequence[str]) -> Fused | None:
    """`ScopeLayerNormPass` takes the nodes in scopes such as `LayerNorm` and `out_layer_norm_2`."""
    scopes = node_name.split("/")[:-1]
    for fusion in fusions:
        subject = fusion[len("Scope") : -len("Pass")].casefold()
        for depth, scope in enumerate(scopes, 1):
            words = re.sub(r"[_.]\d+$|[_.]", "", scope).casefold()
            if subject in (words[-len(subject) :], words.rstrip("0123456789")[-len(subject) :]):
                return Fused(fusion, "/".join(scopes[:depth]))
    return None
