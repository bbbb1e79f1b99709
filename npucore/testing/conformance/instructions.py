"""Checks of the instructions that a backend lists, adds or replaces."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import Parameter, signature
from typing import Any

import numpy as np

from npucore import asc
from npucore.ascendc.system import built_in_calls
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Position, Soc, Space
from npucore.contract.instruction_set import InstructionSet, meant_type
from npucore.contract.instructions import Flow, Instruction, Op
from npucore.contract.launch import CoreView
from npucore.contract.observer import CoreObserver, Observer
from npucore.contract.operands import Pointer
from npucore.hookspecs import hookimpl
from npucore.machine.core import Core
from npucore.numerics.dtypes import DTYPES, ELEMENT_TYPES, Array
from npucore.plugins import registry
from npucore.support.errors import did_you_mean
from npucore.testing.conformance import bench
from npucore.testing.conformance.answers import Inapplicable, Problems, ask
from npucore.testing.conformance.kernels import TILE

# Rows that `asc` looks up itself, with no `Op` behind them.
_FRONT_END_ROWS = {"dump_acc_chk_point", "dump_tensor", "list_tensor_desc", "pop_stack_buffer"}
_LIKE_A_TYPE = re.compile(r"half|float|[a-z]+\d+")
_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.fmax, "min": np.fmin}


def table(soc: Soc) -> Problems:
    variants = ask(soc, "npucore_instruction_set", required=True)
    ops: list[Op] = list(ask(soc, "npucore_ops") or ())
    rules = ask(soc, "npucore_core_rules")
    own = {op.name for op in ops}
    known = {*built_in_calls(), *_FRONT_END_ROWS, *own}
    for name in sorted(variants.keys() - known):
        yield f"{name} is listed, but is neither built in nor added{did_you_mean(name, known)}"
    InstructionSet([variants], own, [kind.name for kind in rules.kinds])
    for name in sorted(own & variants.keys()):
        for word in sorted(variants[name] - ELEMENT_TYPES.keys()):
            # Its variants are free text, so only a word that looks like a type must be one.
            if _LIKE_A_TYPE.fullmatch(word) and (meant := meant_type(word)):
                yield f"{name} lists {word!r}, which is no dtype{meant}"
    for name in sorted(rules.vector_library.routines.keys() - known):
        yield f"the vector library describes {name}, which is no routine{did_you_mean(name, known)}"
    if "get_arch_version" in variants and not rules.arch_version:
        yield "get_arch_version is listed, but there is no arch_version"
    for name, count in Counter(op.name for op in ops).items():
        if count > 1:
            yield f"{count} instructions are called {name}"
        if name not in built_in_calls() and (not name.isidentifier() or name.startswith("_")):
            yield f"asc.ext cannot reach an instruction called {name!r}"
    for op in ops:
        if op.pipe is not None and all(op.pipe not in kind.pipes for kind in rules.kinds):
            yield f"{op.name} is on pipe {op.pipe.name}, which no core has"


def arithmetic(soc: Soc) -> Problems:
    for name, reference in _BINARY.items():
        for dtype in bench.plain_dtypes(soc, name):
            x, y = (bench.small_numbers(soc, seed=seed).astype(dtype) for seed in (0, 1))
            yield from _binary(soc, name, x, y, reference(x, y), f"{name} in {dtype}")
    for mode, clamped in ask(soc, "npucore_core_rules").saturation.items():
        for dtype in sorted({"float16", "float32"}.intersection(bench.plain_dtypes(soc))):
            x = np.full(TILE, np.finfo(dtype).max, dtype)
            expected = x if dtype in clamped else np.full_like(x, np.inf)
            what = f"an add that overflows {dtype} in mode {mode.name}"
            yield from _binary(soc, "add", x, x, expected, what, mode)


def _binary(
    soc: Soc, name: str, x: Array, y: Array, expected: Array, what: str, mode: int | None = None
) -> Problems:
    results = []

    def body(core: Core) -> None:
        out, first, second = _tensors(core, [np.zeros_like(x), x, y])
        getattr(asc, name)(out, first, second, TILE)
        results.append(out.dense(TILE).load())

    with np.errstate(all="ignore"):
        errors = bench.probe(soc, body, bench.vector_mode(soc), saturation=mode)
    yield from bench.expect_clean(what, errors) or bench.differences(what, results[0], expected)


def _tensors(core: Core, arrays: list[Array]) -> list[Any]:
    """Tensors in the vector unit's memory that hold these arrays, with room to spare between."""
    tensors = []
    for place, array in enumerate(arrays):
        dtype = getattr(asc, array.dtype.name)
        tensor = asc.LocalTensor(dtype, asc.TPosition.VECIN, 2 * place * array.nbytes, TILE)
        fill = partial(np.copyto, src=array)
        core.issue("fill", Pipe.V, Flow.OPAQUE, fill, (), (tensor.dense(TILE),))
        tensors.append(tensor)
    core.barrier()
    return tensors


