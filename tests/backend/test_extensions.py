"""What an outsider's instruction gets from `asc.ext` and `npucore.backend`."""

import inspect
from typing import get_args

import numpy as np
import pytest
from kernel_kit import run_plain

from npucore import asc, backend
from npucore.backend import Flow, Op, Pipe, dense_operands, hookimpl
from npucore.hookspecs import FAMILIES
from npucore.plugins import registry


def fill(core, dst, like, count):
    out, _ = dense_operands(core, "fill", count, dst, like)
    core.issue("fill", Pipe.V, Flow.LANES, lambda array: array.fill(1), (), (out,))


class Plugin:
    @hookimpl
    def npucore_ops(self):
        return [Op("fill", fill, Pipe.V)]

    @hookimpl
    def npucore_instruction_set(self):
        return {"fill": frozenset({"float32"})}


def tile(dtype=asc.float32):
    return asc.LocalTensor(dtype, asc.TPosition.VECIN, 0, 64)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda gm: asc.ext.fill(tile(), 3, 8), "bad-parameter", "fill takes tensors, not 3"),
        (lambda gm: asc.ext.fill(tile(), gm, 8), "bad-parameter", "works on UB, but arg0 is in GM"),
        (lambda gm: asc.ext.fill(tile(), tile(asc.int8), 8), "bad-parameter", "float32 and int8"),
        (lambda gm: asc.ext.fill(tile(), tile(), 1.5), "bad-parameter", "0 or more, not 1.5"),
        (lambda gm: asc.ext.fill(tile(), tile(), 1 << 40), "out-of-bounds", "more than UB holds"),
        (lambda gm: asc.ext.fill(tile()[1:], tile(), 8), "misaligned", "fill"),
        (lambda gm: asc.ext.fill(*[tile(asc.int8)] * 2, 8), "unsupported", "fill for int8"),
        (lambda gm: asc.ext.fill(tile()), "bad-parameter", "fill(dst, like, count): missing"),
        (lambda gm: asc.ext.fill(tile(), tile(), 8, mask=1), "bad-parameter", "'mask'"),
        (lambda gm: asc.ext.fil(), "unsupported", "did you mean fill?"),
        (lambda gm: asc.ext.add(tile(), tile(), 8), "bad-parameter", "add is built in"),
    ],
)
def test_a_wrong_call_is_a_finding(call, kind, message):
    with registry().registered(Plugin()):
        (finding,) = run_plain(call, np.zeros(8, np.float32))
    assert finding.kind == kind
    assert message in f"{finding.message} {finding.hint}"


def classes_in(hint):
    if isinstance(hint, type) and hint.__module__.startswith("npucore."):
        yield hint
    for part in hint if isinstance(hint, list) else get_args(hint):
        yield from classes_in(part)


def test_every_hook_and_method_can_be_annotated_from_the_public_module():
    names = ("CoreView", "LaunchView", "Observer", "CoreObserver", "SessionListener")
    owners = [*FAMILIES, *(getattr(backend, name) for name in names)]
    methods = [
        each for owner in owners for each in vars(owner).values() if inspect.isfunction(each)
    ]
    used = {
        c for each in methods for hint in each.__annotations__.values() for c in classes_in(hint)
    }
    assert backend.Soc in used
    assert sorted(each.__name__ for each in used if each.__name__ not in backend.__all__) == []
