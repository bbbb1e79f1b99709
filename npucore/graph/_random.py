"""Random inputs that suit a model, tried on it in float32."""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from npucore.device import current_device
from npucore.graph._custom import by_type
from npucore.graph._dimensions import SEQUENCE, Dimensions, Shapes
from npucore.graph._engine import Program
from npucore.graph._messages import MAX_NAMES_SHOWN, some_names, warn
from npucore.graph._model import Model
from npucore.graph._onnxruntime import RunError
from npucore.graph._uses import Flow, Role
from npucore.graph._values import Arrays, ValueInfo
from npucore.support.errors import NpuError, UsageError

MAX_RANDOM_BYTES = 2 << 30
# For the roles that no range of values suits.
_GUESSES = {
    Role.START: (0, "sets a start or an axis"),
    Role.COUNT: (4, "sets a count"),
    Role.SIZE: (1, "sets a size"),
    Role.BRANCH: (1, "chooses a branch"),
}


def random_feeds(graph: Model, seed: int, dims: Mapping[str, int]) -> Arrays:
    """See `Graph.random_feeds`."""
    if seed < 0:
        raise UsageError(f"the seed must not be negative, and is {seed}")
    for info in graph.inputs:
        if info.dtype is None or info.dtype.kind == "O":
            raise UsageError(f"random values cannot be made for input {info}; give the inputs")
        if info.shape is None:
            raise UsageError(
                f"random values cannot be made for input {info}; give the inputs, or its shape "
                "(--input_shape)"
            )
    flow = Flow(graph.model)
    maker = _Maker(flow, graph.inputs, dims)
    choices = list({tuple(each.values()): each for each in maker.dimensions.choices()}.values())
    feeds, guesses = maker.draw(choices[0], seed)
    # Only sizes and whole numbers can make a run fail.
    plain = all(
        _is_float(info) and not use.roles and not _open(info) for info, use in maker.uses.items()
    )
    if not plain and (program := _float32(graph)) and (failure := _failure(program, feeds)):
        for shapes in choices[1:]:
            feeds, guesses = maker.draw(shapes, seed)
            if not _failure(program, feeds):
                break
        else:
            raise UsageError(maker.explain(failure, choices[0], guesses))
    for name, guess in guesses.items():
        warn(f"input {name!r} {guess}; give it a real value before you trust the result")
    return feeds