class _Recorder(Observer, CoreObserver):
    """Keeps the instructions of a launch."""

    def __init__(self) -> None:
        self.issued: list[Instruction] = []

    @hookimpl
    def npucore_observer(self) -> Observer:
        return self

    def watch(self, core: CoreView) -> CoreObserver:
        return self

    def after(self, instruction: Instruction) -> None:
        self.issued.append(instruction)

    def finish(self, error: BaseException | None = None) -> None:
        """The end of a core, and of the launch."""


def added(soc: Soc) -> Problems:
    """Races are found from what an instruction declares, so that must be all that it touches."""
    ops = [op for op in ask(soc, "npucore_ops") or () if op.name not in built_in_calls()]
    if not ops:
        raise Inapplicable("the backend adds no instruction")
    variants = ask(soc, "npucore_instruction_set")
    tried = False
    for op in ops:
        kinds = _operand_kinds(op.run)
        for dtype in sorted(DTYPES.keys() & variants.get(op.name, ())) if kinds else ():
            with suppress(Inapplicable):
                yield from _try(soc, op, kinds, dtype)
                tried = True
    if not tried:
        raise Inapplicable("none takes only tensors in UB and counts, annotated Pointer and int")


def _operand_kinds(run: Callable[..., Any]) -> list[type]:
    """Empty unless every operand that the instruction needs is a tensor or a count."""
    by_annotation = {Pointer: Pointer, "Pointer": Pointer, int: int, "int": int}
    operands = list(signature(run).parameters.values())[1:]
    needed = [each for each in operands if each.default is Parameter.empty]
    plain = all(
        each.annotation in by_annotation and each.kind <= Parameter.POSITIONAL_OR_KEYWORD
        for each in needed
    )
    return [by_annotation[each.annotation] for each in needed] if plain else []


def _try(soc: Soc, op: Op, kinds: list[type], dtype: str) -> Problems:
    arrays = [
        np.abs(bench.small_numbers(soc, seed=seed)).astype(DTYPES[dtype].numpy)
        for seed in range(kinds.count(Pointer))
    ]
    recorder, problems = _Recorder(), list[str]()

    def run(core: Core, disturbed: int | None) -> tuple[list[Any], Array, Array]:
        """The tensors, and the memory before and after. One tensor may hold other values."""
        given = [np.roll(each, 1) if at == disturbed else each for at, each in enumerate(arrays)]
        tensors = _tensors(core, given)
        memory = core.storage(core.local_space(Position.VECIN)).data
        before, unused = memory.copy(), iter(tensors)
        recorder.issued.clear()
        getattr(asc.ext, op.name)(*(next(unused) if kind is Pointer else TILE for kind in kinds))
        core.barrier()
        return tensors, before, memory.copy()

    def body(core: Core) -> None:
        tensors, before, after = run(core, None)
        read, written = np.zeros((2, before.size), bool)
        for instruction in recorder.issued:
            if op.pipe is not None and instruction.pipe is not op.pipe:
                pipes = f"pipe {op.pipe.name}, but issues on {instruction.pipe.name}"
                problems.append(f"{op.name} is declared for {pipes}")
            for marks, accesses in ((read, instruction.reads), (written, instruction.writes)):
                for access in accesses:
                    if access.storage.space is Space.UB and access.in_bounds:
                        marks[access.byte_offsets()] = True
        hidden = "so a race on them would go unseen"
        if ((before != after) & ~written).any():
            problems.append(f"{op.name} changes bytes that are not among its writes, {hidden}")
        for place, tensor in enumerate(tensors):
            own = tensor.dense(TILE).byte_offsets()
            # What it overwrites it may read too: that access conflicts with more than a read.
            if not (read | written)[own].any() and (run(core, place)[2] != after)[written].any():
                problems.append(f"{op.name} uses bytes that are not among its reads, {hidden}")

    with registry().registered(recorder):
        errors = bench.probe(soc, body, bench.vector_mode(soc))
    refusals = (Kind.BAD_PARAMETER, Kind.UNSUPPORTED, Kind.OUT_OF_BOUNDS)
    if any(finding.kind in refusals for finding in errors):
        raise Inapplicable  # it wants other operands than these
    yield from problems
    yield from bench.expect_clean(f"{op.name} in {dtype}", errors)
