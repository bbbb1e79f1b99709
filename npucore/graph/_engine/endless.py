"""Stops a Loop that ends in float32 and not on the chip, as when its counter sticks at 2048.

onnxruntime has no way to count iterations, so the loop's body fails when it reaches a limit. If
float32 needs nearly as many, the limit rises and that stage starts again.
"""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from onnx import NodeProto, TensorProto, helper

from npucore.graph._engine.operators import standard_type
from npucore.graph._engine.rounding import Emitter
from npucore.graph._engine.source import Source
from npucore.graph._onnxruntime import RunError
from npucore.support.onnx_walks import subgraphs

# The value that holds the limit during a run.
LIMIT = "iterations~limit"
FIRST_LIMIT = 10_000
# A loop with a higher count has none in effect: exporters give a while loop the largest integer.
LARGEST_COUNT = 1_000_000
_FACTOR = 4
_GUARD = re.compile(r"<guard of (.*) ends>")


class EndlessLoopError(RunError):
    """A loop went past the limit."""


@dataclass
class Patience:
    """The `limit` of one run. `suffice` tells whether float32 ends within so many iterations."""

    limit: float = math.inf
    suffice: Callable[[float], bool] = lambda limit: True

    def extend(self, loop: str) -> None:
        """Raise the limit, unless the loop is endless."""
        if self.suffice(share := self.limit / _FACTOR):
            raise EndlessLoopError(
                f"the Loop {loop!r} does not end with the chip's arithmetic: it was stopped after "
                f"{self.limit:.0f} iterations, and float32 needs at most {share:.0f}"
            )
        self.limit *= _FACTOR


def stopped_loop(error: RunError) -> str | None:
    """The loop whose guard is the cause of onnxruntime's error."""
    return found[1] if (found := _GUARD.search(str(error))) else None


def computes_its_end(node: NodeProto, source: Source, constants: Collection[str]) -> bool:
    """Whether this is a Loop whose body decides when it stops."""
    if standard_type(node) != "Loop":
        return False
    name = next(subgraphs(node)).output[0].name
    while (maker := source.makers.get(name)) and standard_type(maker) == "Identity":
        name = maker.input[0]
    return maker is not None and name not in constants


def guard(loop: NodeProto, emitter: Emitter) -> None:
    """Make the loop's body read outside an array once it reaches the limit."""
    emit, limit, body = emitter.emit, LIMIT, next(subgraphs(loop))
    outside, emitter.nodes = emitter.nodes, []
    if any(loop.input[:1]):
        count = emit("Cast", loop.input[0], to=TensorProto.FLOAT)
        is_open = emit("Greater", count, emitter.scalar(LARGEST_COUNT))
        limit = emit("Where", is_open, limit, emitter.scalar(math.inf))
    share = emit("Div", emit("Cast", body.input[0].name, to=TensorProto.FLOAT), limit)
    inputs = [emitter.indices(0), emit("Cast", share, to=TensorProto.INT64)]
    name = f"<guard of {loop.name} ends>"
    body.node.extend(emitter.nodes)
    body.node.append(helper.make_node("Gather", inputs, [emitter.fresh("")], name))
    emitter.nodes = outside