class _Maker:
    def __init__(self, flow: Flow, inputs: tuple[ValueInfo, ...], dims: Mapping[str, int]) -> None:
        self._flow = flow
        self.uses = {info: flow.use_of(info) for info in inputs}
        self.dimensions = Dimensions(self.uses, dims)

    def draw(self, shapes: Shapes, seed: int) -> tuple[Arrays, dict[str, str]]:
        """The inputs, and a remark on each whose values are only a guess."""
        generator, feeds, guesses = np.random.default_rng(seed), {}, {}
        for info in self.uses:
            shape, dtype = shapes[info.name], np.dtype(info.dtype)
            if math.prod(shape) * max(dtype.itemsize, 4) > MAX_RANDOM_BYTES:
                raise UsageError(f"random values for input {info} would take more than 2 GiB")
            values, guess = self._values(info, shapes, generator)
            feeds[info.name] = np.asarray(np.broadcast_to(values, shape).astype(dtype, order="C"))
            if guess:
                guesses[info.name] = guess
        return feeds, guesses

    def _values(
        self, info: ValueInfo, shapes: Shapes, generator: np.random.Generator
    ) -> tuple[Any, str | None]:
        use, shape, past = self.uses[info], shapes[info.name], self.dimensions.past(shapes)
        along = np.arange(shape[-1]) if shape and use.role in (Role.POSITION, Role.MASK) else 0
        limit = self._limit(info, shapes) if use.limits else None
        match use.role:
            case Role.POSITION:
                return np.minimum((past or 0) + along, limit - 1 if limit else np.inf), None
            case Role.INDEX if limit:
                return generator.integers(0, limit, shape), None
            case Role.INDEX:
                return 0, "indexes a tensor of unknown size, and is 0"
            case Role.MASK:
                # A quarter is padding, unless the last token is the one being decoded.
                return along < shape[-1] - (shape[-1] // 4 if past is None else 0), None
            case Role.LENGTH:
                length, source = self._length(info, shapes)
                return length, None if source else f"sets a length, and {length} is a guess"
            case Role.POSITIVE if _is_float(info):
                return np.exp(generator.standard_normal(shape, np.float32) / 2), None
            case Role.POSITIVE:
                return generator.integers(1, 8, shape), None
            case Role.PIXELS:
                return generator.integers(0, 256, shape, np.uint8), None
            case Role() as role:
                value, effect = _GUESSES[role]
                shown = bool(value) if info.dtype == bool else value
                return value, f"{effect}, and {shown} is a guess"
        if _is_float(info):
            return generator.standard_normal(shape, np.float32), None
        bits = generator.integers(0, 2, shape, np.uint8)
        bits.reshape(-1)[:1] = 1  # As a mask, it must let something through.
        known = info.dtype == bool or not use.is_read
        return bits, None if known else "has no range that the model tells, and is 0 or 1"

    def _limit(self, info: ValueInfo, shapes: Shapes) -> int | None:
        """The least size of what an input indexes, if any is known."""
        sizes = {
            dim: size
            for other in self.uses
            for dim, size in zip(other.shape or (), shapes[other.name], strict=True)
            if isinstance(dim, str)
        }
        limits = [d if isinstance(d, int) else sizes.get(d or "") for d in self.uses[info].limits]
        if None in limits:
            return None
        if info.dtype is not None and info.dtype.kind in "iu":
            limits.append(np.iinfo(info.dtype).max)
        return min(filter(None, limits), default=None)

    def _length(self, info: ValueInfo, shapes: Shapes) -> tuple[int, bool]:
        """The length of the sequence that an input measures, and whether that is certain."""
        past, batch = self.dimensions.past(shapes), (info.shape or (1,))[0]
        if past is not None:
            return past, False
        for other in self.uses:
            if other is not info and (dims := other.shape):
                axes = list(zip(dims, shapes[other.name], strict=True))
                if len(dims) > 1:
                    del axes[dims.index(batch) if batch in dims[:2] else 0]
                opened = [size for dim, size in axes if not isinstance(dim, int)]
                return (opened or [axes[0][1]])[0], len(opened or axes) == 1
        return SEQUENCE, False

    def explain(self, failure: RunError, shapes: Shapes, guesses: Mapping[str, str]) -> str:
        """Which inputs or sizes to give, of those that reach the node that failed."""
        named = re.findall(r"Name:'(.*?)' Status", str(failure))
        node = next(filter(None, map(self._flow.nodes.get, reversed(named))), None)
        sources = self._flow.sources(node) if node else set()
        inputs = [info for info in self.uses if info.name in sources] or list(self.uses)
        suspects = [info.name for info in inputs if info.name in guesses]
        culprits = some_names(suspects or [info.name for info in inputs])
        advice = f"give the inputs (--inputs), with real values for {culprits}"
        if not suspects and (names := self.dimensions.suspects(inputs)[:MAX_NAMES_SHOWN]):
            flags = " ".join(f"--dim {shlex.quote(f'{name[:200]}=SIZE')}" for name in names)
            advice = f"give sizes that suit it ({flags}), or {advice}"
        elif not suspects and any(None in _open(info) for info in inputs):
            advice = f"give sizes that suit it (--input_shape), or {advice}"
        shown = ", ".join(f"{i.name} {list(shapes[i.name])}" for i in inputs[:MAX_NAMES_SHOWN])
        return f"the model cannot run on random inputs ({shown}); {advice}. In float32, {failure}"


def _is_float(info: ValueInfo) -> bool:
    return info.dtype is not None and ("float" in info.dtype.name or info.dtype.kind == "c")


def _open(info: ValueInfo) -> list[str | None]:
    return [dim for dim in info.shape or () if not isinstance(dim, int)]


def _float32(graph: Model) -> Program | None:
    """None if a trial would launch kernels, or if the model fails whatever its inputs."""
    device = current_device()
    try:
        custom = by_type(*device.chip.hooks.npucore_custom_ops(soc=device.soc))
        if any(node.op_type in custom for node in graph.model.graph.node):
            return None
        program = Program(graph, device, None)
        program.compile()
    except NpuError:
        return None
    return program


def _failure(program: Program, feeds: Arrays) -> RunError | None:
    try:
        program.run(feeds)
    except RunError as error:
        return error
    return None
